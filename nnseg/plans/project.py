"""A folder that `plan` wrote, as training sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import is_test
from nnseg.datasets.colouring import with_palette
from nnseg.datasets.folds import Split
from nnseg.plans.fingerprint import Fingerprint
from nnseg.plans.inventory import Inventory, hash_cases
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
    content_hash: str  # Changes with the image, the mask or the way they are read.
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
        if not (folder / PLAN_FILE).is_file():
            raise NnsegError(f"{folder}: it has no {PLAN_FILE}. Make it with `nnseg plan DATASET -o PROJECT`.")
        inventory = Inventory.load(folder / INVENTORY_FILE)
        splits = checked_splits(read_splits(folder / SPLITS_FILE), inventory, folder / SPLITS_FILE)
        return cls(
            folder, Plan.load(folder / PLAN_FILE), Fingerprint.load(folder / FINGERPRINT_FILE), splits, inventory
        )

    def read_cases(self, on_progress: OnProgress = ignore_progress) -> tuple[PlannedCase, ...]:
        """Return the training and validation cases by name, or raise DatasetChangedError."""
        path = self.inventory.origin.locate(self.folder)
        again = "Run `nnseg plan` again."
        if not path.exists():
            raise DatasetChangedError(f"{path}: the data set that was planned is no longer here. {again}")
        dataset = self.inventory.origin.open(path)
        hashes = hash_cases(dataset.found, on_progress)
        if changes := self.inventory.changes(dataset, hashes):
            raise DatasetChangedError(f"{path}: it has changed since it was planned ({'; '.join(changes)}). {again}")
        pictures = self.plan.data.pictures
        found = with_palette(dataset.found, lambda: pictures.palette) if pictures else dataset.found
        return tuple(
            PlannedCase(case, hashes[case.name].content, record.label_voxels, record.patient_number)
            for case in found.cases
            if (record := self.inventory.cases.get(case.name)) and not is_test(case.cohort)
        )
