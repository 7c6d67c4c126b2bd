"""What training keeps in a model's folder, beside what prediction needs, whatever the task."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Final, Generic, TypeVar

from torch import Tensor

from nnseg.inference.card import CARD_NAME, WEIGHTS_NAME, Fold, save_fold, weights_path
from nnseg.runtime.stored import Stored
from nnseg.trainers.settings import Settings
from nnseg.trainers.state import Standing

RECORD_NAME: Final = "training.json"
SUMMARY_NAME: Final = "validation.json"


class Record(Stored):
    """One finished fold. Each task gives `setup` its own type, which has `notes` and `shares_model_with`."""

    CURE: ClassVar[str] = "Delete it, and train this fold again with --overwrite."

    settings: Settings
    setup: Any
    split: str  # A hash of the fold's training and validation cases.
    device: str
    standing: Standing
    seen: tuple[str, ...]  # Hashes of the scans that these weights have learnt from, here or before fine-tuning.
    validation: tuple[str, ...]


class Scores(Stored):
    """What a model's out-of-fold predictions scored."""

    CURE: ClassVar[str] = "Delete it, and run `nnseg train` again."

    inputs: str

    def ranked_cases(self) -> Collection[str]:
        raise NotImplementedError

    def merit(self, cases: Collection[str]) -> tuple[float, ...]:
        """Return what ranks the model on some of `ranked_cases`, higher for better."""
        raise NotImplementedError


TaskRecord = TypeVar("TaskRecord", bound=Record)
TaskScores = TypeVar("TaskScores", bound=Scores)


@dataclass(frozen=True)
class TrainedFolder(Generic[TaskRecord, TaskScores]):
    RECORD: ClassVar[Any]
    SCORES: ClassVar[Any]
    SCORE_FILES: ClassVar[tuple[str, ...]] = ()  # Those that the task writes beside the summary and the page.

    path: Path

    def validation_files(self, record: TaskRecord) -> list[Path]:
        """Return a fold's out-of-fold predictions, where they lie outside its own folder."""
        return []

    def finished_folds(self) -> dict[Fold, TaskRecord | None]:
        """Return the record of each fold that has weights, or None where it has been lost."""
        finished: dict[Fold, TaskRecord | None] = {}
        for weights in sorted(self.path.glob(f"fold_*/{WEIGHTS_NAME}")):
            name, record = weights.parent.name.removeprefix("fold_"), weights.with_name(RECORD_NAME)
            if name == "all" or name.isdecimal():
                finished["all" if name == "all" else int(name)] = self.RECORD.load(record) if record.exists() else None
        return finished

    def summary(self) -> TaskScores | None:
        return self.SCORES.load(self.path / SUMMARY_NAME) if (self.path / SUMMARY_NAME).exists() else None

    def forget_scores(self) -> None:
        for name in (SUMMARY_NAME, "report.html", *self.SCORE_FILES):
            (self.path / name).unlink(missing_ok=True)

    def remove(self, fold: Fold, record: TaskRecord | None) -> None:
        self.forget_scores()
        weights_path(self.path, fold).unlink()
        for path in self.validation_files(record) if record else ():
            path.unlink(missing_ok=True)
        shutil.rmtree(weights_path(self.path, fold).parent)

    def add(self, fold: Fold, card: Stored, record: TaskRecord, weights: Mapping[str, Tensor]) -> None:
        """The weights come last, since they mark the fold as finished."""
        self.forget_scores()
        for path in self.validation_files(record):
            path.unlink(missing_ok=True)
        shutil.rmtree(weights_path(self.path, fold).parent, ignore_errors=True)
        if not self.finished_folds() or not (self.path / CARD_NAME).exists():
            card.save(self.path / CARD_NAME)
        record.save(weights_path(self.path, fold).with_name(RECORD_NAME))
        save_fold(self.path, fold, weights)
