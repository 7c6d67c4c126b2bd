"""The scatter plot of every feature's ICC."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from nnseg.radiomics.families import split_column
from nnseg.radiomics.reproducibility import FeatureIcc
from nnseg.reports.charts import COLOURS, as_picture, chart
from nnseg.reports.page import Picture

FAMILY_TITLES: Final = {
    "shape": "Shape",
    "firstorder": "First order",
    "glcm": "GLCM",
    "gldm": "GLDM",
    "glrlm": "GLRLM",
    "glszm": "GLSZM",
    "ngtdm": "NGTDM",
    "shape2D": "Shape in 2D",
}
_MOST_WITH_INTERVALS: Final = 250
_GAP_SHARE: Final = 0.025


def icc_chart(found: Sequence[FeatureIcc], *, threshold: float, name: str) -> Picture:
    """Draw one label's features, grouped by family."""
    known = [each for each in found if not math.isnan(each.icc)]
    has_intervals = len(known) <= _MOST_WITH_INTERVALS
    floor = max(-1.0, min(0.0, *(each.ci_low if has_intervals else each.icc for each in known)))
    with chart(9.6, 3.6) as figure:
        axes = figure.add_subplot(ylabel=known[0].form, ylim=(floor - 0.03, 1.03))
        start, middles = 0.0, {}
        for (family, title), colour in zip(FAMILY_TITLES.items(), COLOURS, strict=True):
            rows = [(each.icc, each.ci_low, each.ci_high) for each in known if split_column(each.feature)[1] == family]
            if not rows:
                continue
            icc, low, high = np.maximum(np.transpose(rows), floor)
            places = start + np.arange(len(rows))
            if has_intervals:
                axes.vlines(places, low, high, color=colour, alpha=0.4, linewidth=1)
            axes.plot(places, icc, "o", color=colour, markersize=4 if has_intervals else 2.5, markeredgewidth=0)
            middles[title], start = places.mean(), places[-1] + 1 + _GAP_SHARE * len(known)
        axes.axhline(threshold, color="0.3", linestyle="--", linewidth=1)
        axes.set_xticks(list(middles.values()), list(middles))
        axes.tick_params(axis="x", length=0)
        intervals = ", with its 95% interval" if has_intervals else ""
        clipped = " Values below −1 are drawn at −1." if floor == -1 else ""
        caption = (
            f"Label {known[0].label}: each feature's {known[0].form}{intervals}. The dashed line is {threshold:g}."
        )
        return as_picture(figure, caption + clipped, name)
