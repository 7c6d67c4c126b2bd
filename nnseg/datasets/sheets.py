"""CSV and XLSX files as rows of text, before anything is known about their header."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS
from nnseg.runtime.tables import unescape_cell

WORKBOOK_ENDINGS: Final = (".xlsx", ".xlsm")
_ENCODINGS: Final = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS: Final = ",;\t|"
_INVISIBLE: Final = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\x1a]")
_TEXT_FORMULA: Final = re.compile(r'="([^"]*)"')  # How exports keep Excel from dropping leading zeros.


@dataclass(frozen=True, slots=True)
class Sheet:
    """One worksheet, or one way to split a CSV file. `rows` maps line numbers to cells, and has no empty row."""

    name: str
    rows: dict[int, list[str]]
    usual_point: str | None = "."
    flaw: str = ""


def read_sheets(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise NnsegError(f"{path}: there is no such file. Check the path.")
    _require_within_limit(path.stat().st_size, MAX_TABLE_BYTES, "bytes", path)
    return _worksheets(path) if path.suffix.lower() in WORKBOOK_ENDINGS else _splittings(path)


def _require_within_limit(count: int, limit: int, unit: str, path: Path) -> None:
    if count > limit:
        raise NnsegError(f"{path}: {count:,} {unit} is past a table's limit of {limit:,}. Keep only what is needed.")


def _splittings(path: Path) -> list[Sheet]:
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=100)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in (text := _INVISIBLE.sub("", str(decoded))):
        raise NnsegError(f"{path}: it is neither CSV text nor an .xlsx workbook. Save it as XLSX, or as CSV in UTF-8.")
    return [_split(text, separator) for separator in _SEPARATORS if separator in text or separator == ","]


def _split(text: str, separator: str) -> Sheet:
    # The line added at the end comes back as a row of its own unless a quote is left open.
    reader = csv.reader(io.StringIO(f"{text}\n\n", newline=None), delimiter=separator, skipinitialspace=True)
    rows, line, start = {}, 1, 1
    cells: list[str] = []
    try:
        for cells in reader:
            if cleaned := _cleaned(cells):
                rows[line] = cleaned
            start, line = line, reader.line_num + 1
    except csv.Error:
        cells, start = [""], line
    flaw = f"line {start}: a quotation mark is never closed. Close it, or remove it." if cells else ""
    return Sheet(separator, rows, None if separator == ";" else ".", flaw)


def _cleaned(cells: list[str]) -> list[str]:
    texts = [match[1] if (match := _TEXT_FORMULA.fullmatch(cell)) else unescape_cell(cell.strip()) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _worksheets(path: Path) -> list[Sheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _require_within_limit(sum(part.file_size for part in archive.infolist()), MAX_TABLE_BYTES, "bytes", path)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no data.
            book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise NnsegError(
            f"{path}: it is damaged, protected by a password, or no workbook ({error}). Save it again as XLSX."
        ) from None
    return [_worksheet(sheet, path) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _worksheet(sheet: Any, path: Path) -> Sheet:
    # The public iterators make a cell for every gap, up to any stray format a million rows down.
    texts = {place: _cell_text(cell) for place, cell in sheet._cells.items() if cell.value is not None}
    for merged in sheet.merged_cells.ranges:
        for line in range(merged.min_row + 1, merged.max_row + 1):
            texts[line, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    lines = sorted({line for line, _ in texts})
    columns = sorted({column for _, column in texts})
    _require_within_limit(len(lines) * len(columns), MAX_TABLE_CELLS, "cells", path)
    rows = {line: _cleaned([texts.get((line, column), "") for column in columns]) for line in lines}
    return Sheet(sheet.title, {line: cells for line, cells in rows.items() if cells})


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and float(value).is_integer():
        # The format 000 shows 7 as 007, and that is the name that the user knows.
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return _INVISIBLE.sub("", str(value))
