"""The one reader of users' tables. Every cell stays text until a caller asks what its column means."""

import datetime
import re
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Final, TypeVar

from nnseg.datasets.cells import CellError, DateOrder, parse_dates, parse_numbers, parse_yes_no
from nnseg.datasets.sheets import WORKBOOK_ENDINGS, Sheet, read_sheets, require_size_within_limit
from nnseg.runtime.errors import NnsegError, list_some

_TABLE_ENDINGS: Final = (".csv", ".tsv", ".txt", ".xls", ".ods", *WORKBOOK_ENDINGS)
_HEADER_WITHIN_ROWS: Final = 100

Parsed = TypeVar("Parsed")


def column_key(name: str) -> str:
    """Return what two spellings of one column's name share.

    >>> column_key(" Image T2") == column_key("image_t2")
    True
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Table:
    """`columns` and the keys of `rows` are spelled as in the file. Methods take any letter case."""

    path: Path
    columns: tuple[str, ...]
    rows: tuple[Mapping[str, str], ...]
    lines: tuple[int, ...]  # Where each row stands in the file, counted from 1.
    usual_point: str | None = "."

    def find(self, name: str) -> str | None:
        """Return the column's name as the file spells it, or None."""
        return self._by_key.get(column_key(name))

    def require(self, name: str) -> str:
        column = self.find(name)
        if column is None:
            raise NnsegError(
                f"{self.path}: it has no column '{name}'. Its columns are {list_some(self.columns, most=20)}. "
                "Add that column, or correct its name."
            )
        return column

    def texts(self, name: str) -> list[str]:
        column = self.require(name)
        return [row[column] for row in self.rows]

    def yes_no(self, name: str) -> list[bool | None]:
        """A blank is None. Any other code raises NnsegError, naming its place."""
        return self._parsed(name, parse_yes_no)

    def numbers(self, name: str) -> list[float | None]:
        return self._parsed(name, lambda texts: parse_numbers(texts, usual_point=self.usual_point))

    def dates(self, name: str, order: DateOrder | None = None) -> list[datetime.date | None]:
        return self._parsed(name, lambda texts: parse_dates(texts, order))

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.lines[index]}"

    def require_unique(self, name: str) -> None:
        """Refuse values that repeat, in any letter case: they would share a file on Windows and macOS."""
        if len(set(map(str.casefold, self.texts(name)))) == len(self.rows):
            return
        lines: dict[str, list[int]] = {}
        spelling: dict[str, str] = {}
        for text, line in zip(self.texts(name), self.lines, strict=True):
            lines.setdefault(text.casefold(), []).append(line)
            spelling.setdefault(text.casefold(), text)
        repeats = [f"'{spelling[key]}' (lines {list_some(at)})" for key, at in lines.items() if key and len(at) > 1]
        if repeats:
            raise NnsegError(
                f"{self.path}: column '{self.require(name)}' lists {list_some(repeats)} more than once. "
                "Keep one row for each, or give them different names."
            )

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {column_key(column): column for column in self.columns}

    def _parsed(self, name: str, parse: Callable[[Sequence[str]], Parsed]) -> Parsed:
        texts = self.texts(name)
        try:
            return parse(texts)
        except CellError as error:
            place = f"{self.place(error.index)}, column '{self.require(name)}'"
            raise NnsegError(f"{place}: '{texts[error.index][:100]}' {error}") from None


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLE_ENDINGS and not path.is_dir()


def read_table(path: str | Path, *, needed: Sequence[str] = ()) -> Table:
    """Read a CSV or XLSX file. The `needed` columns tell the header from any title above it, and must be there."""
    path = Path(path)
    wanted = {column_key(name) for name in needed}
    headers = [header for sheet in read_sheets(path) if (header := _header(sheet, wanted))]
    if not headers:
        raise NnsegError(f"{path}: the table is empty. Give it a header and one row for each case.")
    fitting = [header.sheet.name for header in headers if header.fit[0] == len(wanted)]
    if path.suffix.lower() in WORKBOOK_ENDINGS and wanted and len(fitting) > 1:
        raise NnsegError(
            f"{path}: the sheets {list_some(fitting)} all hold such a table. Join them, or hide all but one."
        )
    table = _below(max(headers, key=lambda header: header.fit), path)
    for name in needed:
        table.require(name)
    if not table.rows:
        raise NnsegError(f"{path}: it has a header but no rows. Add one row for each case.")
    return table


@dataclass(frozen=True, slots=True)
class _Header:
    sheet: Sheet
    line: int
    cells: list[str]
    fit: tuple[int, int]  # How many of the needed columns it holds, and how many cells up to a usual row's.


def _header(sheet: Sheet, wanted: set[str]) -> _Header | None:
    """Return the first row that holds the needed columns and is as wide as the rows are: a title is narrower."""
    top: dict[int, list[str]] = {}
    with suppress(NnsegError):  # The fault may lie in the wrong separator. If not, it comes again.
        top.update(islice(sheet.read_rows(), _HEADER_WITHIN_ROWS))
    if not top:
        return None
    widths = {line: sum(map(bool, cells)) for line, cells in top.items()}
    usual = statistics.median_high(widths.values())
    fits = {line: (len(wanted & set(map(column_key, top[line]))), min(widths[line], usual)) for line in top}
    # A header may leave one cell blank, over the row numbers that pandas and R write.
    line = max(fits, key=lambda line: (fits[line][0], min(widths[line] + (not top[line][0]), usual)))
    return _Header(sheet, line, top[line], fits[line])


def _below(header: _Header, path: Path) -> Table:
    sheet = header.sheet
    names = [" ".join(name.split()) for name in header.cells]
    require_size_within_limit(sheet.row_count, len(names), path)
    if repeated := [key for key, count in Counter(map(column_key, filter(None, names))).items() if count > 1]:
        raise NnsegError(f"{path}, line {header.line}: two columns are called '{repeated[0]}'. Rename one.")
    rows = {}
    for line, cells in sheet.read_rows():
        if line <= header.line or cells == header.cells:  # Pasted tables repeat their header.
            continue
        if len(cells) > len(names) and path.suffix.lower() not in WORKBOOK_ENDINGS:
            raise NnsegError(
                f"{path}, line {line}: it has {len(cells)} cells, but the header on line {header.line} has "
                f"{len(names)}. Name every column, and put quotation marks around cells that hold the separator."
            )
        row = dict(zip_longest(names, cells[: len(names)], fillvalue=""))
        row.pop("", None)
        if any(row.values()):
            rows[line] = row
    return Table(path, tuple(filter(None, names)), tuple(rows.values()), tuple(rows), sheet.usual_point)
