"""Validation Dice against time, beside nnU-Net on the same fold, each on one core. Start it under `taskset -c 0`.

python -m benchmarks.learning WORK nnunet|nnseg hippocampus|lung_nodules
python -m benchmarks.learning WORK score hippocampus|lung_nodules MODEL
python -m benchmarks.learning WORK plot
"""

import json
import shutil
import sys
import time
from pathlib import Path

import torch

from benchmarks import nnunet_peer, training
from benchmarks.measuring import run_measured
from nnseg.datasets.layouts import open_dataset
from nnseg.evaluation.overlap import dice_by_label

DATASETS = ("hippocampus", "lung_nodules")
NNUNET_MINUTES = (5, 15, 30)
NNSEG_BUDGETS = ("40s", "60s", "3m")


def train_nnunet(work: Path, name: str) -> None:
    """Its rate decays over these minutes, not over 1,000 epochs. The clock counts only its steps' processor time."""
    root = training.nnunet_root(work, name)
    if not (root / "preprocessed").exists():
        run_measured(nnunet_peer.planning_command(1), nnunet_peer.environment(root))
    splits = training.planned(work, name) / "splits.json"
    shutil.copy(splits, root / "preprocessed" / nnunet_peer.NAME / "splits_final.json")
    trainer = nnunet_peer.started_trainer(root, "cpu")
    torch.set_num_threads(1)
    start, steps = time.process_time(), 0
    for minutes in NNUNET_MINUTES:
        while (spent := (time.process_time() - start) / 60) < minutes:
            trainer.lr_scheduler.step(trainer.num_epochs * spent / NNUNET_MINUTES[-1])
            trainer.train_step(next(trainer.dataloader_train))
            steps += 1
        trainer.save_checkpoint(f"{trainer.output_folder}/after_{minutes}.pth")
        print(f"{minutes} minutes: {steps} steps", flush=True)


def score(work: Path, name: str, checkpoint: Path) -> float:
    """nnseg's predictor gives nnU-Net's masks, with its mirroring, much sooner."""
    from nnseg.inference.model import Model
    from nnseg.tasks.segmentation.records import mean_dice

    names = json.loads((training.planned(work, name) / "splits.json").read_text())[0]["val"]
    model, dice = Model.load(checkpoint), {}
    for case in open_dataset(training.dataset(work, name)).found.cases:
        if case.name in names and case.mask:
            image = case.read_image()
            dice[case.name] = dice_by_label(model.predict(image).labels, case.read_mask(image.grid).labels)
    return mean_dice(dice)


def plot(work: Path) -> None:
    from nnseg.reports.charts import as_picture, chart

    with chart(7.5, 3) as figure:
        for axes, name in zip(figure.subplots(1, len(DATASETS)), DATASETS, strict=True):
            for tool, title in (("nnseg", "nnseg: the whole command"), ("nnunet", "nnU-Net: its steps alone")):
                seconds, dice = zip(*json.loads((work / name / f"{tool}.json").read_text()), strict=True)
                axes.semilogx([each / 60 for each in seconds], dice, "o-", label=title)
            axes.set(title=name.replace("_", " "), xlabel="Minutes on one core", ylabel="Validation Dice")
            axes.set_xticks((1, 3, 10, 30), ("1", "3", "10", "30"))
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        (work / "learning.svg").write_bytes(as_picture(figure, "").content)


def measure(work: Path, tool: str, name: str) -> None:
    if tool == "nnunet":
        if not any((work / name).rglob(f"after_{NNUNET_MINUTES[-1]}.pth")):
            train_nnunet(work, name)
        (fold,) = training.nnunet_root(work, name).glob("results/*/*/fold_0")
        points = [(60 * minutes, score(work, name, fold / f"after_{minutes}.pth")) for minutes in NNUNET_MINUTES]
    else:
        points = [training.dice(work, name, "--budget", budget) for budget in NNSEG_BUDGETS]
    (work / name / f"{tool}.json").write_text(json.dumps(points))
    print(name, tool, points)


if __name__ == "__main__":
    match Path(sys.argv[1]), *sys.argv[2:]:
        case work, "plot":
            plot(work)
        case work, "score", name, checkpoint:
            print(f"Dice {score(work, name, Path(checkpoint)):.4f}")
        case work, tool, name:
            measure(work, tool, name)
