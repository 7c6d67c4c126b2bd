"""A case table's rows as cases."""

import datetime
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, Literal

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cells import DateOrder, is_blank
from nnseg.datasets.cohorts import cohort_name
from nnseg.datasets.numbering import agree_on_labels
from nnseg.datasets.table import Table, column_key
from nnseg.imaging.io import known_ending
from nnseg.imaging.opening import open_images, open_mask, those_drawn_on
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.sources import ImageSource
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.parallel import attempt

Needs = Literal["images", "masks", "both"]

_KNOWN: Final = ("case", "mask", "patient", "status", "cohort", "site", "date", "group")
_PATIENT_SPELLINGS: Final = ("patient", "patient_id", "patientid", "subject", "subject_id")
# What Windows, macOS or Linux would not take as one visible file's name.
_UNSAFE_NAME: Final = re.compile(r'[\\/:*?"<>|\x00-\x1f]|^\.|^(con|prn|aux|nul|com\d|lpt\d)$', re.IGNORECASE)
_FOLDERS: Final = re.compile(r"[^\W\d]{3}\w*[\\/]\w")
_MOST_NAME_BYTES: Final = 200


def channel_columns(table: Table) -> dict[str, str]:
    """Map the columns that hold images to their channels' names. Beside `image`, `image_quality` is no channel."""
    named = [column for column in table.columns if column_key(column).startswith("image_")]
    channels = {column: column[len("image") :].strip(" _-") for column in named if _holds_paths(table, column)}
    return ({column: ""} if (column := table.find("image")) else {}) | channels


def patient_column(table: Table) -> str | None:
    return next(filter(None, map(table.find, _PATIENT_SPELLINGS)), None)


def _holds_paths(table: Table, column: str) -> bool:
    if column_key(column) in ("image_id", "image_uid"):
        return False
    return any(
        known_ending(Path(text)) or _FOLDERS.search(text) or os.path.exists(resolve_path(text, table.path.parent))  # noqa: PTH110
        for text in table.texts(column)
        if not is_blank(text)
    )


