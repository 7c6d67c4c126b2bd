"""Training a study's models."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from nnseg.inference.card import Fold
from nnseg.networks.catalogue import require_known_network
from nnseg.networks.compute import choose_compute
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import NnsegError
from nnseg.studies.design import Design, Training
from nnseg.studies.outcome import Request
from nnseg.tasks.model_run import FinishedWeightsError
from nnseg.trainers.recipe import find_recipe
from nnseg.workflows.train import Trained, train

TRAINING_SHARE: Final = 0.85  # Of a budget. The rest is kept for the test cohorts and the report.
_CONFIG_TITLES: Final = {"2d": "2D", "3d_fullres": "3D", "3d_lowres": "3D low-res", "3d_cascade_fullres": "3D cascade"}
# Each network's title and family. Any other is a family of its own.
_NETWORKS: Final = {
    "unet": ("U-Net", "U-Net"),
    "resenc": ("residual U-Net", "U-Net"),
    "umamba-bot": ("U-Mamba Bot", "U-Mamba"),
    "umamba-enc": ("U-Mamba Enc", "U-Mamba"),
    "umamba-twin": ("twin without Mamba", "twin without Mamba"),
    "unet++": ("UNet++", "UNet++"),
    "unet++-pretrained": ("pretrained UNet++", "UNet++"),
    "unet3+": ("UNet 3+", "UNet 3+"),
    "transunet": ("TransUNet", "TransUNet"),
    "transunet-pretrained": ("pretrained TransUNet", "TransUNet"),
}


@dataclass(frozen=True, slots=True)
class Trainer:
    """Trains the segmentation models of a request."""

    request: Request

    @property
    def design(self) -> Design:
        return self.request.design

    @property
    def training(self) -> Training:
        assert self.design.training
        return self.design.training

    @property
    def recipe(self) -> str:
        return self.training.recipe or self.design.rules.recipe

    def check(self) -> list[str]:
        """Refuse unknown names before any work is done, and return the models' titles."""
        find_recipe(self.recipe)
        choose_compute(self.request.device)
        for network in self.training.networks:
            require_known_network(network)
        if unknown := [config for config in self.training.configs if config not in _CONFIG_TITLES]:
            raise NnsegError(f"There is no configuration '{unknown[0]}'. Choose among {', '.join(_CONFIG_TITLES)}.")
        variants = list(itertools.product(self.training.configs or ["3d_fullres"], self.training.networks))
        titles = [model_title(*variant) for variant in variants]
        own = {name.casefold() for name in (*titles, *(f"{one}-{two}-{self.recipe}" for one, two in variants))}
        given = [
            *(each.name for each in self.design.masks),
            *(self.design.readers.columns if self.design.readers else ()),
        ]
        if taken := [name for name in given if name.casefold() in own]:
            raise NnsegError(f"'{taken[0]}' is the name of a model that this study trains. Choose another.")
        return titles

    def run(self, folds: Sequence[Fold]) -> Trained:
        training = self.training
        return train_current(
            self.request,
            configs=training.configs,
            networks=training.networks,
            recipe=self.recipe,
            folds=folds,
            budget_s=TRAINING_SHARE * parse_duration(training.budget) if training.budget else None,
            steps=training.steps,
            seed=training.seed,
            as_planned=training.as_planned,
        )


def train_current(request: Request, **options: Any) -> Trained:
    """Train what the folder's project lacks, and set aside what is outdated. `options` are those of `train`."""
    while True:
        try:
            spent_s = time.monotonic() - request.begun_s
            return train(
                request.folder.project,
                device=request.device,
                spent_s=spent_s,
                on_progress=request.on_progress,
                **options,
            )
        except FinishedWeightsError as outdated:
            request.folder.set_aside(outdated.folder)


def network_title(network: str) -> str:
    return _NETWORKS.get(network, [network])[0]


def network_family(network: str) -> str:
    return _NETWORKS.get(network, [network])[-1]


def model_title(config: str, network: str) -> str:
    return f"{_CONFIG_TITLES[config]} {network_title(network)}"
