"""`splits.json`, which nnseg or the user may have written."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import TRAIN, VALIDATION, is_test
from nnseg.datasets.folds import Split
from nnseg.plans.inventory import Inventory
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import write_json
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.stored import describe_invalid, read_json

_CURE = "Correct it, or delete it and run `nnseg plan` again for new folds."


@dataclass(frozen=True, slots=True)
class Folds:
    """`how` says where the splits come from, and `caveats` what they cannot measure."""

    splits: tuple[Split, ...]
    how: str
    caveats: tuple[str, ...] = ()


def cohort_split(cases: Sequence[Case]) -> Split | None:
    """Return the one split that a validation cohort gives, if there is one."""
    train, val = (tuple(case.name for case in cases if case.cohort == name) for name in (TRAIN, VALIDATION))
    return Split(train, val) if val else None


def write_splits(path: Path, splits: Sequence[Split]) -> None:
    write_json(path, [asdict(split) for split in splits])


def read_splits(path: Path) -> tuple[Split, ...]:
    try:
        return TypeAdapter(tuple[Split, ...]).validate_python(read_json(path, cure=_CURE))
    except ValidationError as error:
        form = '[{"train": ["a", "b"], "val": ["c"]}, ...]'
        raise NnsegError(f"{path}: it must have the form {form} ({describe_invalid(error)}). {_CURE}") from None


def hash_splits(splits: Sequence[Split]) -> str:
    return hash_text(json.dumps([asdict(split) for split in splits]))


def checked_splits(splits: Sequence[Split], inventory: Inventory, path: Path) -> tuple[Split, ...]:
    """Return the splits without the cases that were left out, or refuse them with all their faults."""
    usable = tuple(
        Split(*(tuple(name for name in side if name not in inventory.left_out) for side in (split.train, split.val)))
        for split in splits
    )
    faults = [f"fold {fold} {fault}" for fold, split in enumerate(usable) for fault in _faults(split, inventory)]
    if faults:
        raise NnsegError(f"{path}: {'; '.join(faults)}. {_CURE}")
    return usable


def _faults(split: Split, inventory: Inventory) -> list[str]:
    known = inventory.cases
    names = split.train + split.val
    train, val = ([name for name in side if name in known] for side in (split.train, split.val))
    trained = {known[name].patient_number: name for name in train}
    both = set(train) & set(val)
    listed = {
        "names cases that the data set lacks": [name for name in names if name not in known],
        "uses test cases": [name for name in train + val if is_test(known[name].cohort)],
        "has cases on both sides": sorted(both),
        "leaks, with one patient on both sides": [
            f"{name} and {trained[known[name].patient_number]}"
            for name in val
            if name not in both and known[name].patient_number in trained
        ],
    }
    faults = [f"{fault}: {list_some(cases)}" for fault, cases in listed.items() if cases]
    if len(set(split.train)) < len(split.train) or len(set(split.val)) < len(split.val):
        faults.append("lists a case twice")
    if not any(known[name].label_voxels or known[name].class_name for name in train):
        faults.append("trains on no case that has a label")
    return faults if split.val else [*faults, "validates on no case"]
