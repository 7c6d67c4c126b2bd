"""`nnseg evaluate` as a whole command, beside MONAI on arrays that are already in memory.

python -m benchmarks.evaluation labels [small|medium|large ...]   40 labels in one scan, beside MONAI
python -m benchmarks.evaluation cohort [COUNT]                    synthetic tumour masks of 512 x 512 x 300
"""

import csv
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.measuring import DATA, NNSEG, best_seconds, run_measured
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.io import read_mask, write_mask
from nnseg.workflows.evaluate import evaluate

SHAPES = {"small": (30, 101, 122), "medium": (90, 303, 366), "large": (300, 512, 512)}
DISTINCT_CASES = 10
MONAI_PATIENCE_S = 30  # It is stopped after the label that passes this.


def body_masks(shape: tuple[int, ...]) -> list[Mask]:
    """Two models' masks of one CT, from TotalSegmentator's test files, resampled to `shape`."""
    masks = []
    for name in ("example_seg_fast", "example_seg"):
        mask = read_mask(DATA / "body_ct" / f"{name}.nii.gz")
        indices = [np.arange(new) * old // new for new, old in zip(shape, mask.grid.shape, strict=True)]
        spacing_mm = np.multiply(mask.grid.spacing_mm, mask.grid.shape) / shape
        masks.append(Mask(mask.labels[np.ix_(*indices)], Grid.from_spacing(shape, spacing_mm=spacing_mm)))
    return masks


def monai_scores(prediction: Mask, reference: Mask, labels: list[int]) -> tuple[list[tuple[float, float]], float]:
    """Return Dice and HD95, and the seconds that MONAI spent. One label at a time, so that its masks fit in memory."""
    import torch
    from monai.metrics import compute_dice, compute_hausdorff_distance

    warnings.simplefilter("ignore")
    scores, seconds = [], 0.0
    for label in labels:
        pair = [torch.from_numpy(mask.labels == label)[None, None] for mask in (prediction, reference)]
        start = time.perf_counter()
        dice = compute_dice(*pair)
        hd95 = compute_hausdorff_distance(*pair, True, percentile=95, spacing=list(reference.grid.spacing_mm))
        seconds += time.perf_counter() - start
        scores.append((dice.item(), hd95.item()))
        if seconds > MONAI_PATIENCE_S:
            break
    return scores, seconds


def many_labels(folder: Path, size: str) -> None:
    masks, paths = body_masks(SHAPES[size]), [folder / name for name in ("predictions", "references", "scores")]
    for mask, path in zip(masks, paths, strict=False):
        write_mask(mask, path / "body.nii.gz")
    function_s = best_seconds(lambda: evaluate(*paths), repeats=2)
    costs = [run_measured([*NNSEG, "evaluate", *paths[:2], "-o", paths[2]]) for _ in range(2)]
    command = min(costs, key=lambda cost: cost.seconds)
    with (paths[2] / "cases.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] == "true_positive"]
    expected, monai_s = monai_scores(*masks, [int(row["label"]) for row in rows])
    difference = np.abs(
        np.subtract([(float(row["dice"]), float(row["hd95_mm"])) for row in rows[: len(expected)]], expected)
    ).max()
    print(
        f"{len(rows)} labels, {SHAPES[size]}: command {command}; function {function_s:.2f} s; "
        f"MONAI's Dice and HD95 of {len(expected)} labels {monai_s:.2f} s, "
        f"{monai_s / command.seconds:.1f} times the command; largest difference {difference:.1e}"
    )


def tumour_masks(generator: np.random.Generator, is_positive: bool) -> list[Mask]:
    """A rough tumour of about 60 ml, and in the prediction three specks anywhere in the scan."""
    shape, block = SHAPES["large"], (110, 70, 70)
    prediction, reference = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    radius = np.sqrt(sum(axis**2 for axis in np.ogrid[*(slice(-1.3, 1.3, size * 1j) for size in block)]))
    place = tuple(slice(start, start + size) for start, size in zip(generator.integers(90, 180, 3), block, strict=True))
    for labels in (prediction, reference) * is_positive:
        labels[place] = radius + 3 * ndimage.gaussian_filter(generator.normal(size=block), 4) < 1
    for z, y, x in generator.integers(0, np.subtract(shape, 8), (3, 3)):
        prediction[z : z + 6, y : y + 8, x : x + 8] = 1
    grid = Grid.from_spacing(shape, spacing_mm=(1, 0.7, 0.7))
    return [Mask(prediction, grid), Mask(reference, grid)]


def cohort(folder: Path, count: int) -> None:
    generator, sides = np.random.default_rng(0), [folder / "predictions", folder / "references"]
    for number in range(min(count, DISTINCT_CASES)):
        for mask, side in zip(tumour_masks(generator, is_positive=number % 5 < 3), sides, strict=True):
            write_mask(mask, side / f"{number}.nii.gz")
            for copy in range(number + DISTINCT_CASES, count, DISTINCT_CASES):
                shutil.copy(side / f"{number}.nii.gz", side / f"{copy}.nii.gz")
    (folder / "steps.json").write_text('{"min_volume_mm3": 500, "per": "lesion"}')
    for title, options in (("as they are", []), ("with a volume filter", ["--steps", folder / "steps.json"])):
        cost = run_measured([*NNSEG, "evaluate", *sides, "-o", folder / "scores", *options])
        print(f"{count} masks of {SHAPES['large']}, {title}: {cost}")


def main(job: str = "labels", *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if job == "cohort":
            cohort(Path(folder), int(arguments[0]) if arguments else 1000)
        else:
            for size in arguments or SHAPES:
                many_labels(Path(folder), size)


if __name__ == "__main__":
    main(*sys.argv[1:])
