"""`cases.json`: where a project's data set lies, and what it held when it was planned."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cells import DateOrder
from nnseg.datasets.classes import holds_classes, open_classes
from nnseg.datasets.cohorts import CohortRule, assign_cohorts, is_test
from nnseg.datasets.layouts import Dataset, mask_folders, open_dataset
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.hashing import hash_files, hash_text
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.runtime.stored import Stored, Value

TaskName = Literal["segmentation", "classification"]


class Origin(Value):
    """How to open the data set again, whether the project has moved with it or without it."""

    relative_path: str
    absolute_path: str
    reading: ReadOptions
    cohorts: CohortRule
    date_order: DateOrder | None
    ignore_label: int | None = None  # Outranks the data set's own.
    task: TaskName = "segmentation"

    def locate(self, project: Path) -> Path:
        beside = Path(os.path.normpath(project.resolve() / self.relative_path))
        if beside == Path(self.absolute_path) or beside.is_file():
            return beside
        if self.task == "classification":
            return beside if holds_classes(beside) else Path(self.absolute_path)
        return beside if mask_folders(beside) or (beside / "dataset.json").is_file() else Path(self.absolute_path)

    def open(self, path: Path) -> Dataset:
        opener = open_classes if self.task == "classification" else open_dataset
        dataset = opener(path, self.reading, date_order=self.date_order, dated=bool(self.cohorts.test_from))
        ignored = self.ignore_label or dataset.ignore_label
        labels = tuple(label for label in dataset.labels if label.covered != (ignored,))
        if regions := [label.name for label in labels if ignored in (label.value, *label.region)]:
            raise NnsegError(
                f"{path}: the ignore label {ignored} is part of {list_some(regions)}. Give it its own number."
            )
        return replace(dataset, found=assign_cohorts(dataset.found, self.cohorts), labels=labels, ignore_label=ignored)


def relative_path(dataset: Path, project: Path) -> str:
    try:
        return Path(os.path.relpath(dataset, project.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return dataset.as_posix()


@dataclass(frozen=True, slots=True)
class Hashes:
    content: str  # Of all that decides the voxels of a case's image and mask, or its picture and class.
    state: str  # Of all that planning used: the content, and what the table says.


class CaseRecord(Value):
    cohort: str
    patient_number: int
    label_voxels: dict[int, int] = {}  # noqa: RUF012 - pydantic copies it.
    state: str
    class_name: str | None = None
    group_number: int | None = None  # Also joins pictures that only look like one patient's.


class Inventory(Stored):
    CURE: ClassVar[str] = "Run `nnseg plan` again."

    origin: Origin
    declaration: str
    cases: dict[str, CaseRecord]
    left_out: dict[str, str]  # The state of each case that failed; blank if its files could not be opened.
    own_splits: str  # The hash of the splits that nnseg made. Any others are the user's.

    def changes(self, dataset: Dataset, hashes: Mapping[str, Hashes]) -> list[str]:
        """Describe how the data set differs now. A case that was left out may be removed."""
        states = {name: each.state for name, each in hashes.items()}
        planned = {name: record.state for name, record in self.cases.items()} | self.left_out
        kinds = {
            "added": [name for name in states if name not in planned],
            "removed": [name for name in self.cases if name not in states],
            "edited": [name for name, state in states.items() if state and planned.get(name, state) != state],
            "missing a file": [name for name in self.cases if states.get(name) == ""],
        }
        changes = [f"{kind}: {list_some(sorted(names), 20)}" for kind, names in kinds.items() if names]
        return changes if hash_declaration(dataset) == self.declaration else [*changes, "other channels or labels"]


def hash_declaration(dataset: Dataset) -> str:
    labels = [f"{label.value} {label.covered}" for label in dataset.labels]
    return hash_text(
        *dataset.channel_names, *labels, *([f"ignore {dataset.ignore_label}"] if dataset.ignore_label else [])
    )


def hash_cases(found: Found, on_progress: OnProgress) -> dict[str, Hashes]:
    """Return every case's hashes, which are blank for a case whose files cannot be opened."""
    hashed, unreadable = run_cases(_hash_case, found.cases, stage="Checking files", on_progress=on_progress)
    return {failure.case: Hashes("", "") for failure in (*found.failures, *unreadable)} | dict(hashed)


def _hash_case(case: Case) -> tuple[str, Hashes]:
    if is_test(case.cohort):  # Training never reads it, so only its patient and its cohort count.
        return case.name, Hashes("", hash_text(case.patient or "", case.cohort or ""))
    # Only options that were set count, so that a new option in a later release changes no hash.
    chosen = [f"{name}={value}" for name, value in asdict(case.channels[0].options).items() if value]
    numbers = getattr(case.mask, "numbers", None) or {}  # The other cases' structures can change them.
    content = hash_text(hash_files(case.files), *chosen, *map(str, numbers.items()), *filter(None, [case.class_name]))
    return case.name, Hashes(content, hash_text(content, case.patient or "", case.cohort or "", case.status or ""))
