"""Finding the cases that come from one patient."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Generic, TypeVar

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import TRAIN, VALIDATION
from nnseg.runtime.errors import NnsegError, list_some

BY_COLUMN: Final = "the table's patient column"
BY_TAGS: Final = "DICOM patient tags"
BY_VOXELS: Final = "equal voxels"

Key = TypeVar("Key", bound=Hashable)


class Groups(Generic[Key]):
    """Disjoint sets, which start with one key each."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._members = {key: [key] for key in keys}

    def join(self, one: Key, other: Key, *, most: float = math.inf) -> None:
        """Make one set of the two, unless it would have more than `most` members."""
        smaller, larger = sorted((self._members[one], self._members[other]), key=len)
        if smaller is not larger and len(smaller) + len(larger) <= most:
            larger.extend(smaller)
            self._members.update(dict.fromkeys(smaller, larger))

    def numbers(self) -> dict[Key, int]:
        """Number the sets from 1, in the keys' order."""
        numbers: dict[int, int] = {}
        return {key: numbers.setdefault(id(group), len(numbers) + 1) for key, group in self._members.items()}


@dataclass(frozen=True, slots=True)
class Patients:
    """`numbers` is equal for cases of one patient, and says nothing else about them."""

    numbers: Mapping[str, int]
    links: Mapping[str, tuple[tuple[str, ...], ...]]  # For each kind of evidence, the sets of cases that it joins.
    identified: int  # Cases that have a patient in the table or in their tags.
    overruled: tuple[str, ...]  # Cases whose tags the table shows to be a placeholder.


def group_patients(cases: Sequence[Case], voxel_hashes: Mapping[str, str]) -> Patients:
    """Join cases on any evidence, and through chains of it."""
    sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
    identified = 0
    placeholders = _placeholder_tags(cases)
    for case in cases:
        tags = {(BY_TAGS, key) for key in _tags(case) if not (case.patient and key in placeholders)}
        identities = sorted(tags | ({(BY_COLUMN, case.patient.casefold())} if case.patient else set()))
        identified += bool(identities)
        for key in [*identities, (BY_VOXELS, voxel_hashes[case.name])]:
            sharing[key].append(case.name)
    groups = Groups(case.name for case in cases)
    links = defaultdict(list)
    for (evidence, _), names in sharing.items():
        if len(names) > 1:
            links[evidence].append(tuple(names))
        for name in names[1:]:
            groups.join(names[0], name)
    return Patients(
        groups.numbers(),
        {evidence: tuple(sets) for evidence, sets in links.items()},
        identified,
        tuple(case.name for case in cases if case.patient and _tags(case) & placeholders),
    )


def is_identified(case: Case) -> bool:
    return bool(case.patient or _tags(case))


def _tags(case: Case) -> set[str]:
    return {source.patient_key for source in case.channels if source.patient_key}


def _placeholder_tags(cases: Sequence[Case]) -> set[str]:
    """Some anonymisers give everyone one ID. Two patients with one ID are more likely a slip in the table."""
    pairs = {(key, case.patient.casefold()) for case in cases if case.patient for key in _tags(case)}
    return {key for key, patient_count in Counter(key for key, _ in pairs).items() if patient_count > 2}


def require_no_leak(cases: Sequence[Case], patients: Patients) -> None:
    """A patient may be in several test cohorts, as with thick and thin slices, but then in no other."""
    cohorts: dict[int, dict[str | None, str]] = defaultdict(dict)
    for case in cases:
        cohorts[patients.numbers[case.name]].setdefault(case.cohort, case.name)
    leaks = [
        " and ".join(f"{name} ({cohort})" for cohort, name in names.items())
        for names in cohorts.values()
        if len(names) > 1 and (TRAIN in names or VALIDATION in names)
    ]
    if leaks:
        raise NnsegError(
            f"One patient's scans lie in different cohorts, which would leak into the scores: {list_some(leaks, 20)}. "
            f"Patients are known by {' and '.join(patients.links)}. "
            "Put each patient in one cohort with the table's cohort column, or remove the extra scans."
        )
