"""Writing CSV tables in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nnseg.runtime.files import write_text

Row = Mapping[str, object]

# A spreadsheet runs a cell that starts with one of these as a formula (OWASP, "CSV Injection").
_FORMULA = re.compile(r"'*[=+\-@\t\r\n\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def write_csv(path: Path, rows: Iterable[Row], columns: Sequence[str] = ()) -> None:
    """Write `columns` first, then any others that the rows hold. None and NaN become blank cells."""
    rows = list(rows)
    names = column_names(rows, columns)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_cell(name) for name in names)
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    write_text(path, text.getvalue())


def column_names(rows: Iterable[Row], first: Sequence[str] = ()) -> list[str]:
    return list(dict.fromkeys([*first, *(name for row in rows for name in row)]))


def unescape_cell(text: str) -> str:
    """Undo the guard that `write_csv` puts before text that looks like a formula.

    >>> unescape_cell("'=1+1"), unescape_cell("'t Hooft")
    ('=1+1', "'t Hooft")
    """
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _cell(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value):
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value
