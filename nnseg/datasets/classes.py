"""Data sets that give each picture a class: folders named for the classes, or a table with a `class` column."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.case_table import describe_rows, read_cases
from nnseg.datasets.cells import DateOrder, is_blank
from nnseg.datasets.class_folders import find_pictures
from nnseg.datasets.cohorts import is_test
from nnseg.datasets.layouts import TABLE_LAYOUT, Dataset, mask_folders, table_beside
from nnseg.datasets.table import Table, is_table, read_table
from nnseg.imaging.io import is_picture, known_ending
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.runtime.errors import Failure, NnsegError, list_some

_WHOLE_NUMBER: Final = re.compile(r"(?<=\d)[.,]00?$")  # A spreadsheet's 1.0 is the class 1, but its 1,000 is not.


def holds_classes(path: Path, options: ReadOptions = DEFAULT_READING) -> bool:
    """Whether `path` is a data set of classes. One that has masks too is for segmentation."""
    if is_table(path) and path.exists():
        table = read_table(path, needed=["case"])
        return bool(table.find("class")) and not (table.find("mask") and not all(map(is_blank, table.texts("mask"))))
    if not path.is_dir() or mask_folders(path) or (path / "dataset.json").is_file():
        return False
    try:
        cases = find_pictures(path, options).cases
    except NnsegError:
        return False
    flat = (case for case in cases if is_picture(case.channels[0].path) or not known_ending(case.channels[0].path))
    pairs = {(case.class_name, case.channels[0].patient_key) for case in flat if case.class_name}
    classes, patients = {name for name, _ in pairs}, {key for _, key in pairs if key}
    return len(classes) > 1 and not len(classes) == len(patients) == len(pairs)  # Else a DICOM folder for each patient.


def open_classes(
    path: Path,
    options: ReadOptions = DEFAULT_READING,
    *,
    needs_images: bool = True,
    date_order: DateOrder | None = None,
    dated: bool = False,
) -> Dataset:
    """List the cases, sorted by name. All have a `class_name`, but for test cases in a table. No pixel is read yet."""
    if is_table(path) and path.exists():
        table = read_table(path, needed=["case", "class"])
        if needs_images:
            found = read_cases(table, options, needs="images", date_order=date_order, dated=dated, nested=True)
        else:
            found = Found(tuple(describe_rows(table, date_order=date_order, dated=dated)))
        layout, found = TABLE_LAYOUT, Found.of([*_classed_rows(found, table), *found.failures], found.notes)
    else:
        layout, found = "a folder for each class", _without_strays(find_pictures(path, options))
        if beside := table_beside(path):
            found = _with_rows(found, describe_rows(beside, date_order=date_order, dated=dated), beside.path)
    return Dataset(path, layout, replace(found, cases=_spelled_alike(found.cases)))


def open_pictures(path: Path, options: ReadOptions = DEFAULT_READING, *, skipped: Collection[Path] = ()) -> Found:
    """Return the pictures to classify, under the names that `open_classes` gives them."""
    if is_table(path):
        return read_cases(read_table(path, needed=["case"]), options, needs="images", nested=True)
    return find_pictures(path, options, skipped=skipped)


def _classed_rows(found: Found, table: Table) -> Iterator[Case | Failure]:
    column = table.require("class")
    is_signed = "+" in table.texts(column)  # Beside a plus, a dash is a class.
    for case in found.cases:
        columns = dict(case.columns)
        text = columns.pop(column)
        if not is_blank(text) or (is_signed and text == "-"):
            yield replace(case, class_name=_WHOLE_NUMBER.sub("", text), columns=columns)
        elif is_test(case.cohort):
            yield replace(case, columns=columns)
        else:
            yield Failure(
                case.name, f"{table.path}: its class is '{text}', which is none. Fill it in, or drop the row."
            )


def _without_strays(found: Found) -> Found:
    strays = [case.channels[0].path for case in found.cases if case.class_name is None]
    notes = (f"Left out, since they lie in no class's folder: {list_some(strays, most=3)}.",) if strays else ()
    return Found(tuple(case for case in found.cases if case.class_name), found.failures, found.notes + notes)


def _with_rows(found: Found, rows: list[Case], path: Path) -> Found:
    """The table may name a case with or without its folders."""
    by_name, cases, unlisted = {row.name: row for row in rows}, [], []
    for case in found.cases:
        if row := by_name.get(case.name) or by_name.get(case.name.rpartition("/")[2]):
            told: dict[str, Any] = {"patient": row.patient or case.patient, "cohort": row.cohort or case.cohort}
            cases.append(replace(row, name=case.name, channels=case.channels, class_name=case.class_name, **told))
        else:
            cases.append(case)
            unlisted.append(case.name)
    notes = (f"{path} has no row for {list_some(unlisted, most=3)}.",) if unlisted else ()
    return Found(tuple(cases), found.failures, found.notes + notes)


def _spelled_alike(cases: Collection[Case]) -> tuple[Case, ...]:
    """Tumor and tumor are one class, under its first spelling."""
    spellings: dict[str, str] = {}

    def spelled(name: str) -> str:
        plain = " ".join(unicodedata.normalize("NFC", name).split())
        return spellings.setdefault(unicodedata.normalize("NFKC", plain).casefold(), plain)

    ordered = sorted(cases, key=lambda case: case.name)
    return tuple(replace(case, class_name=case.class_name and spelled(case.class_name)) for case in ordered)
