"""Bland-Altman plots."""

import math
from collections.abc import Mapping
from typing import Final

from matplotlib.axes import Axes

from nnseg.evaluation.agreement import Agreement
from nnseg.reports.charts import COLOURS, add_panels, as_picture, chart
from nnseg.reports.page import Picture, format_cell

_MOST_VECTOR_DOTS: Final = 2_000  # Each adds 100 bytes to the page.


def bland_altman_chart(agreements: Mapping[str, Agreement], caption: str, name: str = "") -> Picture:
    """Draw one panel for each measure. The keys are the panels' titles, such as "Volume (mm³)"."""
    columns = 2 if len(agreements) == 4 else min(len(agreements), 3)
    rows = math.ceil(len(agreements) / columns)
    with chart(3.7 * columns, 2.6 * rows) as figure:
        panels = add_panels(figure, len(agreements), across=columns, right_in=0.6)
        for axes, (title, agreement) in zip(panels, agreements.items(), strict=True):
            axes.set(title=title, xlabel="Mean", ylabel="Difference")
            (dots,) = axes.plot(agreement.means, agreement.differences, "o", ms=3.5, alpha=0.6, markeredgewidth=0)
            dots.set_rasterized(len(agreement.means) > _MOST_VECTOR_DOTS)
            axes.locator_params(nbins=5)
            lines = (agreement.upper_limit, "--"), (agreement.bias, "-"), (agreement.lower_limit, "--")
            for estimate, style in lines:
                if math.isfinite(estimate.low):
                    axes.axhspan(estimate.low, estimate.high, color=COLOURS[1], alpha=0.12, linewidth=0)
                    axes.axhline(estimate.value, color=COLOURS[1], linestyle=style, linewidth=1)
                    _label_line(axes, estimate.value)
        legend = "Solid: the mean difference. Dashed: the 95% limits of agreement. Shaded: their 95% intervals."
        return as_picture(figure, f"{caption} {legend}", name)


def _label_line(axes: Axes, value: float) -> None:
    """Leave a gap, or the end of the line would read as a minus sign."""
    text = ("+" if value > 0 else "") + format_cell(value).replace("-", "−")
    axes.text(1.03, value, text, transform=axes.get_yaxis_transform(), va="center", color=COLOURS[1])
