"""nnU-Net's own planning and training, set up to run beside ours on the same cases."""

import json
import os
import sys
from pathlib import Path

import torch

from nnseg.datasets.layouts import open_dataset
from nnseg.imaging.image import count_labels
from nnseg.imaging.io import write_image, write_mask

NAME = "Dataset001_Benchmark"


def environment(root: Path) -> dict[str, str]:
    return {f"nnUNet_{part}": str(root / part) for part in ("raw", "preprocessed", "results")}


def lay_out(dataset: Path, root: Path, channel: str) -> None:
    """Copy a one-channel data set into nnU-Net's layout."""
    raw, cases, labels = root / "raw" / NAME, open_dataset(dataset).found.cases, set()
    for case in cases:
        image = case.read_image()
        mask = case.read_mask(image.grid)
        labels |= count_labels(mask.labels).keys()
        write_image(image, raw / "imagesTr" / f"{case.name}_0000.nii.gz")
        write_mask(mask, raw / "labelsTr" / f"{case.name}.nii.gz")
    names = {"background": 0} | {f"label_{label}": label for label in sorted(labels)}
    content = {"channel_names": {"0": channel}, "labels": names, "numTraining": len(cases), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(content))


def planning_command(processes: int) -> list[object]:
    module = "nnunetv2.experiment_planning.plan_and_preprocess_entrypoints"
    return [sys.executable, "-m", module, "-d", 1, "-c", "3d_fullres", "-np", processes, "-npfp", processes, "--clean"]


def started_trainer(root: Path, device: str):
    """Return nnUNetTrainer for fold 0, ready for `train_step`. It augments in its own process."""
    os.environ.update(environment(root), nnUNet_n_proc_DA="0")
    from nnunetv2.run.run_training import get_trainer_from_args

    trainer = get_trainer_from_args("1", "3d_fullres", 0, device=torch.device(device))
    trainer.on_train_start()
    trainer.network.train()
    return trainer
