"""What training keeps in the folder of a model that segments."""

import shutil
import statistics
from collections.abc import Collection, Mapping
from pathlib import Path

from nnseg.evaluation.lesions import Per
from nnseg.inference.card import CARD_NAME, FIRST_STAGE_NAME, Fold, ModelCard, weights_path
from nnseg.postprocessing import trials
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path
from nnseg.tasks.records import Record, Scores, TrainedFolder
from nnseg.tasks.segmentation.settling import Setup


class FoldRecord(Record):
    setup: Setup


class Summary(Scores):
    """The scores of the raw out-of-fold masks. `accuracy` is that of the calls, after the tuned filter."""

    per: Per
    dice: dict[str, dict[int, float]]  # By case, for each label that its reference has.
    accuracy: float | None
    notes: tuple[str, ...]

    def ranked_cases(self) -> Collection[str]:
        return {case for case, by_label in self.dice.items() if by_label}

    def merit(self, cases: Collection[str]) -> tuple[float, ...]:
        return (mean_dice(self.dice, cases) or 0,)


def mean_dice(dice: Mapping[str, Mapping[int, float]], cases: Collection[str] | None = None) -> float | None:
    """Return the mean over labels of each label's mean over the cases that have it."""
    by_label = trials.mean_dice([dice[case] for case in (dice if cases is None else cases)])
    return statistics.fmean(by_label.values()) if by_label else None


class ModelFolder(TrainedFolder[FoldRecord, Summary]):
    RECORD, SCORES, SCORE_FILES = FoldRecord, Summary, ("validation.csv",)

    def validation_files(self, record: FoldRecord) -> list[Path]:
        return [self.mask_path(case) for case in record.validation]

    def mask_path(self, case: str) -> Path:
        return self.path / "validation" / f"{case}{'.png' if self._holds_pictures() else '.nii.gz'}"

    def _holds_pictures(self) -> bool:
        try:
            return ModelCard.load(self.path / CARD_NAME).data.pictures is not None
        except NnsegError:
            return False

    def copy_fold(self, fold: Fold, target: Path) -> None:
        """Copy what predicting with `fold` needs."""
        if ModelCard.load(self.path / CARD_NAME).has_first_stage:
            ModelFolder(self.path / FIRST_STAGE_NAME).copy_fold(fold, target / FIRST_STAGE_NAME)
        for file in (self.path / CARD_NAME, weights_path(self.path, fold)):
            with atomic_path(target / file.relative_to(self.path)) as partial:
                shutil.copyfile(file, partial)