def resolve_path(text: str, folder: Path) -> Path:
    """Return the file that a cell names, typed on any system."""
    typed = text.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds quotation marks.
    spellings = dict.fromkeys([typed, *(unicodedata.normalize(form, typed) for form in ("NFC", "NFD"))])
    paths = [folder / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111 - never raises.
    return next((path for path in paths if os.path.exists(path)), paths[0])  # noqa: PTH110


def read_cases(
    table: Table,
    options: ReadOptions,
    *,
    needs: Needs,
    date_order: DateOrder | None = None,
    dated: bool = False,
    nested: bool = False,
) -> Found:
    """Return the table's cases in its order. Dates that cannot be read are a note, unless the caller is `dated`.

    If `nested`, a case's name may have folders, as in `class/name`.
    """
    table.require_unique("case")
    images = channel_columns(table)
    if not images and needs != "masks":
        raise NnsegError(
            f"{table.path}: it has no column 'image', nor one such as 'image_CT' that names files. "
            f"Its columns are {list_some(table.columns, most=20)}. Give paths relative to the table, or absolute."
        )
    if needs != "images" and not table.find("status"):
        table.require("mask")
    dates, notes = _dates(table, date_order, dated)
    opener = _Opener(table, options, tuple(images), needs, nested)
    outcomes = [opener.open(index, case) for index, case in enumerate(_described(table, images, dates, needs))]
    return agree_on_labels(Found.of(outcomes, notes))


def describe_cases(found: Found, table: Table, *, date_order: DateOrder | None, dated: bool) -> Found:
    """Give cases that were found in folders what the table says about those of the same name."""
    table.require_unique("case")
    dates, notes = _dates(table, date_order, dated)
    rows = {case.name: case for case in _described(table, channel_columns(table), dates, "images")}
    cases = tuple(replace(rows.get(case.name, case), channels=case.channels, mask=case.mask) for case in found.cases)
    if others := len(rows.keys() - {case.name for case in cases} - {failure.case for failure in found.failures}):
        notes += (f"{table.path} lists {others} more case(s) than the folders hold. To use them, give the table.",)
    return Found(cases, found.failures, found.notes + notes)


def describe_rows(table: Table, *, date_order: DateOrder | None, dated: bool) -> list[Case]:
    """Return what each row says about its case, with no status read and no file opened."""
    table.require_unique("case")
    return _described(table, channel_columns(table), _dates(table, date_order, dated)[0], "images")


def listed_cases(table: Table) -> list[Case]:
    """Return what each row says about its case, status included, with no file opened."""
    table.require_unique("case")
    return _described(table, channel_columns(table), _dates(table, None, dated=False)[0], "masks")


def _dates(table: Table, order: DateOrder | None, dated: bool) -> tuple[list[datetime.date | None], tuple[str, ...]]:
    undated: list[datetime.date | None] = [None] * len(table.rows)
    try:
        return table.dates("date", order) if dated or table.find("date") else undated, ()
    except NnsegError as error:
        if dated:
            raise
        return undated, (f"The dates are not used. {error}",)


def _described(
    table: Table, images: Mapping[str, str], dates: Sequence[datetime.date | None], needs: Needs
) -> list[Case]:
    """Return what each row says about its case, with no file opened."""
    known = {name: table.find(name) for name in _KNOWN}
    known["patient"] = patient_column(table)
    further = [column for column in table.columns if column not in known.values() and column not in images]
    positives = table.yes_no("status") if known["status"] and needs != "images" else [None] * len(table.rows)
    sites: dict[str, str] = {}
    cohorts: dict[str, str] = {}
    cases = []
    for row, date, positive in zip(table.rows, dates, positives, strict=True):
        cell = {name: row[column] if column else "" for name, column in known.items()}
        cases.append(
            Case(
                name=cell["case"],
                patient=cell["patient"] or None,
                status=None if positive is None else "positive" if positive else "negative",
                cohort=cohorts.setdefault(cell["cohort"].casefold(), cohort_name(cell["cohort"])) or None,
                site=sites.setdefault(cell["site"].casefold(), cell["site"]) or None,
                date=date,
                group=cell["group"] or None,
                columns={column: row[column] for column in further},
            )
        )
    return cases


@dataclass(frozen=True, slots=True)
class _Opener:
    table: Table
    options: ReadOptions
    image_columns: tuple[str, ...]
    needs: Needs
    nested: bool

    def open(self, index: int, case: Case) -> Case | Failure:
        return attempt(case.name or f"line {self.table.lines[index]}", lambda: self._opened(index, case))

    def _opened(self, index: int, case: Case) -> Case:
        parts = case.name.split("/") if self.nested else [case.name]
        if any(not part or _UNSAFE_NAME.search(part) or len(part.encode()) > _MOST_NAME_BYTES for part in parts):
            raise NnsegError(
                f"{self.table.place(index)}: the case's name is blank, or cannot name a file. "
                'Give it a short name, with no dot in front and none of \\ / : * ? " < > |.'
            )
        try:
            channels = tuple(self._image(index, column) for column in self.image_columns)
        except NnsegError:
            if self.needs != "masks":
                raise
            channels = ()  # A mask can be scored without its scan.
        column = self.table.find("mask")
        if self.needs == "images" or column is None or is_blank(self.table.rows[index][column]):
            return replace(case, channels=channels)
        mask = open_mask(self._path(index, column), self.options, channels[0] if channels else None)
        return replace(case, channels=channels, mask=mask)

    def _image(self, index: int, column: str) -> ImageSource:
        path = self._path(index, column)
        sources = open_images(path, self.options)
        if len(sources) > 1 and (mask := self.table.find("mask")) and not is_blank(self.table.rows[index][mask]):
            sources = those_drawn_on(open_mask(self._path(index, mask), self.options), sources)
        if len(sources) > 1:
            raise NnsegError(
                f"{self.table.place(index)}: {path} holds {list_some(sources)}, and a row takes one volume. "
                "Name the folder of one series, choose with --series, or split them with `nnseg convert`."
            )
        return sources[0]

    def _path(self, index: int, column: str) -> Path:
        text = self.table.rows[index][column]
        place = f"{self.table.place(index)}, column '{column}'"
        if not text:
            raise NnsegError(f"{place}: the cell is blank. Give the file's path, or remove the row.")
        path = resolve_path(text, self.table.path.parent)
        if not path.exists():
            raise NnsegError(f"{place}: {path} does not exist. Give a path relative to the table, or an absolute one.")
        return path
