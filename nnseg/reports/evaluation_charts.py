"""ROC curves, confusion matrices and FROC curves, as plain functions of scores and counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nnseg.evaluation.detection import Confusion, Roc
from nnseg.evaluation.matching import FROC_RATES, Froc
from nnseg.reports.charts import COLOURS, add_panels, as_picture, chart, elided
from nnseg.reports.matrix import draw_matrix
from nnseg.reports.page import Picture

MOST_CURVES: Final = len(COLOURS)
_ANSWERS: Final = ("positive", "negative")


@dataclass(frozen=True, slots=True)
class Curve:
    """`point` is where the calls, as they were made, lie on the curve's axes."""

    line: Roc | Froc
    point: tuple[float, float] | None = None


Panels = Mapping[str, Mapping[str, Curve]]  # Each panel's title, and in it each curve's legend.


def roc_chart(panels: Panels, caption: str, name: str = "") -> Picture:
    with chart(*_size_in(panels)) as figure:
        for axes in _draw_curves(figure, panels):
            axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
            axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.03, 1.02))
        return as_picture(figure, caption, name)


def froc_chart(panels: Panels, caption: str, name: str = "") -> Picture:
    with chart(*_size_in(panels)) as figure:
        for axes in _draw_curves(figure, panels):
            right = min(max(axes.dataLim.x1, FROC_RATES[0]), FROC_RATES[-1]) * 1.04
            axes.set(xlabel="False positives for each scan", ylabel="Lesion sensitivity", xlim=(-0.03 * right, right))
        return as_picture(figure, caption, name)


def confusion_chart(rows: Mapping[str, Mapping[str, Confusion]], caption: str, name: str = "") -> Picture:
    """Draw a line of matrices for each of `rows`, whose own keys, such as "before" and "after", head the columns."""
    columns = max(map(len, rows.values()))
    # Two lines share the page's width where they fit.
    across = columns * min(len(rows), max(1, 4 // columns))
    down = math.ceil(len(rows) * columns / across)
    with chart(2.7 * across, 2.3 * down) as figure:
        for line, (title, matrices) in enumerate(rows.items()):
            for column, (heading, confusion) in enumerate(matrices.items(), start=1):
                axes = figure.add_subplot(down, across, line * columns + column)
                axes.set_title(f"{elided(title)}\n{heading}".strip(), fontsize=9)
                _draw_matrix(axes, confusion)
        return as_picture(figure, caption, name)


def _size_in(panels: Panels) -> tuple[float, float]:
    across, down = _layout(panels)
    return 3.6 * across, 3.4 * down


def _layout(panels: Panels) -> tuple[int, int]:
    down = math.ceil(len(panels) / 3)
    return math.ceil(len(panels) / down), down


def _draw_curves(figure: Figure, panels: Panels) -> list[Axes]:
    drawn = add_panels(figure, len(panels), across=_layout(panels)[0])
    for axes, (title, curves) in zip(drawn, panels.items(), strict=True):
        axes.set(title=elided(title), ylim=(-0.02, 1.03))
        lines = []
        for colour, curve in zip(COLOURS, curves.values(), strict=False):
            is_roc = isinstance(curve.line, Roc)
            rates = (
                curve.line.false_positive_rates if isinstance(curve.line, Roc) else curve.line.false_positives_per_scan
            )
            style: dict[str, Any] = {"color": colour, "drawstyle": "default" if is_roc else "steps-post"}
            lines += axes.plot(np.append(0, rates), np.append(0, curve.line.sensitivities), linewidth=1.3, **style)
            if curve.point:
                axes.plot(*curve.point, "o", color=colour, markeredgecolor="white", markersize=7, zorder=3)
        axes.legend(lines, [elided(legend) for legend in curves][: len(lines)], loc="lower right", fontsize=8)
    return drawn


def _draw_matrix(axes: Axes, confusion: Confusion) -> None:
    counts = np.array(
        [[confusion.true_positives, confusion.false_negatives], [confusion.false_positives, confusion.true_negatives]]
    )
    draw_matrix(axes, counts, _ANSWERS, _ANSWERS)
