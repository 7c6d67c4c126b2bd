"""Validation Dice against time, beside nnU-Net on the same fold, each on one core.

python -m benchmarks.learning WORK nnunet|nnseg|plot [DATASET]
"""

import json
import math
import statistics
import sys
import time
from pathlib import Path

import torch

from benchmarks import nnunet_peer
from benchmarks.measuring import DATA, run_measured
from nnseg.datasets.layouts import open_dataset
from nnseg.evaluation.overlap import dice_by_label
from nnseg.workflows.plan import plan

DATASETS = {"hippocampus": (DATA / "hippocampus", "MRI"), "lung_nodules": (DATA / "lung_nodules" / "cases.csv", "CT")}
NNUNET_MINUTES = (5, 10, 20, 30)
NNSEG_SECONDS = (30, 60, 180)


def train_nnunet(folder: Path, dataset: Path, channel: str) -> None:
    """Its rate decays over these minutes, not over 1,000 epochs. The clock counts only its steps' processor time."""
    root = folder / "nnunet"
    if not (root / "preprocessed").exists():
        nnunet_peer.lay_out(dataset, root, channel)
        run_measured(nnunet_peer.planning_command(1), nnunet_peer.environment(root))
    trainer = nnunet_peer.started_trainer(root, folder / "project" / "splits.json")
    torch.set_num_threads(1)
    start, steps = time.process_time(), 0
    for minutes in NNUNET_MINUTES:
        while (spent := (time.process_time() - start) / 60) < minutes:
            trainer.lr_scheduler.step(trainer.num_epochs * spent / NNUNET_MINUTES[-1])
            trainer.train_step(next(trainer.dataloader_train))
            steps += 1
        trainer.save_checkpoint(f"{trainer.output_folder}/after_{minutes}.pth")
        print(f"{minutes} minutes: {steps} steps", flush=True)


def score_nnunet(folder: Path, dataset: Path) -> dict[float, float]:
    """nnseg's predictor gives nnU-Net's masks, mirroring included, much sooner."""
    from nnseg.inference.model import Model

    (fold,) = (folder / "nnunet" / "results").glob("*/*/fold_0")
    names = json.loads((folder / "project" / "splits.json").read_text())[0]["val"]
    cases = [case for case in open_dataset(dataset).found.cases if case.name in names and case.mask]
    scores = {}
    for minutes in NNUNET_MINUTES:
        (fold / "checkpoint_final.pth").write_bytes((fold / f"after_{minutes}.pth").read_bytes())
        model, dice = Model.load(fold.parent), []
        for case in cases:
            image = case.read_image()
            dice += dice_by_label(model.predict(image).labels, case.read_mask(image.grid).labels).values()
        scores[60 * minutes] = statistics.fmean(dice)
    return scores


def run_nnseg(folder: Path) -> dict[float, float]:
    """Like nnU-Net's, these times leave out preparing and scoring the cases."""
    from nnseg.workflows.train import train

    torch.set_num_threads(1)
    scores = {}
    for budget_s in NNSEG_SECONDS:
        (model,) = train(folder / "project", folds=[0], budget_s=budget_s, overwrite=True).models
        scores[model.seconds] = model.validation_dice or math.nan
    return scores


def plot(work: Path) -> None:
    from nnseg.reports.charts import as_picture, chart

    with chart(7.5, 3) as figure:
        for axes, name in zip(figure.subplots(1, len(DATASETS)), DATASETS, strict=True):
            for tool, title in (("nnseg", "nnseg"), ("nnunet", "nnU-Net")):
                scores = json.loads((work / name / f"{tool}.json").read_text())
                axes.semilogx([float(seconds) for seconds in scores], list(scores.values()), "o-", label=title)
            axes.set(title=name.replace("_", " "), xlabel="Seconds of training on one core", ylabel="Validation Dice")
            axes.legend()
        (work / "learning.svg").write_bytes(as_picture(figure, "").content)


def main(work: str, tool: str, name: str = "hippocampus") -> None:
    if tool == "plot":
        return plot(Path(work))
    folder, (dataset, channel) = Path(work) / name, DATASETS[name]
    if not (folder / "project").exists():
        plan(dataset, folder / "project")
    if tool == "nnunet" and not any(folder.rglob(f"after_{NNUNET_MINUTES[-1]}.pth")):
        train_nnunet(folder, dataset, channel)
    scores = score_nnunet(folder, dataset) if tool == "nnunet" else run_nnseg(folder)
    (folder / f"{tool}.json").write_text(json.dumps(scores))
    return print(name, tool, scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
