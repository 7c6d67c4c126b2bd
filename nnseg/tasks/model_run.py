"""One model, from its settings to its scored folds. Each stage skips what is proven done.

Commands for different folds can run side by side: each holds its own folds, and takes turns at the model's folder.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Final, Protocol

from torch import nn

from nnseg.inference.card import Fold
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.networks.weights import weights_of
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.stored import Stored
from nnseg.tasks.records import Record, TrainedFolder
from nnseg.tasks.schedule import Schedule
from nnseg.tasks.session import Session
from nnseg.trainers.budget import Budget
from nnseg.trainers.settings import Settings
from nnseg.trainers.state import Standing, read_standing
from nnseg.trainers.watching import watching

logger = logging.getLogger(__name__)

_LEAST_SHARE: Final = 0.25  # Of its own budget, what a fold trains for even when the time has gone elsewhere.
_GRACE_S: Final = 30  # Validation may overrun the budget by this much, and then leaves its other cases for a rerun.


class FinishedWeightsError(NnsegError):
    """A run would replace the finished weights in `folder`."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


class Job(Protocol):
    """The training of one fold. The leader of a team hands it to every process."""

    @property
    def training_names(self) -> Sequence[str]: ...

    def train(
        self, compute: Compute, team: Team, on_step: Callable[[Standing], None]
    ) -> tuple[nn.Module, Standing]: ...

    def card(self) -> Stored: ...


