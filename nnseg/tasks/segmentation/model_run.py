"""One model, from its settings to its scored folds. Each stage skips what is proven done.

Commands for different folds can run side by side: each holds its own folds, and takes turns at the model's folder.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from torch import Tensor

from nnseg.inference.card import Fold
from nnseg.networks.pretrained import read_pretrained
from nnseg.networks.weights import weights_of
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.hashing import hash_text
from nnseg.tasks.segmentation.cache import CachedCase
from nnseg.tasks.segmentation.fold import FoldJob, train_fold
from nnseg.tasks.segmentation.guides import FirstStage
from nnseg.tasks.segmentation.records import FoldRecord, ModelFolder
from nnseg.tasks.segmentation.session import Session
from nnseg.tasks.segmentation.settling import Setup, settle
from nnseg.tasks.segmentation.validation import cost_in_steps, predict_cases
from nnseg.trainers.budget import Budget
from nnseg.trainers.settings import Settings
from nnseg.trainers.state import read_standing
from nnseg.trainers.watching import watching

logger = logging.getLogger(__name__)

_READS_FOR_EACH_MASK: Final = 3  # Preparing, restoring and writing a case take about as long as this many reads.
_LEAST_SHARE: Final = 0.25  # Of its own budget, what a fold trains for even when the time has gone elsewhere.
_GRACE_S: Final = 30  # Validation may overrun the budget by this much, and then leaves its other cases for a rerun.


class FinishedWeightsError(NnsegError):
    """A run would replace the finished weights in `folder`."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


