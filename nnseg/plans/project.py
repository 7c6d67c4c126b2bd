"""A folder that `plan` wrote, as training sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import is_test
from nnseg.datasets.colouring import with_palette
from nnseg.datasets.folds import Split
from nnseg.imaging.palette import Palette
from nnseg.plans.fingerprint import Fingerprint
from nnseg.plans.inventory import Inventory, TaskName, hash_cases
from nnseg.plans.plan import Plan
from nnseg.plans.splits import checked_splits, read_splits
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.progress import OnProgress, ignore_progress

PLAN_FILE: Final = "plan.json"
FINGERPRINT_FILE: Final = "fingerprint.json"
SPLITS_FILE: Final = "splits.json"
INVENTORY_FILE: Final = "cases.json"
REPORT_FILE: Final = "report.html"


class DatasetChangedError(NnsegError):
    """The data set is no longer the one that was planned."""


@dataclass(frozen=True, slots=True)
class PlannedCase:
    case: Case
    content_hash: str  # Changes with the image, the mask, the class or the way they are read.
    label_voxels: Mapping[int, int]  # On the scan's own grid.
    patient_number: int  # Equal for one patient's cases, however that is known.

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def is_positive(self) -> bool:
        return bool(self.label_voxels)


@dataclass(frozen=True, slots=True)
class Project:
    """`splits` is empty where too few patients have a label to validate on any."""

    folder: Path
    plan: Plan
    fingerprint: Fingerprint
    splits: tuple[Split, ...]
    inventory: Inventory

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        splits, inventory = open_folds(folder)
        return cls(
            folder, Plan.load(folder / PLAN_FILE), Fingerprint.load(folder / FINGERPRINT_FILE), splits, inventory
        )

    def read_cases(self, on_progress: OnProgress = ignore_progress) -> tuple[PlannedCase, ...]:
        """Return the training and validation cases by name, or raise DatasetChangedError."""
        pictures = self.plan.data.pictures
        return read_planned_cases(self.folder, self.inventory, on_progress, pictures.palette if pictures else None)


def project_task(folder: Path) -> TaskName:
    return _open_inventory(folder).origin.task


def open_folds(folder: Path) -> tuple[tuple[Split, ...], Inventory]:
    inventory = _open_inventory(folder)
    return checked_splits(read_splits(folder / SPLITS_FILE), inventory, folder / SPLITS_FILE), inventory


def read_planned_cases(
    folder: Path, inventory: Inventory, on_progress: OnProgress, palette: Palette | None = None
) -> tuple[PlannedCase, ...]:
    path = inventory.origin.locate(folder)
    again = "Run `nnseg plan` again."
    if not path.exists():
        raise DatasetChangedError(f"{path}: the data set that was planned is no longer here. {again}")
    dataset = inventory.origin.open(path)
    hashes = hash_cases(dataset.found, on_progress)
    if changes := inventory.changes(dataset, hashes):
        raise DatasetChangedError(f"{path}: it has changed since it was planned ({'; '.join(changes)}). {again}")
    found = dataset.found if palette is None else with_palette(dataset.found, lambda: palette)
    return tuple(
        PlannedCase(case, hashes[case.name].content, record.label_voxels, record.group_number or record.patient_number)
        for case in found.cases
        if (record := inventory.cases.get(case.name)) and not is_test(case.cohort)
    )


def _open_inventory(folder: Path) -> Inventory:
    if not (folder / PLAN_FILE).is_file():
        raise NnsegError(f"{folder}: it has no {PLAN_FILE}. Make it with `nnseg plan DATASET -o PROJECT`.")
    return Inventory.load(folder / INVENTORY_FILE)
