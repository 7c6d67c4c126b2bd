"""The references of an evaluation, gathered from masks, a table that describes their cases, and their images."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnseg.datasets.case import Case, Found
from nnseg.datasets.case_table import listed_cases
from nnseg.datasets.cohorts import cohort_name
from nnseg.datasets.inputs import open_references, open_scans
from nnseg.datasets.labels import Label
from nnseg.datasets.layouts import mask_folders, open_dataset
from nnseg.datasets.table import is_table, read_table
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import Failure, NnsegError, list_some


@dataclass(frozen=True, slots=True)
class References:
    """`labels` are those that a `dataset.json` declares. If `is_listed`, a table says which cases there are."""

    found: Found
    labels: tuple[Label, ...] = ()
    ignore_label: int | None = None
    is_listed: bool = False


def gather_references(
    path: Path,
    options: ReadOptions,
    *,
    table: Path | None = None,
    images: Path | None = None,
    skipped: Collection[Path] = (),
) -> References:
    if path.name == "dataset.json" or (not is_table(path) and mask_folders(path)):
        dataset = open_dataset(path, options)
        references = References(dataset.found, dataset.labels, dataset.ignore_label)
    else:
        references = References(open_references(path, options, skipped=skipped), is_listed=is_table(path))
    if table is not None:
        references = replace(references, found=_described(references.found, table, path))
    if images is not None:
        references = replace(
            references, found=_with_images(references.found, open_scans(images, options, skipped=skipped), images)
        )
    return references


def names_in_cohorts(cohorts: Sequence[str], table: Path | None) -> set[str]:
    """Return the cases of `cohorts`. The table decides, so that a case whose files fail is still in its cohort."""
    cases = listed_cases(read_table(table, needed=["case", "cohort"])) if table else []
    known = {case.cohort.casefold(): case.cohort for case in cases if case.cohort}
    wanted = {cohort_name(cohort).casefold(): cohort for cohort in cohorts}
    if unknown := [cohort for key, cohort in wanted.items() if key not in known]:
        cure = (
            f"{table} has {list_some(known.values())}." if known else "Give a table with a cohort column, with --cases."
        )
        raise NnsegError(f"No case is in the cohort {list_some(unknown)}. {cure}")
    return {case.name for case in cases if case.cohort and case.cohort.casefold() in wanted}


def restricted(found: Found, names: Collection[str]) -> Found:
    outcomes = [case for case in found.cases if case.name in names]
    return Found.of([*outcomes, *(failure for failure in found.failures if failure.case in names)], found.notes)


def _described(found: Found, path: Path, masks: Path) -> Found:
    rows = {case.name: case for case in listed_cases(read_table(path, needed=["case"]))}
    by_name = {case.name: case for case in found.cases}
    if rows.keys().isdisjoint(by_name):
        raise NnsegError(
            f"{path}: none of its cases ({list_some(rows, 3)}) is among the references ({list_some(by_name, 3)}). "
            "Name each case as its mask is named, without the ending."
        )
    outcomes: list[Case | Failure] = [_merged(case, rows) for case in found.cases]
    failed = {failure.case for failure in found.failures}
    for name, row in rows.items():
        if name not in by_name and name not in failed:
            cause = f"{masks} has no mask called {name}. Add it, or give the case the status 'negative' in {path}."
            outcomes.append(row if row.status == "negative" else Failure(name, cause))
    unlisted = [name for name in by_name if name not in rows]
    notes = [f"{path.name} does not list {list_some(unlisted)}, so nothing is known about them."] if unlisted else []
    return Found.of([*outcomes, *found.failures], [*found.notes, *notes])


def _merged(case: Case, rows: Mapping[str, Case]) -> Case:
    row = rows.get(case.name, case)
    known = {
        name: value
        for name in ("patient", "status", "cohort", "site", "date", "group")
        if (value := getattr(row, name))
    }
    return replace(case, columns={**case.columns, **row.columns}, **known)


def _with_images(found: Found, scans: Found, path: Path) -> Found:
    channels = {case.name: case.channels for case in scans.cases}
    if not any(case.name in channels for case in found.cases):
        raise NnsegError(
            f"{path}: none of its images ({list_some(channels, 3)}) has the name of a reference "
            f"({list_some((case.name for case in found.cases), 3)}). Give each image the name of its mask."
        )
    cases = tuple(replace(case, channels=channels.get(case.name, case.channels)) for case in found.cases)
    lacking = [case.name for case in cases if not case.channels]
    notes = (f"There is no usable image for {list_some(lacking)}.",) if lacking else ()
    return Found(cases, found.failures, found.notes + notes)
