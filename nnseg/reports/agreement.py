"""Bland-Altman plots."""

import math
from collections.abc import Mapping

from nnseg.evaluation.agreement import Agreement
from nnseg.reports.charts import COLOURS, as_picture, chart
from nnseg.reports.page import Picture, format_cell


def bland_altman_chart(agreements: Mapping[str, Agreement], caption: str, name: str = "") -> Picture:
    """Draw one panel for each measure. The keys are the panels' titles, such as "Volume (mm³)"."""
    columns = min(len(agreements), 2)
    rows = math.ceil(len(agreements) / columns)
    with chart(4.6 * columns, 2.7 * rows) as figure:
        for position, (title, agreement) in enumerate(agreements.items(), start=1):
            axes = figure.add_subplot(rows, columns, position, title=title, xlabel="Mean", ylabel="Difference")
            axes.plot(agreement.means, agreement.differences, "o", markersize=3.5, alpha=0.6, markeredgewidth=0)
            lines = (agreement.upper_limit, "--"), (agreement.bias, "-"), (agreement.lower_limit, "--")
            for estimate, style in lines:
                if math.isfinite(estimate.low):
                    axes.axhspan(estimate.low, estimate.high, color=COLOURS[1], alpha=0.12, linewidth=0)
                    axes.axhline(estimate.value, color=COLOURS[1], linestyle=style, linewidth=1)
                    place = {"xy": (1.01, estimate.value), "xycoords": ("axes fraction", "data")}
                    axes.annotate(format_cell(estimate.value), **place, va="center", color=COLOURS[1])  # type: ignore[arg-type]
        legend = "Solid: the mean difference. Dashed: the 95% limits of agreement. Shaded: their 95% intervals."
        return as_picture(figure, f"{caption} {legend}", name)