@dataclass(frozen=True, slots=True)
class ModelRun:
    session: Session
    settings: Settings
    folds: Sequence[Fold]
    first_stage: FirstStage | None = None

    @property
    def folder(self) -> ModelFolder:
        return ModelFolder(self.session.project.folder / "models" / self.settings.model_name)

    @contextmanager
    def holding_folds(self) -> Iterator[None]:
        with ExitStack() as held:
            for fold in self.folds:
                held.enter_context(exclusive_folder(self._checkpoint(fold).parent))
            yield

    def holding_model(self) -> AbstractContextManager[None]:
        return exclusive_folder(self.session.run_folder(self.settings.model_name), wait=True)

    def work_left(self) -> float:
        """Return how many folds' worth of training is still to do."""
        return sum(self._share_left(fold) for fold in self._untrained())

    def require_nothing_lost(self, setup: Setup | None = None) -> None:
        if (outdated := self._outdated(setup)) and not self.session.overwrite:
            reasons = list_some(dict.fromkeys(reason for _, reasons in outdated.values() for reason in reasons))
            raise FinishedWeightsError(
                f"{self.folder.path}: this run would replace finished fold {list_some(outdated)}, which differs in "
                f"its {reasons}. Use the earlier settings, move that folder away, or pass --overwrite.",
                self.folder.path,
            )

    def train(self, budget: Budget) -> None:
        untrained = self._untrained()
        for fold in self.folds:
            if fold not in untrained:
                logger.info("%s, fold %s is already trained.", self.settings.model_name, fold)
                self._validate(fold, Budget())
        if not untrained:
            return
        setup = self._setup().model_copy(update={"first_stage": self.first_stage and self.first_stage.identity()})
        self.require_nothing_lost(setup)
        for note in setup.notes:
            logger.info("%s: %s", self.settings.model_name, note)
        names = {name for fold in untrained for name in (*self.session.split(fold).train, *self._unseen(fold))}
        cached = self.session.cache(sorted(names), setup.configuration)
        budget = budget.less(setup.read_s * sum(len(self._unseen(fold)) for fold in self.folds))  # For the tuning.
        for fold in untrained:
            fold_budget = budget.share(self._share_left(fold), self.work_left())
            self._train_fold(fold, setup, cached, fold_budget)
            self._validate(fold, fold_budget.less(-max(_GRACE_S, 0.05 * (self.settings.fold_budget_s or 0))))

    def current_records(self) -> dict[Fold, FoldRecord]:
        finished = self.folder.finished_folds().items()
        return {fold: record for fold, record in finished if record and not self._data_changes(fold, record)}

    def _untrained(self) -> list[Fold]:
        done = self.current_records()
        return [fold for fold in self.folds if fold not in done or done[fold].settings != self.settings]

    def _share_left(self, fold: Fold) -> float:
        return 1 - read_standing(self._checkpoint(fold)).progress

    def _unseen(self, fold: Fold) -> list[str]:
        """Return the fold's validation cases, less those that the starting weights were trained on."""
        seen = set(self.session.start.seen(fold)) if self.session.start else set()
        return [name for name in self.session.split(fold).val if self.session.scan_key(name) not in seen]

    def _data_changes(self, fold: Fold, record: FoldRecord) -> list[str]:
        changed = {
            "data or plan": record.settings.inputs != self.session.inputs,
            "split": record.split != self.session.split_hash(fold),
        }
        return [name for name, differs in changed.items() if differs]

    def _outdated(self, setup: Setup | None) -> dict[Fold, tuple[FoldRecord | None, list[str]]]:
        """Return the finished folds that this run retrains or cannot share a model with, and why."""
        outdated = {}
        for fold, record in self.folder.finished_folds().items():
            reasons = self._data_changes(fold, record) if record else ["settings, which are not recorded"]
            if record and fold in self.folds:
                reasons += self.settings.differences(record.settings)
            elif record and setup and not setup.shares_model_with(record.setup):
                reasons.append("size of network or patch, or mirroring, which follow from the run's length")
            if reasons:
                outdated[fold] = record, reasons
        return outdated

    def _checkpoint(self, fold: Fold) -> Path:
        key = hash_text(self.settings.model_dump_json(exclude_defaults=True), str(self.session.split_hash(fold)))[:16]
        return self.session.run_folder(self.settings.model_name) / f"fold_{fold}" / f"{key}.safetensors"

    def _setup(self) -> Setup:
        """Timing may have decided it, so it is settled once and then read back."""
        session, key = self.session, self.settings.size_key
        path = session.run_folder(self.settings.model_name) / f"{key}.json"
        with self.holding_model():
            for record in self.current_records().values():
                if record.settings.size_key == key:
                    return record.setup
            if not path.exists():
                settle(
                    session.project.plan,
                    self.settings,
                    [case.case for case in session.cases.values() if case.is_positive],
                    session.compute,
                    training_count=len(session.split(self.folds[0]).train),
                    team_size=session.team.size,
                    architecture=session.start.stored.card.configuration.architecture if session.start else None,
                ).save(path)
            return Setup.load(path)

    def _train_fold(self, fold: Fold, setup: Setup, cached: Mapping[str, CachedCase], budget: Budget) -> None:
        session, guides = self.session, self._checkpoint(fold).parent / "guides"
        if self.first_stage:
            cached = self.first_stage.guided(session, fold, list(cached.values()), setup.configuration, guides)
        job = self._job(fold, setup, cached, budget)
        stage = f"{self.settings.model_name}, fold {fold}"
        if progress := read_standing(job.checkpoint).progress:
            logger.info("%s resumes from %.0f%%.", stage, 100 * progress)
        with watching(stage, job.checkpoint.parent, session.on_progress, tensorboard=session.tensorboard) as on_step:
            network, standing = train_fold(session.team.gather(job)[0], session.compute, session.team, on_step)
        seen = {session.scan_key(case.name) for case in job.training}
        record = FoldRecord(
            settings=self.settings,
            setup=setup,
            split=str(session.split_hash(fold)),
            device=str(session.compute),
            standing=standing,
            seen=tuple(sorted(seen.union(session.start.seen(fold) if session.start else ()))),
            validation=tuple(self._unseen(fold)),
        )
        with self.holding_model():
            self.require_nothing_lost(setup)
            for replaced, (earlier, _) in self._outdated(setup).items():
                self.folder.remove(replaced, earlier)
            if self.first_stage:
                self.first_stage.copy_into(self.folder, fold)
            self.folder.add(fold, setup.card(job.data, self.settings), record, weights_of(network))
        job.checkpoint.unlink()
        shutil.rmtree(guides, ignore_errors=True)

    def _job(self, fold: Fold, setup: Setup, cached: Mapping[str, CachedCase], budget: Budget) -> FoldJob:
        session, data = self.session, self.session.project.plan.data
        training = [cached[name] for name in session.split(fold).train if name in cached]
        validation = [cached[name] for name in self._unseen(fold) if name in cached]
        positive_count = sum(session.cases[case.name].is_positive for case in training)
        if not positive_count:
            cause = f" {session.failures[0].message}" if session.failures else " Check splits.json."
            raise NnsegError(f"Fold {fold} has no usable training case with a label.{cause}")
        share = self._share_left(fold)
        seconds, reserved_steps = share * (setup.fold_s or 0), 0.0
        if self.settings.fold_budget_s:
            left_s = budget.left_s - _READS_FOR_EACH_MASK * setup.read_s * len(validation)
            if left_s < _LEAST_SHARE * seconds:
                logger.warning("Reading and preparing the scans leaves too little of the budget, so it is overrun.")
            seconds, reserved_steps = max(left_s, _LEAST_SHARE * seconds), cost_in_steps(validation, setup)
        return FoldJob(
            settings=self.settings,
            setup=setup,
            data=data,
            number=len(session.project.splits) if fold == "all" else fold,
            training=training,
            validation=validation,
            positive_count=positive_count,
            checkpoint=self._checkpoint(fold),
            seconds=seconds,
            reserved_steps=reserved_steps * session.team.size,
            start_weights=self._start_weights(fold, setup),
        )

    def _start_weights(self, fold: Fold, setup: Setup) -> dict[str, Tensor]:
        session, network, data = self.session, self.settings.network, self.session.project.plan.data
        if path := session.encoder_files.get(network):
            return read_pretrained(network, path, setup.configuration, len(data.channels))
        return session.start.weights(fold, data) if session.start else {}

    def _validate(self, fold: Fold, budget: Budget) -> None:
        missing = [name for name in self._unseen(fold) if not self.folder.mask_path(name).exists()]
        if missing:
            predict_cases(self.session, self.folder, fold, [self.session.cases[name].case for name in missing], budget)
