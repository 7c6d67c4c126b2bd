"""nnU-Net's preprocessing and its first training steps, for the plan in the race's folder. It validates nothing."""

import os
import shutil

import torch
from nnunetv2.experiment_planning.plan_and_preprocess_api import preprocess
from nnunetv2.run.run_training import get_trainer_from_args


def main(steps: int, device: str) -> None:
    shutil.copytree("planned", os.environ["nnUNet_preprocessed"])  # noqa: SIM112
    if device == "cpu":  # Its workers would only take the cores from the network.
        os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    preprocess([1], configurations=["3d_fullres"], num_processes=[min(os.cpu_count(), 4)])
    torch.set_num_threads(os.cpu_count() if device == "cpu" else 1)
    trainer = get_trainer_from_args("1", "3d_fullres", "all", device=torch.device(device))
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    for _ in range(steps):
        trainer.train_step(next(trainer.dataloader_train))
