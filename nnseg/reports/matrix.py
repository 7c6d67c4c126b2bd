"""A confusion matrix of any size, drawn on given axes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

_MOST_WITH_SHARES: Final = 8
_MOST_WITH_COUNTS: Final = 30
_LETTERS_IN_TWO_CELLS: Final = 19


def draw_matrix(axes: Axes, counts: NDArray[np.int_], truths: Sequence[str], calls: Sequence[str]) -> None:
    """Each row is a true class, and a cell's colour is its share of that row."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    rows, columns = (np.arange(size + 1) - 0.5 for size in counts.shape)
    is_small = len(truths) <= _MOST_WITH_SHARES
    axes.pcolormesh(columns, rows, shares, cmap="Blues", vmin=0, vmax=1.15, rasterized=not is_small)
    axes.set(xlabel="Call", ylabel="Truth", ylim=(rows[-1], rows[0]))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(truths) > _MOST_WITH_COUNTS:
        return
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        text = "–" if not counts[row].any() else f"{count}\n{share:.0%}" if is_small else str(count or "")
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
    if is_small and all(len(one + other) <= _LETTERS_IN_TWO_CELLS for one, other in pairwise(calls)):
        axes.set_xticks(range(len(calls)), calls)
    else:
        axes.set_xticks(range(len(calls)), calls, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(truths)), truths)
