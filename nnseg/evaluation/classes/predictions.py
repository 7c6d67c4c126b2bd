"""Reading a classifier's predictions: the `results.csv` of `nnseg predict`, or any tool's table like it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.datasets.case_table import patient_column
from nnseg.datasets.cells import is_blank
from nnseg.datasets.table import Table, column_key, is_table, read_table
from nnseg.runtime.errors import NnsegError, list_some

_RESULTS: Final = "results.csv"
_PROBABILITY: Final = re.compile(r"prob(?:ability)?[\s_-](.+)", re.IGNORECASE)
_WHOLE_NUMBER: Final = re.compile(r"0*(\d+)(?:[.,]0+)?")
_ROUNDING: Final = 0.01  # How far each probability may be off, as in a table with two decimals.


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """One row. With a `problem`, it has no `predicted` and no `probabilities`."""

    predicted: str = ""
    probabilities: Sequence[float] = ()
    problem: str = ""
    patient: str = ""


@dataclass(frozen=True, slots=True)
class Predictions:
    """`classes` are those that have a column of probabilities."""

    path: Path
    classes: tuple[str, ...]
    rows: Mapping[str, Prediction]


def class_key(name: str) -> str:
    """Return what two spellings of one class share. Spreadsheets turn 1 into 1.0, and 01 into 1.

    >>> class_key("No Tumor") == class_key("no_tumor"), class_key("1.0") == class_key("01")
    (True, True)
    """
    plain = unicodedata.normalize("NFKC", name)
    number = _WHOLE_NUMBER.fullmatch(plain)
    return number[1] if number else column_key(plain)


def find_predictions(path: Path) -> Path | None:
    """Return the table of predicted classes that `path` is or holds, and None for masks."""
    if is_table(path):
        return path
    try:
        table = read_table(path / _RESULTS, needed=["predicted"]) if (path / _RESULTS).is_file() else None
    except NnsegError:
        return None
    # Beside masks, `predicted` can only be a column that passed through from the user's case table.
    return table.path if table and not table.find("lesions") else None


def read_predictions(path: Path) -> Predictions:
    table = read_table(path, needed=["case"])
    table.require_unique("case")
    columns = {match[1]: column for column in table.columns if (match := _PROBABILITY.fullmatch(column))}
    if len(columns) < 2 and not table.find("predicted"):
        raise NnsegError(
            f"{path}: it has no column 'predicted', nor one such as 'probability_CLASS' for each class. Its columns "
            f"are {list_some(table.columns, most=20)}. To score masks, give their folder."
        )
    chances = list(zip(*map(table.numbers, columns.values()), strict=True)) or [()] * len(table.rows)
    rows = {
        name or f"line {table.lines[index]}": _prediction(table, index, tuple(columns), chances[index])
        for index, name in enumerate(table.texts("case"))
    }
    return Predictions(path, tuple(columns), rows)


def _prediction(table: Table, index: int, classes: Sequence[str], chances: Sequence[float | None]) -> Prediction:
    def cell(column: str | None) -> str:
        return table.rows[index][column] if column else ""

    patient, predicted = cell(patient_column(table)), cell(table.find("predicted"))
    given = [chance for chance in chances if chance is not None]
    if cell(table.find("status")).casefold() == "failed":
        problem = cell(table.find("message")) or "its prediction failed."
    elif given and (len(given) < len(chances) or not _are_probabilities(given)):
        problem = (
            f"{table.place(index)}: its probabilities are not all from 0 to 1, with a sum of 1. "
            "Give every class a column of probabilities, not of scores or percentages."
        )
    elif not is_blank(predicted) or class_key(predicted) in map(class_key, classes):
        return Prediction(predicted=predicted, probabilities=given, patient=patient)
    elif len(given) > 1:
        return Prediction(predicted=classes[given.index(max(given))], probabilities=given, patient=patient)
    else:
        problem = f"{table.place(index)}: it has no predicted class. Fill it in."
    return Prediction(problem=problem, patient=patient)


def _are_probabilities(chances: Sequence[float]) -> bool:
    """A lone column is the probability of one class of two."""
    is_whole = len(chances) == 1 or abs(sum(chances) - 1) <= min(_ROUNDING * len(chances), 0.1)
    return is_whole and all(0 <= chance <= 1 for chance in chances)
