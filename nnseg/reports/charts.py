"""The look that all charts share. It uses no pyplot, so a user's own figures and backend stay as they are."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from nnseg.reports.page import Picture
from nnseg.runtime.errors import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS: Final = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
_STYLE: Final[Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "nnseg",
    "text.parse_math": False,  # A $ in a user's text is a dollar sign.
}


@contextmanager
def chart(width_in: float = 6.0, height_in: float = 3.4) -> Iterator[Figure]:
    """Yield an empty figure. Draw on it and call `as_picture` inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The browser draws the text, in its own fonts.
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def as_picture(figure: Figure, caption: str, name: str = "") -> Picture:
    _spell_out_powers(figure)
    content = io.StringIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    # XML forbids most control characters, which a user's text may hold.
    return Picture(caption, printable(content.getvalue()).encode(), "svg", name)


def _spell_out_powers(figure: Figure) -> None:
    """A log axis writes its ticks as formulas, which our style would show as their source."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:,.10g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())


def add_panels(figure: Figure, count: int, *, across: int, right_in: float = 0.15) -> list[Axes]:
    """Fill the figure with titled panels at fixed margins, which draws twice as fast as a layout that is solved."""
    figure.set_layout_engine(None)
    down = math.ceil(count / across)
    width_in, height_in = figure.get_size_inches()
    left_in, below_in, above_in = 0.75, 0.5, 0.35
    size = (1 / across - (left_in + right_in) / width_in, 1 / down - (below_in + above_in) / height_in)
    places = (divmod(position, across) for position in range(count))
    return [
        figure.add_axes((column / across + left_in / width_in, 1 - (row + 1) / down + below_in / height_in, *size))
        for row, column in places
    ]


def elided(text: str, most: int = 44) -> str:
    """Keep both ends of a name that is too long for a chart, since names often differ only at one.

    >>> elided("3d_fullres-umamba-bot", most=12)
    '3d_fu…ba-bot'
    """
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
