"""What a model that segments adds to the bookkeeping of folds."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from torch import Tensor, nn

from nnseg.inference.card import Fold
from nnseg.networks.pretrained import read_pretrained
from nnseg.runtime.errors import NnsegError
from nnseg.tasks.model_run import Job, ModelRun
from nnseg.tasks.records import Record
from nnseg.tasks.segmentation.cache import CachedCase
from nnseg.tasks.segmentation.fold import FoldJob
from nnseg.tasks.segmentation.guides import FirstStage
from nnseg.tasks.segmentation.records import ModelFolder
from nnseg.tasks.segmentation.session import SegmentationSession
from nnseg.tasks.segmentation.settling import Setup, settle
from nnseg.tasks.segmentation.validation import cost_in_steps, predict_cases
from nnseg.trainers.budget import Budget

_READS_FOR_EACH_MASK: Final = 3  # Preparing, restoring and writing a case take about as long as this many reads.


@dataclass(frozen=True)
class SegmentationRun(ModelRun):
    FOLDER, SETUP = ModelFolder, Setup

    session: SegmentationSession
    first_stage: FirstStage | None = None

    def settle(self) -> Setup:
        session = self.session
        return settle(
            session.project.plan,
            self.settings,
            [case.case for case in session.cases.values() if case.is_positive],
            session.compute,
            training_count=len(session.split(self.folds[0]).train),
            team_size=session.team.size,
            architecture=session.start.stored.card.configuration.architecture if session.start else None,
        )

    def setup(self) -> Setup:
        return super().setup().model_copy(update={"first_stage": self.first_stage and self.first_stage.identity()})

    def prepare(self, names: Sequence[str], setup: Setup) -> dict[str, CachedCase]:
        return self.session.cache(names, setup.configuration)

    def job(self, fold: Fold, setup: Setup, prepared: Mapping[str, CachedCase], budget: Budget) -> FoldJob:
        session, cached = self.session, prepared
        if self.first_stage:
            cases = list(cached.values())
            cached = self.first_stage.guided(session, fold, cases, setup.configuration, self._guides(fold))
        training = [cached[name] for name in session.split(fold).train if name in cached]
        validation = [cached[name] for name in self.unseen(fold) if name in cached]
        positive_count = sum(session.cases[case.name].is_positive for case in training)
        if not positive_count:
            cause = f" {session.failures[0].message}" if session.failures else " Check splits.json."
            raise NnsegError(f"Fold {fold} has no usable training case with a label.{cause}")
        budget = budget.less(_READS_FOR_EACH_MASK * setup.read_s * len(validation))
        return FoldJob(
            settings=self.settings,
            setup=setup,
            data=session.project.plan.data,
            number=session.fold_number(fold),
            training=training,
            validation=validation,
            positive_count=positive_count,
            schedule=self.schedule(fold, setup, budget, reserved_steps=cost_in_steps(validation, setup)),
            start_weights=self._start_weights(fold, setup),
        )

    def validate(self, fold: Fold, budget: Budget) -> None:
        missing = [name for name in self.unseen(fold) if not self.folder.mask_path(name).exists()]
        if missing:
            predict_cases(self.session, self.folder, fold, [self.session.cases[name].case for name in missing], budget)

    def seen_before(self, fold: Fold) -> Sequence[str]:
        return self.session.start.seen(fold) if self.session.start else ()

    def closing_s(self, setup: Setup) -> float:
        """Tuning reads every validation case again."""
        return setup.read_s * sum(len(self.unseen(fold)) for fold in self.folds)

    def store(self, fold: Fold, job: Job, record: Record, network: nn.Module) -> None:
        if self.first_stage:
            self.first_stage.copy_into(self.folder, fold)
        super().store(fold, job, record, network)
        shutil.rmtree(self._guides(fold), ignore_errors=True)

    def _guides(self, fold: Fold) -> Path:
        return self.checkpoint(fold).parent / "guides"

    def _start_weights(self, fold: Fold, setup: Setup) -> dict[str, Tensor]:
        session, network, data = self.session, self.settings.network, self.session.project.plan.data
        if path := session.encoder_files.get(network):
            return read_pretrained(network, path, setup.configuration, len(data.channels))
        return session.start.weights(fold, data) if session.start else {}
