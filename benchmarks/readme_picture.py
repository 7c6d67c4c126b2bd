"""Draws docs/result.jpg from two finished runs.

    python -m benchmarks.readme_picture DEMO HIPPOCAMPUS_MODEL

DEMO is the output of `nnseg demo`. HIPPOCAMPUS_MODEL is a model's folder, trained on the hippocampus crops.
"""

import csv
import io
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from nnseg.imaging.io import read_image, read_mask
from nnseg.reports.charts import COLOURS, chart
from nnseg.reports.overlays import overlay

PICTURE = Path(__file__).parents[1] / "docs" / "result.jpg"
PARTS = {"1": "anterior", "2": "posterior"}


def out_of_fold_dice(model: Path) -> dict[str, dict[str, float]]:
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader((model / "validation.csv").read_text(encoding="utf-8").splitlines()):
        if row["dice"]:
            scores[row["label"]][row["case"]] = float(row["dice"])
    return scores


def draw_outlines(panels: list[Axes], demo: Path) -> None:
    model, data = demo / "project/models/3d_fullres-umamba-bot-default", demo / "synthetic_data"
    dice = out_of_fold_dice(model)["1"]
    ranked = sorted(dice, key=dice.__getitem__)
    chosen = {"worst": ranked[0], "median": ranked[len(ranked) // 2], "best": ranked[-1]}
    for axes, (rank, case) in zip(panels, chosen.items(), strict=True):
        masks = (read_mask(folder / f"{case}.nii.gz") for folder in (data / "masks", model / "validation"))
        picture = overlay(read_image(data / "images" / f"{case}.nii.gz"), *masks, caption="")
        axes.imshow(Image.open(io.BytesIO(picture.content)))
        axes.set(xticks=[], yticks=[], xlabel=f"{rank} of {len(ranked)}: Dice {dice[case]:.2f}")
    panels[1].set_title("Synthetic CT: reference in blue, prediction in orange")


def draw_scores(axes: Axes, model: Path) -> None:
    scores, random = out_of_fold_dice(model), np.random.default_rng(0)
    for place, label in enumerate(PARTS):
        dice = np.array(list(scores[label].values()))
        axes.plot(place + random.uniform(-0.2, 0.2, len(dice)), dice, "o", color=COLOURS[0], ms=3.5, alpha=0.6, mew=0)
        axes.hlines(dice.mean(), place - 0.28, place + 0.28, color="black")
        axes.text(place + 0.31, dice.mean(), f"{dice.mean():.3f}", va="center")
    axes.set_xticks(range(len(PARTS)), list(PARTS.values()))
    axes.set(title=f"Real MR: {len(dice)} hippocampi", ylabel="Dice", xlim=(-0.45, 1.7))


def main(demo: Path, hippocampus_model: Path) -> None:
    with chart(9, 2.4) as figure:
        *panels, last = figure.subplots(1, 4, width_ratios=(1, 1, 1, 1.35))
        draw_outlines(panels, demo)
        draw_scores(last, hippocampus_model)
        figure.savefig(PICTURE, dpi=160, pil_kwargs={"quality": 88, "subsampling": 0, "optimize": True})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
