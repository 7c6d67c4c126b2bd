"""A study's cases: their cohorts, what their references hold, and the readers' calls on them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnseg.datasets.case import Case, Found
from nnseg.datasets.case_table import read_cases
from nnseg.datasets.cohorts import TRAIN, VALIDATION, assign_cohorts, is_test
from nnseg.datasets.grouping import group_patients, require_no_leak
from nnseg.datasets.layouts import mask_folders, open_dataset
from nnseg.datasets.pairing import Pair, Pairing, pair_masks
from nnseg.datasets.references import References, gather_references, restricted
from nnseg.datasets.table import column_key, is_table, read_table
from nnseg.postprocessing.slices import slice_axis
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.studies.design import Design

ReaderCalls = Mapping[str, Mapping[str, bool | None]]  # By reader, then by case.


@dataclass(frozen=True, slots=True)
class Enrolled:
    """`volume_mm3` is that of the reference. What is not known is NaN."""

    case: Case
    is_positive: bool
    volume_mm3: float
    slice_mm: float


@dataclass(frozen=True, slots=True)
class Enrolment:
    references: References
    readers: ReaderCalls

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.references.found.cases

    @property
    def failures(self) -> tuple[Failure, ...]:
        return self.references.found.failures

    @property
    def validation(self) -> list[str]:
        return [case.name for case in self.cases if case.cohort == VALIDATION]

    @property
    def test(self) -> list[str]:
        return [case.name for case in self.cases if is_test(case.cohort)]

    @property
    def cohorts(self) -> list[str]:
        return cohorts_in_order(self.cases)

    def without(self, failures: Sequence[Failure]) -> "Enrolment":
        failed = {failure.case: failure for failure in (*failures, *self.failures)}
        return self._with([case for case in self.cases if case.name not in failed], tuple(failed.values()))

    def validating_on(self, names: Collection[str]) -> "Enrolment":
        """Make these the validation cohort. The other cases that are no test cases become training cases."""
        cases = [
            case if is_test(case.cohort) else replace(case, cohort=VALIDATION if case.name in names else TRAIN)
            for case in self.cases
        ]
        return self._with(cases, self.failures)

    def pair(self, masks: Found, names: Collection[str]) -> Pairing:
        """Pair `masks` with the references of these cases. A missing mask fails when its pair is read."""
        chosen = Found(restricted(self.references.found, set(names)).cases)
        return pair_masks(masks, chosen, ignore_label=self.references.ignore_label)

    def _with(self, cases: Sequence[Case], failures: tuple[Failure, ...]) -> "Enrolment":
        found = Found(tuple(cases), failures, self.references.found.notes)
        return replace(self, references=replace(self.references, found=found))


def cohorts_in_order(cases: Iterable[Case]) -> list[str]:
    """Return the cohorts in the order of their use, with an external one last."""
    first = {TRAIN: 0, VALIDATION: 1}
    cohorts = {case.cohort or TRAIN for case in cases}
    return sorted(cohorts, key=lambda name: (first.get(name, 2), name.casefold().startswith("external"), name))


def enrol(design: Design) -> Enrolment:
    """List the cases and give each its cohort. No voxel is read."""
    references = _open(design)
    found = assign_cohorts(references.found, design.data.cohort_rule)
    if not found.cases:
        causes = list_some((failure.message for failure in found.failures), most=3)
        raise NnsegError(f"{design.data.dataset}: none of its cases can be used. {causes}")
    require_no_leak(found.cases, group_patients(found.cases, {case.name: case.name for case in found.cases}))
    columns = {column_key(column): column for case in found.cases for column in case.columns}
    if unknown := [name for name in design.data.describe or () if column_key(name) not in columns]:
        raise NnsegError(
            f"{design.data.dataset}: data.describe names {list_some(unknown)}, but the table's further columns are "
            f"{list_some(columns.values(), most=20) or 'none'}. Correct the names."
        )
    return Enrolment(replace(references, found=found), _read_calls(design, {case.name for case in found.cases}))


def survey(enrolment: Enrolment, on_progress: OnProgress) -> tuple[dict[str, Enrolled], list[Failure]]:
    """Read each reference, by case name."""
    pairs = [Pair(case, None, ignore_label=enrolment.references.ignore_label) for case in enrolment.cases]
    enrolled, failures = run_cases(_surveyed, pairs, stage="Reading the references", on_progress=on_progress)
    return {each.case.name: each for each in enrolled}, failures


def _open(design: Design) -> References:
    path, data = design.data.dataset, design.data
    dated = data.test_from is not None
    if is_table(path) and design.training is None:  # Finished masks need no scans.
        table = read_table(path, needed=["case"])
        return References(read_cases(table, design.reading, needs="masks", date_order=data.date_order, dated=dated))
    if design.training is None and not mask_folders(path) and path.name != "dataset.json":
        return gather_references(path, design.reading)
    dataset = open_dataset(path, design.reading, date_order=data.date_order, dated=dated)
    return References(dataset.found, dataset.labels, dataset.ignore_label)


def _read_calls(design: Design, cases: Collection[str]) -> ReaderCalls:
    if design.readers is None:
        return {}
    path = design.readers.table or design.data.dataset
    if not is_table(path):
        raise NnsegError(f"{path}: it is no table, so it holds no readers' calls. Name their table in readers.table.")
    table = read_table(path, needed=["case", *design.readers.columns])
    table.require_unique("case")
    names = table.texts("case")
    if not any(name in cases for name in names):
        raise NnsegError(
            f"{path}: none of its cases ({list_some(names, 3)}) is in the study ({list_some(sorted(cases), 3)}). "
            "Name the cases alike in both."
        )
    return {
        table.require(reader): dict(zip(names, table.yes_no(reader), strict=True)) for reader in design.readers.columns
    }


def _surveyed(pair: Pair) -> Enrolled:
    case, mask = pair.case, pair.read_reference()
    if mask is None and case.status is None:
        raise NnsegError(f"{case.name}: it has neither a mask nor a status. Give its mask, or the status 'negative'.")
    grid = mask.grid if mask else case.channels[0].read_image().grid if case.channels else None
    slice_mm = grid.spacing_mm[slice_axis(grid)] if grid else math.nan
    if mask is None:
        return Enrolled(case, case.status == "positive", math.nan, slice_mm)
    voxels = int(np.count_nonzero(mask.labels))
    return Enrolled(case, voxels > 0, voxels * mask.grid.voxel_volume_mm3 if voxels else math.nan, slice_mm)
