"""What training keeps in a classifier's folder."""

import statistics
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, Final

from nnseg.evaluation.classes.saving import SAVED_BESIDE
from nnseg.imaging.grouping import grouped
from nnseg.inference.card import Fold, weights_path
from nnseg.runtime.stored import Stored, Value
from nnseg.tasks.classification.settling import ClassSettings, ClassSetup
from nnseg.tasks.records import Record, Scores, TrainedFolder

RESULTS_NAME: Final = "validation/results.csv"


class ClassRecord(Record):
    settings: ClassSettings
    setup: ClassSetup


class HeldOut(Stored):
    """A fold's logits for its validation pictures, before calibration."""

    CURE: ClassVar[str] = Scores.CURE

    logits: dict[str, tuple[float, ...]]


class Call(Value):
    """One picture's class, whether it was called so, and the calibrated probability of that class."""

    true: str
    is_right: bool
    probability: float


class ClassSummary(Scores):
    calls: dict[str, Call]
    headlines: tuple[str, ...] = ()

    @property
    def accuracy(self) -> float | None:
        return statistics.fmean(call.is_right for call in self.calls.values()) if self.calls else None

    def ranked_cases(self) -> Collection[str]:
        return self.calls.keys()

    def merit(self, cases: Collection[str]) -> tuple[float, ...]:
        """Balanced accuracy, and where that is equal the probability of the true class."""
        calls = [self.calls[case] for case in cases]
        by_class = grouped(calls, lambda call: call.true).values()
        balanced = statistics.fmean(statistics.fmean(call.is_right for call in same) for same in by_class)
        return balanced, statistics.fmean(call.probability for call in calls)


class ClassifierFolder(TrainedFolder[ClassRecord, ClassSummary]):
    RECORD, SCORES, SCORE_FILES = ClassRecord, ClassSummary, (RESULTS_NAME, *SAVED_BESIDE)

    def held_out_path(self, fold: Fold) -> Path:
        return weights_path(self.path, fold).with_name("held_out.json")
