"""Training a study's models, and predicting its test cohorts. Only this part of a study loads torch."""

import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.references import restricted
from nnseg.imaging.sources import VolumeFile
from nnseg.inference.card import Fold
from nnseg.networks.catalogue import require_known_network
from nnseg.networks.compute import choose_compute
from nnseg.plans.plan import Configuration
from nnseg.plans.project import Project
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.progress import OnProgress
from nnseg.studies.candidates import Candidate
from nnseg.studies.design import Design, Training
from nnseg.studies.enrolment import Enrolment
from nnseg.studies.folder import StudyFolder
from nnseg.tasks.segmentation.concluding import TrainedModel
from nnseg.tasks.segmentation.model_run import FinishedWeightsError
from nnseg.tasks.segmentation.records import FoldRecord, ModelFolder
from nnseg.trainers.recipe import find_recipe
from nnseg.workflows.predict import predict
from nnseg.workflows.train import Trained, train

_TRAINING_SHARE: Final = 0.85  # Of a budget. The rest is kept for the test cohorts and the report.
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
class TrainingRecord:
    folder: Path
    folds: Mapping[int, FoldRecord]
    planned: Configuration

    @property
    def is_scaled(self) -> bool:
        return self.first.setup.configuration != self.planned

    @property
    def first(self) -> FoldRecord:
        return next(iter(self.folds.values()))


@dataclass(frozen=True, slots=True)
class Trainer:
    design: Design
    training: Training
    folder: StudyFolder
    device: str
    on_progress: OnProgress

    @property
    def recipe(self) -> str:
        return self.training.recipe or self.design.rules.recipe

    def check(self) -> list[str]:
        """Refuse unknown names before any work is done, and return the models' titles."""
        find_recipe(self.recipe)
        choose_compute(self.device)
        for network in self.training.networks:
            require_known_network(network)
        if unknown := [config for config in self.training.configs if config not in _CONFIG_TITLES]:
            raise NnsegError(f"There is no configuration '{unknown[0]}'. Choose among {', '.join(_CONFIG_TITLES)}.")
        variants = list(itertools.product(self.training.configs or ["3d_fullres"], self.training.networks))
        titles = [_title(*variant) for variant in variants]
        own = {name.casefold() for name in (*titles, *(f"{one}-{two}-{self.recipe}" for one, two in variants))}
        given = [
            *(each.name for each in self.design.masks),
            *(self.design.readers.columns if self.design.readers else ()),
        ]
        if taken := [name for name in given if name.casefold() in own]:
            raise NnsegError(f"'{taken[0]}' is the name of a model that this study trains. Choose another.")
        return titles

    def folds(self, project: Project) -> list[int]:
        if not project.splits:
            raise NnsegError(
                f"{self.design.data.dataset}: too few patients have a label to validate on any. Add cases."
            )
        wanted = self.training.trained_folds or self.design.rules.trained_folds or range(len(project.splits))
        if max(wanted) >= len(project.splits):
            raise NnsegError(f"The plan has {len(project.splits)} fold(s), counted from 0. Correct trained_folds.")
        return sorted(set(wanted))

    def train(self, project: Project, *, begun_s: float) -> list[Candidate]:
        """Return the models in the file's order. `begun_s` is the study's start on the monotonic clock."""
        folds = self.folds(project)
        validation = {name for fold in folds for name in project.splits[fold].val}
        trained = self.run(folds, begun_s)
        # A spent budget cuts validation short, and the second call finishes it.
        if any(
            not ModelFolder(model.folder).mask_path(name).exists() for model in trained.models for name in validation
        ):
            trained = self.run(folds, begun_s)
        configs, networks = self.training.configs, self.training.networks
        models = sorted(
            # A cascade also trains its low-resolution stage, which competes only if it is asked for.
            (model for model in trained.models if not configs or model.configuration in configs),
            key=lambda model: (networks.index(model.network), configs.index(model.configuration) if configs else 0),
        )
        return [_candidate(model, project, folds, trained.failures) for model in models]

    def predict(self, candidate: Candidate, record: TrainingRecord, enrolment: Enrolment) -> Found:
        predicted = predict(
            record.folder,
            self.design.data.dataset,
            self.folder.predictions(candidate.name),
            scans=Found(restricted(enrolment.references.found, set(enrolment.test)).cases),
            raw=True,
            folds=list(record.folds),
            device=self.device,
            options=self.design.reading,
            on_progress=self.on_progress,
        )
        cases = tuple(Case(name=name, mask=VolumeFile(path)) for name, path in predicted.masks.items())
        return Found(cases, predicted.failures)

    def run(self, folds: Sequence[Fold], begun_s: float) -> Trained:
        """Train what is missing, and set aside what is outdated."""
        training = self.training
        while True:
            try:
                return train(
                    self.folder.project,
                    configs=training.configs,
                    networks=training.networks,
                    recipe=self.recipe,
                    folds=folds,
                    budget_s=_TRAINING_SHARE * parse_duration(training.budget) if training.budget else None,
                    steps=training.steps,
                    seed=training.seed,
                    as_planned=training.as_planned,
                    device=self.device,
                    spent_s=time.monotonic() - begun_s,
                    on_progress=self.on_progress,
                )
            except FinishedWeightsError as outdated:
                self.folder.set_aside(outdated.folder)


def network_title(network: str) -> str:
    return _NETWORKS.get(network, [network])[0]


def _title(config: str, network: str) -> str:
    return f"{_CONFIG_TITLES[config]} {network_title(network)}"


def _candidate(model: TrainedModel, project: Project, folds: Sequence[int], failures: Sequence[Failure]) -> Candidate:
    folder = ModelFolder(model.folder)
    records = {fold: record for fold in folds if (record := folder.finished_folds()[fold])}
    paths = {name: folder.mask_path(name) for fold in folds for name in project.splits[fold].val}
    cases = tuple(Case(name=name, mask=VolumeFile(path)) for name, path in paths.items() if path.exists())
    return Candidate(
        name=model.name,
        title=_title(model.configuration, model.network),
        family=_NETWORKS.get(model.network, [model.network])[-1],
        masks=Found(cases, tuple(failures)),
        training=TrainingRecord(model.folder, records, project.plan.configurations[model.configuration]),
    )
