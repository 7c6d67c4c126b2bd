"""Fitting a table to a screen and to paper, so that no column is cut off and no number is broken."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

_ESTIMATE: Final = re.compile(r"([−-]?[\d.,]+%?) (\([−-]?[\d.,]+%?(?:–| to )[−-]?[\d.,]+%?\))")
_LONGEST_UNBROKEN: Final = 16
_LONGEST_WORD: Final = 24
# These three follow page.html. The letter is that of a wide font, such as DejaVu Sans.
_LETTER_EM: Final = 0.64
_PADDING_EM: Final = 0.8
_INTERVAL_SCALE: Final = 0.85
_WIDEST_EM: Final = 105  # The width of A4 at the smallest size that prints legibly.


@dataclass(frozen=True, slots=True)
class Cell:
    """A `whole` cell stays on one line, `words` break at spaces, and `prose`, which may hold a path, anywhere."""

    text: str
    interval: str = ""

    @property
    def kind(self) -> Literal["whole", "words", "prose"]:
        if len(self.text) <= _LONGEST_UNBROKEN:
            return "whole"
        return "words" if _longest_word(self.text) <= _LONGEST_WORD and len(self.text) <= 60 else "prose"

    @property
    def least_letters(self) -> float:
        own = {"whole": len(self.text), "words": _longest_word(self.text), "prose": _LONGEST_WORD}[self.kind]
        return max(own, _INTERVAL_SCALE * len(self.interval))


@dataclass(frozen=True, slots=True)
class Piece:
    """Some of a table's columns, and the width that they need."""

    headings: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    width_em: float


def lay_out(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Piece]:
    """Cut a table that is too wide for paper into pieces, each of which repeats the first column."""
    titles, cells = [Cell(heading) for heading in headings], [[_cell(text) for text in row] for row in rows]
    widths_em = [_column_em(heading, [row[at] for row in cells]) for at, heading in enumerate(headings)]
    pieces = [[0]] if headings else []
    for column in range(1, len(headings)):
        if sum(widths_em[at] for at in pieces[-1]) + widths_em[column] > _WIDEST_EM:
            pieces.append([0])
        pieces[-1].append(column)
    return [
        Piece([titles[at] for at in own], [[row[at] for at in own] for row in cells], sum(widths_em[at] for at in own))
        for own in pieces
    ]


def _cell(text: str) -> Cell:
    estimate = _ESTIMATE.fullmatch(text)
    return Cell(*estimate.groups()) if estimate else Cell(text)


def _column_em(heading: str, cells: Sequence[Cell]) -> float:
    bold = 1.15 * (_LONGEST_WORD if Cell(heading).kind == "prose" else _longest_word(heading))
    return _PADDING_EM + _LETTER_EM * max([bold, *(cell.least_letters for cell in cells)])


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
