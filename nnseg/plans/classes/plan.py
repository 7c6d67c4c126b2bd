"""What a classification project stores: its fingerprint and its plan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from nnseg.datasets.folds import Split
from nnseg.datasets.squares import Look
from nnseg.plans.inventory import Inventory
from nnseg.plans.project import FINGERPRINT_FILE, PLAN_FILE, PlannedCase, open_folds, read_planned_cases
from nnseg.runtime.limits import MAX_LABELS
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.stored import Stored


def _each_once(values: tuple) -> tuple:
    if len(set(values)) < len(values):
        raise ValueError("it lists one twice")
    return values


Method = Literal["fine-tune", "frozen"]
Classes = Annotated[tuple[str, ...], Field(min_length=2, max_length=MAX_LABELS), AfterValidator(_each_once)]
MirrorAxes = Annotated[tuple[Literal[0, 1], ...], AfterValidator(_each_once)]  # 0 is up-down, 1 left-right.


class ClassFingerprint(Stored):
    """Counts of the training and validation pictures. Sizes are (width, height)."""

    CURE: ClassVar[str] = "Run `nnseg plan` again."

    pictures_by_class: dict[str, int]
    groups_by_class: dict[str, int]
    smallest_px: tuple[int, int]
    median_px: tuple[int, int]
    largest_px: tuple[int, int]
    in_colour: int
    deeper_than_8_bits: int


class ClassPlan(Stored):
    CURE: ClassVar[str] = "Run `nnseg plan` again."

    task: Literal["classification"] = "classification"
    classes: Classes
    look: Look
    network: str
    method: Method
    mirror_axes: MirrorAxes
    balances: bool  # Rare classes are drawn more often than their share.


@dataclass(frozen=True, slots=True)
class ClassProject:
    """`splits` is empty where the pictures are too few to validate on any."""

    folder: Path
    plan: ClassPlan
    fingerprint: ClassFingerprint
    splits: tuple[Split, ...]
    inventory: Inventory

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        splits, inventory = open_folds(folder)
        plan, fingerprint = ClassPlan.load(folder / PLAN_FILE), ClassFingerprint.load(folder / FINGERPRINT_FILE)
        return cls(folder, plan, fingerprint, splits, inventory)

    def read_cases(self, on_progress: OnProgress = ignore_progress) -> tuple[PlannedCase, ...]:
        """Return the training and validation cases by name, or raise DatasetChangedError."""
        return read_planned_cases(self.folder, self.inventory, on_progress)
