"""CSV and XLSX files as rows of text, before anything is known about their header."""

import csv
import datetime
import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final

from nnseg.runtime.archives import open_zip
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, MAX_TABLE_ROWS
from nnseg.runtime.tables import unescape_cell

WORKBOOK_ENDINGS: Final = (".xlsx", ".xlsm")
_ENCODINGS: Final = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS: Final = ",;\t|"
_INVISIBLE: Final = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\x1a]")
_TEXT_FORMULA: Final = re.compile(r'="([^"]*)"')  # How exports keep Excel from dropping leading zeros.


@dataclass(frozen=True, slots=True)
class Sheet:
    """One worksheet, or one way to split a CSV file. `read_rows` gives line numbers and cells, and no empty row."""

    name: str
    read_rows: Callable[[], Iterable[tuple[int, list[str]]]]
    row_count: int  # Known before the rows are read, so a cell with line breaks counts for each.
    usual_point: str | None = "."


def read_sheets(path: Path) -> list[Sheet]:
    if not path.is_file():
        raise NnsegError(f"{path}: there is no such file. Check the path.")
    _require_within_limit(path.stat().st_size, MAX_TABLE_BYTES, "bytes", path)
    return _worksheets(path) if path.suffix.lower() in WORKBOOK_ENDINGS else _splittings(path)


def require_size_within_limit(rows: int, columns: int, path: Path) -> None:
    _require_within_limit(rows, MAX_TABLE_ROWS, "rows", path)
    _require_within_limit(rows * columns, MAX_TABLE_CELLS, "cells", path)


def _require_within_limit(count: int, limit: int, unit: str, path: Path) -> None:
    if count > limit:
        raise NnsegError(f"{path}: {count:,} {unit} is past a table's limit of {limit:,}. Keep only what is needed.")


def _splittings(path: Path) -> list[Sheet]:
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=100)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in (text := _INVISIBLE.sub("", str(decoded))):
        raise NnsegError(f"{path}: it is neither CSV text nor an .xlsx workbook. Save it as XLSX, or as CSV in UTF-8.")
    # The line added at the end comes back as a row of its own unless a quote is left open.
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n\n"
    row_count = sum(1 for _ in re.finditer(rf'[^{_SEPARATORS}\s"].*', text))
    return [
        Sheet(separator, partial(_split, text, separator, path), row_count, None if separator == ";" else ".")
        for separator in _SEPARATORS
        if separator in text or separator == ","
    ]


def _split(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line[0] for line in re.finditer(".*\n", text)), delimiter=separator, skipinitialspace=True)
    line, start = 1, 1
    cells: list[str] = []
    try:
        for cells in reader:
            if any(cells) and (cleaned := _cleaned(cells)):
                yield line, cleaned
            start, line = line, reader.line_num + 1
    except csv.Error:
        cause = f"a quotation mark is never closed, or a cell has over {csv.field_size_limit():,} letters"
        raise NnsegError(f"{path}, line {line}: {cause}. Correct that cell.") from None
    if cells:
        raise NnsegError(f"{path}, line {start}: a quotation mark is never closed. Close it, or remove it.")


def _cleaned(cells: list[str]) -> list[str]:
    texts, joined = list(map(str.strip, cells)), "".join(cells)
    if "=" in joined or "'" in joined:
        texts = [match[1] if (match := _TEXT_FORMULA.fullmatch(text)) else unescape_cell(text) for text in texts]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def _worksheets(path: Path) -> list[Sheet]:
    import openpyxl

    # The warnings are about styles and extensions, which hold no data.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            open_zip(file, path, most_bytes=MAX_TABLE_BYTES).close()
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return [_worksheet(sheet, path) for sheet in book.worksheets if sheet.sheet_state == "visible"]
        except (NnsegError, MemoryError):
            raise
        except Exception as error:  # Damage surfaces in zlib, in the XML parser or anywhere in openpyxl.
            raise NnsegError(
                f"{path}: it is damaged, protected by a password, or no workbook ({error}). Save it again as XLSX."
            ) from None


def _worksheet(sheet: Any, path: Path) -> Sheet:
    texts, merged_ranges = _stored_cells(sheet)
    lines, columns = (sorted({place[axis] for place in texts}) for axis in (0, 1))
    require_size_within_limit(len(lines), len(columns), path)
    for merged in merged_ranges:
        if text := texts.get((merged.min_row, merged.min_col)):
            below = lines[bisect_right(lines, merged.min_row) : bisect_right(lines, merged.max_row)]
            texts |= {(line, merged.min_col): text for line in below}
    rows = [(line, _cleaned([texts.get((line, column), "") for column in columns])) for line in lines]
    return Sheet(sheet.title, lambda: (row for row in rows if row[1]), len(rows))


def _stored_cells(sheet: Any) -> tuple[dict[tuple[int, int], str], list[Any]]:
    """The public readers make a cell for every gap and merged place, up to any stray format a million rows down."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        cells = (ReadOnlyCell(sheet, **cell) for _, row in parser.parse() for cell in row if cell["value"] is not None)
        texts = {(cell.row, cell.column): _cell_text(cell) for cell in cells}
    return texts, parser.merged_cells.mergeCell if parser.merged_cells else []


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and float(value).is_integer():
        # The format 000 shows 7 as 007, and that is the name that the user knows.
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return _INVISIBLE.sub("", str(value))
