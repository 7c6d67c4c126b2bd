"""What training keeps in a model's folder, beside what prediction needs."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Final

from torch import Tensor

from nnseg.evaluation.lesions import Per
from nnseg.inference.card import CARD_NAME, FIRST_STAGE_NAME, WEIGHTS_NAME, Fold, ModelCard, save_fold, weights_path
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path
from nnseg.runtime.stored import Stored
from nnseg.tasks.segmentation.settling import Setup
from nnseg.trainers.settings import Settings
from nnseg.trainers.state import Standing

RECORD_NAME: Final = "training.json"
SUMMARY_NAME: Final = "validation.json"


class FoldRecord(Stored):
    CURE: ClassVar[str] = "Delete it, and train this fold again with --overwrite."

    settings: Settings
    setup: Setup
    split: str  # A hash of the fold's training and validation cases.
    device: str
    standing: Standing
    seen: tuple[str, ...]  # Hashes of the scans that these weights have learnt from, here or before fine-tuning.
    validation: tuple[str, ...]


class Summary(Stored):
    """The scores of the raw out-of-fold masks. `accuracy` is that of the calls, after the tuned filter."""

    CURE: ClassVar[str] = "Delete it, and run `nnseg train` again."

    inputs: str
    per: Per
    dice: dict[str, dict[int, float]]  # By case, for each label that its reference has.
    accuracy: float | None
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ModelFolder:
    path: Path

    def mask_path(self, case: str) -> Path:
        return self.path / "validation" / f"{case}{'.png' if self._holds_pictures() else '.nii.gz'}"

    def _holds_pictures(self) -> bool:
        try:
            return ModelCard.load(self.path / CARD_NAME).data.pictures is not None
        except NnsegError:
            return False

    def finished_folds(self) -> dict[Fold, FoldRecord | None]:
        """Return the record of each fold that has weights, or None where it has been lost."""
        finished: dict[Fold, FoldRecord | None] = {}
        for weights in sorted(self.path.glob(f"fold_*/{WEIGHTS_NAME}")):
            name, record = weights.parent.name.removeprefix("fold_"), weights.with_name(RECORD_NAME)
            if name == "all" or name.isdecimal():
                finished["all" if name == "all" else int(name)] = FoldRecord.load(record) if record.exists() else None
        return finished

    def summary(self) -> Summary | None:
        return Summary.load(self.path / SUMMARY_NAME) if (self.path / SUMMARY_NAME).exists() else None

    def forget_scores(self) -> None:
        for name in (SUMMARY_NAME, "validation.csv", "report.html"):
            (self.path / name).unlink(missing_ok=True)

    def remove(self, fold: Fold, record: FoldRecord | None) -> None:
        self.forget_scores()
        weights_path(self.path, fold).unlink()
        for case in record.validation if record else ():
            self.mask_path(case).unlink(missing_ok=True)
        shutil.rmtree(weights_path(self.path, fold).parent)

    def copy_fold(self, fold: Fold, target: Path) -> None:
        """Copy what predicting with `fold` needs."""
        if ModelCard.load(self.path / CARD_NAME).has_first_stage:
            ModelFolder(self.path / FIRST_STAGE_NAME).copy_fold(fold, target / FIRST_STAGE_NAME)
        for file in (self.path / CARD_NAME, weights_path(self.path, fold)):
            with atomic_path(target / file.relative_to(self.path)) as partial:
                shutil.copyfile(file, partial)

    def add(self, fold: Fold, card: ModelCard, record: FoldRecord, weights: Mapping[str, Tensor]) -> None:
        """The weights come last, since they mark the fold as finished."""
        self.forget_scores()
        for case in record.validation:
            self.mask_path(case).unlink(missing_ok=True)
        if not self.finished_folds() or not (self.path / CARD_NAME).exists():
            card.save(self.path / CARD_NAME)
        record.save(weights_path(self.path, fold).with_name(RECORD_NAME))
        save_fold(self.path, fold, weights)