@dataclass(frozen=True)
class ModelRun(ABC):
    """The bookkeeping of folds. A task supplies the abstract methods, and its types of folder and of setup.

    A setup is what a run settles before its first step. It has `steps`, `fold_s`, `notes` and `shares_model_with`.
    """

    FOLDER: ClassVar[type[TrainedFolder]]
    SETUP: ClassVar[type[Stored]]

    session: Session
    settings: Settings
    folds: Sequence[Fold]

    @abstractmethod
    def settle(self) -> Stored: ...

    @abstractmethod
    def prepare(self, names: Sequence[str], setup: Any) -> Any:
        """Fill the cache for these cases, and return what `job` needs of it."""

    @abstractmethod
    def job(self, fold: Fold, setup: Any, prepared: Any, budget: Budget) -> Job: ...

    @abstractmethod
    def validate(self, fold: Fold, budget: Budget) -> None:
        """Store whichever out-of-fold predictions of a finished fold are missing."""

    def seen_before(self, fold: Fold) -> Sequence[str]:
        """Return the keys of the scans that the starting weights were trained on."""
        return ()

    def closing_s(self, setup: Any) -> float:
        """Return the time to keep for the work after the last fold."""
        return 0

    def store(self, fold: Fold, job: Job, record: Record, network: nn.Module) -> None:
        self.folder.add(fold, job.card(), record, weights_of(network))

    @property
    def folder(self) -> Any:
        return self.FOLDER(self.session.project.folder / "models" / self.settings.model_name)

    @contextmanager
    def holding_folds(self) -> Iterator[None]:
        with ExitStack() as held:
            for fold in self.folds:
                held.enter_context(exclusive_folder(self.checkpoint(fold).parent))
            yield

    def holding_model(self) -> AbstractContextManager[None]:
        return exclusive_folder(self.session.run_folder(self.settings.model_name), wait=True)

    def work_left(self) -> float:
        """Return how many folds' worth of training is still to do."""
        return sum(self._share_left(fold) for fold in self._untrained())

    def require_nothing_lost(self, setup: Any = None) -> None:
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
                self.checkpoint(fold).unlink(missing_ok=True)
                self.validate(fold, Budget())
        if not untrained:
            return
        setup = self.setup()
        self.require_nothing_lost(setup)
        for note in setup.notes:
            logger.info("%s: %s", self.settings.model_name, note)
        names = {name for fold in untrained for name in (*self.session.split(fold).train, *self.unseen(fold))}
        prepared = self.prepare(sorted(names), setup)
        budget = budget.less(self.closing_s(setup))
        for fold in untrained:
            fold_budget = budget.share(self._share_left(fold), self.work_left())
            self._train_fold(fold, setup, self.job(fold, setup, prepared, fold_budget))
            self.validate(fold, fold_budget.less(-max(_GRACE_S, 0.05 * (self.settings.fold_budget_s or 0))))

    def current_records(self) -> dict[Fold, Any]:
        finished = self.folder.finished_folds().items()
        return {fold: record for fold, record in finished if record and not self._data_changes(fold, record)}

    def _untrained(self) -> list[Fold]:
        done = self.current_records()
        return [fold for fold in self.folds if fold not in done or done[fold].settings != self.settings]

    def _share_left(self, fold: Fold) -> float:
        return 1 - read_standing(self.checkpoint(fold)).progress

    def unseen(self, fold: Fold) -> list[str]:
        """Return the fold's validation cases, less those that the starting weights were trained on."""
        seen = set(self.seen_before(fold))
        return [name for name in self.session.split(fold).val if self.session.scan_key(name) not in seen]

    def _data_changes(self, fold: Fold, record: Record) -> list[str]:
        changed = {
            "data or plan": record.settings.inputs != self.session.inputs,
            "split": record.split != self.session.split_hash(fold),
        }
        return [name for name, differs in changed.items() if differs]

    def _outdated(self, setup: Any) -> dict[Fold, tuple[Record | None, list[str]]]:
        """Return the finished folds that this run retrains or cannot share a model with, and why."""
        outdated = {}
        for fold, record in self.folder.finished_folds().items():
            reasons = self._data_changes(fold, record) if record else ["settings, which are not recorded"]
            if record and fold in self.folds:
                reasons += self.settings.differences(record.settings)
            elif record and setup and not setup.shares_model_with(record.setup):
                reasons.append("size of network or input, or mirroring, which follow from the run's length")
            if reasons:
                outdated[fold] = record, reasons
        return outdated

    def checkpoint(self, fold: Fold) -> Path:
        key = hash_text(self.settings.model_dump_json(exclude_defaults=True), str(self.session.split_hash(fold)))[:16]
        return self.session.run_folder(self.settings.model_name) / f"fold_{fold}" / f"{key}.safetensors"

    def setup(self) -> Any:
        """Timing may have decided it, so it is settled once and then read back."""
        session, key = self.session, self.settings.size_key
        path = session.run_folder(self.settings.model_name) / f"{key}.json"
        with self.holding_model():
            for record in self.current_records().values():
                if record.settings.size_key == key:
                    return record.setup
            if not path.exists():
                self.settle().save(path)
            return self.SETUP.load(path)

    def schedule(
        self, fold: Fold, setup: Any, budget: Budget, *, reserved_steps: float, least_scores: int = 0
    ) -> Schedule:
        """`reserved_steps` is what validation costs one process."""
        seconds = self._share_left(fold) * (setup.fold_s or 0)
        if self.settings.fold_budget_s and not setup.steps:
            if budget.left_s < _LEAST_SHARE * seconds:
                logger.warning("Reading and preparing the scans leaves too little of the budget, so it is overrun.")
            seconds = max(budget.left_s, _LEAST_SHARE * seconds)
        return Schedule(
            checkpoint=self.checkpoint(fold),
            steps=setup.steps,
            seconds=seconds,
            reserved_steps=reserved_steps * self.session.team.size if self.settings.fold_budget_s else 0,
            patience=self.settings.patience,
            least_scores=least_scores,
        )

    def _train_fold(self, fold: Fold, setup: Stored, job: Job) -> None:
        session, checkpoint, stage = self.session, self.checkpoint(fold), f"{self.settings.model_name}, fold {fold}"
        if progress := read_standing(checkpoint).progress:
            logger.info("%s resumes from %.0f%%.", stage, 100 * progress)
        session.team.gather(job)
        with watching(stage, checkpoint.parent, session.on_progress, tensorboard=session.tensorboard) as on_step:
            network, standing = job.train(session.compute, session.team, on_step)
        record = self.FOLDER.RECORD(
            settings=self.settings,
            setup=setup,
            split=str(session.split_hash(fold)),
            device=str(session.compute),
            standing=standing,
            seen=tuple(sorted({*map(session.scan_key, job.training_names), *self.seen_before(fold)})),
            validation=tuple(self.unseen(fold)),
        )
        with self.holding_model():
            self.require_nothing_lost(setup)
            for replaced, (earlier, _) in self._outdated(setup).items():
                self.folder.remove(replaced, earlier)
            self.store(fold, job, record, network)
        checkpoint.unlink()
