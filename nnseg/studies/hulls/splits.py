"""Drawing the test subjects, the validation subjects and the training splits A to D, within each group."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import VALIDATION, is_test
from nnseg.datasets.subjects import subject_of
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.hashing import hash_text

# The share of each group's subjects, and of each subject's pictures.
SHARES: Final = {"A": (0.5, 1.0), "B": (1.0, 0.5), "C": (0.5, 0.5), "D": (1.0, 0.25)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Draw:
    test: Sequence[Case]
    validation: Sequence[Case]
    pool: Sequence[Case]  # What the splits are drawn from.
    splits: Mapping[str, Sequence[Case]]


def draw_splits(
    cases: Sequence[Case], names: Iterable[str], *, test_share: float, validation_share: float, seed: int
) -> Draw:
    """The table's own test and validation cohorts come first. The draw does not depend on the order of the rows.

    One order of subjects and one of pictures serve all splits, so C is what A and B share, and D lies within B.
    """
    _require_one_group_each(cases)
    test = [case for case in cases if is_test(case.cohort)]
    validation = [case for case in cases if case.cohort == VALIDATION]
    pool = [case for case in cases if not is_test(case.cohort) and case.cohort != VALIDATION]
    if not test:
        test, pool = _hold_out(pool, test_share, "test", seed)
    if not validation_share:
        validation = []
    elif not validation:
        validation, pool = _hold_out(pool, validation_share, VALIDATION, seed)
    if not pool:
        raise NnsegError("No case is left to train on. Give some cases the cohort 'train'.")
    splits = {name: _subset(pool, *SHARES[name], seed) for name in names}
    return Draw(test=test, validation=validation, pool=pool, splits=splits)


def _hold_out(cases: Sequence[Case], share: float, cohort: str, seed: int) -> tuple[list[Case], list[Case]]:
    """Each group gives at least one subject and keeps at least one."""
    held = _drawn(cases, _group, subject_of, lambda n: min(max(1, round(share * n)), n - 1), f"{cohort} {seed}")
    if not held:
        raise NnsegError(
            f"No group has a subject to spare for the {cohort} set. Add subjects, give some cases the cohort "
            f"'{cohort}', or remove the column 'group'."
        )
    names = {case.name for case in held}
    return held, [case for case in cases if case.name not in names]


def _subset(pool: Sequence[Case], subject_share: float, picture_share: float, seed: int) -> list[Case]:
    def lot(case: Case) -> str:  # Half of one picture is that picture, so those with no patient are drawn together.
        return subject_of(case) if case.patient else f"group {_group(case)}"

    chosen = _drawn(pool, _group, subject_of, lambda n: math.ceil(subject_share * n), f"subjects {seed}")
    return _drawn(chosen, lot, lambda case: case.name, lambda n: math.ceil(picture_share * n), f"pictures {seed}")


def _drawn(
    cases: Sequence[Case],
    within: Callable[[Case], str],
    unit: Callable[[Case], str],
    count: Callable[[int], int],
    salt: str,
) -> list[Case]:
    """Return the cases of `count(n)` of the n units `within` each lot."""
    lots = defaultdict(set)
    for case in cases:
        lots[within(case)].add(unit(case))
    ordered = (sorted(units, key=lambda name: hash_text(salt, name)) for units in lots.values())
    taken = {name for units in ordered for name in units[: count(len(units))]}
    return [case for case in cases if unit(case) in taken]


def _group(case: Case) -> str:
    return (case.group or "").casefold()


def _require_one_group_each(cases: Sequence[Case]) -> None:
    groups: dict[str, str] = {}
    if mixed := {case.patient for case in cases if groups.setdefault(subject_of(case), _group(case)) != _group(case)}:
        raise NnsegError(
            f"Patient {list_some(sorted(map(str, mixed)))} is in more than one group. Give each patient one group, "
            "and subjects of different groups different names."
        )
