"""What a table's cells mean: yes or no, numbers and dates, in the spellings that people and spreadsheets use.

A spelling such as 1,234 or 01/02/2019 is settled by the rest of its column, or not at all.
"""

import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Concatenate, Final, Literal, ParamSpec, TypeVar

DateOrder = Literal["day-first", "month-first"]
Options = ParamSpec("Options")
Parsed = TypeVar("Parsed")
Parser = Callable[Concatenate[Sequence[str], Options], list[Parsed]]

_YES: Final = {"1", "y", "yes", "t", "true", "p", "pos", "positive", "+", "present", "wahr", "ja", "是", "阳性"}
_NO: Final = {"0", "n", "no", "f", "false", "neg", "negative", "absent", "falsch", "nein", "否", "阴性"}
_BLANK: Final = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "-", "–", "—", "?", "."}
_ZERO_DECIMALS: Final = re.compile(r"(?<=^[01])([.,]0+)?(e[+-]?0+)?$")

_NUMBER: Final = {
    point: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_TIME: Final = r"(?:[T,\s]\s*\d{1,2}:\d\d.*)?"
_YEAR_FIRST: Final = re.compile(rf"(\d{{4}})(?:[-/.年]\s*(\d\d?)[-/.月]\s*(\d\d?)日?|(\d\d)(\d\d)){_TIME}")
_YEAR_LAST: Final = re.compile(rf"(\d\d?)([-/.])\s*(\d\d?)\2\s*(\d{{4}}|\d\d){_TIME}")
_EXCEL_DAY: Final = re.compile(r"([2-6]\d{4})(?:[.,]\d+)?")
_MOST_DATE_LETTERS: Final = 100
_EXCEL_EPOCH: Final = datetime.date(1899, 12, 30)


class CellError(ValueError):
    """The cell at `index` of a column cannot be read. The message gives the cause and the cure."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def is_blank(text: str) -> bool:
    """Whether a cell that should hold a code, a number or a date holds nothing."""
    return text.casefold() in _BLANK


def _by_distinct_texts(parse: Parser[Options, Parsed]) -> Parser[Options, Parsed]:
    """Give `parse` each text of a column once, with full-width digits and letters made plain."""

    @functools.wraps(parse)
    def parse_column(texts: Sequence[str], /, *arguments: Options.args, **keywords: Options.kwargs) -> list[Parsed]:
        distinct = list(dict.fromkeys(texts))
        try:
            values = parse([unicodedata.normalize("NFKC", text) for text in distinct], *arguments, **keywords)
        except CellError as error:
            raise CellError(texts.index(distinct[error.index]), str(error)) from None
        return list(map(dict(zip(distinct, values, strict=True)).__getitem__, texts))

    return parse_column


@_by_distinct_texts
def parse_yes_no(texts: Sequence[str]) -> list[bool | None]:
    """A blank is None, never False.

    >>> parse_yes_no(["Yes", "0", "", "negative", "1,00", "1.0E+00", "\\uff11"])
    [True, False, None, False, True, True, True]
    """
    plain = map(str.casefold, texts)
    codes = [code if is_blank(code) else _ZERO_DECIMALS.sub("", code.removesuffix(".")) for code in plain]
    # Beside a plus, a dash says no. Elsewhere it says that nothing was entered.
    no = _NO | {"-", "–", "−"} if "+" in codes else _NO
    for index, code in enumerate(codes):
        if code not in _YES and code not in no and not is_blank(code):
            raise CellError(index, "is neither yes nor no. Write yes or no, 1 or 0, or positive or negative.")
    return [True if code in _YES else False if code in no else None for code in codes]


@_by_distinct_texts
def parse_numbers(texts: Sequence[str], *, usual_point: str | None) -> list[float | None]:
    """`usual_point` settles a column that reads both ways.

    >>> parse_numbers(["1,234", "0,5", ""], usual_point=".")
    [1.234, 0.5, None]
    """
    plain = [None if is_blank(text) else re.sub(r"[\s']", "", text.lower()).replace("−", "-") for text in texts]
    points = {".", ","}
    for index, text in enumerate(plain):
        points = {point for point in points if text is None or _NUMBER[point].fullmatch(text)}
        if not points:
            raise CellError(index, "is not a number spelled like those above it. Write it plainly, such as 1234.5.")
    marked = [(index, text) for index, text in enumerate(plain) if text and not text.lstrip("+-").isdigit()]
    if len(points) > 1 and usual_point is not None and all("," not in text for _, text in marked):
        points = {usual_point}
    readings = [[_number(text, point) for text in plain] for point in points]
    for index, _ in marked:
        if readings[0][index] != readings[-1][index]:
            raise CellError(index, "may hold a decimal mark or a thousands mark. Save the table as XLSX.")
    return readings[0]


def _number(text: str | None, point: str) -> float | None:
    number = float(text.replace("," if point == "." else ".", "").replace(",", ".")) if text else math.nan
    return number if math.isfinite(number) else None


@_by_distinct_texts
def parse_dates(texts: Sequence[str], order: DateOrder | None = None) -> list[datetime.date | None]:
    """
    >>> [str(date) for date in parse_dates(["01/02/2019", "30/06/2019", "2 Jan 2020", "20190603"])]
    ['2019-02-01', '2019-06-30', '2020-01-02', '2019-06-03']
    """
    order = order or _column_order(texts)
    dates: list[datetime.date | None] = []
    for index, text in enumerate(texts):
        try:
            dates.append(None if is_blank(text) else _date(text, order))
        except (ValueError, ArithmeticError):
            read_as = f", read {order}" if _YEAR_LAST.fullmatch(text) else ""
            raise CellError(index, f"is not a whole date{read_as}. Write it as 2019-06-30.") from None
    return dates


def _column_order(texts: Sequence[str]) -> DateOrder:
    matches = [(index, match) for index, text in enumerate(texts) if (match := _YEAR_LAST.fullmatch(text))]
    for _, match in matches:
        if max(int(match[1]), int(match[3])) > 12:
            return "day-first" if int(match[1]) > 12 else "month-first"
    for index, match in matches:
        if match[2] != "." and int(match[1]) != int(match[3]):  # No locale puts the month first with dots.
            raise CellError(
                index,
                "is ambiguous: nothing shows whether the day or the month comes first. "
                "Write dates as 2019-06-30, or pass --date-order day-first or month-first.",
            )
    return "day-first"


def _date(text: str, order: DateOrder) -> datetime.date:
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime.date(*(int(part) for part in match.groups() if part))
    if match := _YEAR_LAST.fullmatch(text):
        form = f"{'%d %m' if order == 'day-first' else '%m %d'} {'%Y' if len(match[4]) == 4 else '%y'}"
        return datetime.datetime.strptime(f"{match[1]} {match[3]} {match[4]}", form).date()
    if match := _EXCEL_DAY.fullmatch(text):
        return _EXCEL_EPOCH + datetime.timedelta(days=int(match[1]))
    return _spelled_date(text)


def _spelled_date(text: str) -> datetime.date:
    from dateutil import parser

    if len(text) > _MOST_DATE_LETTERS or not re.search("[a-z]{3}", text.lower()):
        raise ValueError(text)
    # dateutil fills in what is missing, so only a whole date reads the same against two defaults.
    defaults = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3))
    dates = {parser.parse(text, default=default, ignoretz=True).date() for default in defaults}
    if len(dates) > 1:
        raise ValueError(text)
    return dates.pop()
