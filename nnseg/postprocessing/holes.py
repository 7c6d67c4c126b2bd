"""Filling the holes of every label at once: the same as SciPy's `binary_fill_holes` on each, on background only."""

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.components import Components
from nnseg.imaging.runs import Runs, paint_runs


def fill_holes(labels: NDArray, runs: Runs, values: NDArray, *, flat: bool) -> None:
    """Fill what the runs of each value enclose. A `flat` mask is one slice, which is closed above and below."""
    # The labels are stacked like slices with an empty one between, so that one pass serves them all.
    order = np.argsort(values, kind="stable")
    present, ranks = np.unique(values[order], return_inverse=True)
    depth = len(labels) + 1
    stacked = runs[order]
    stacked[:, 0] += ranks * depth
    gaps, leaks = _gaps(stacked, flat)
    if leaks.all():
        return
    found = Components.of_runs(gaps, np.zeros(len(gaps), np.uint8), diagonal=False)
    closed = ~found.for_runs(np.logical_or.reduceat(leaks[found.order], found.bounds[:-1]))
    # The smallest hole goes first, so that a hole in a tumour inside an organ becomes tumour.
    holes = found.runs[closed][np.argsort(found.for_runs(found.sizes)[closed], kind="stable")]
    ranks, holes[:, 0] = np.divmod(holes[:, 0], depth)
    paint_runs(labels, holes, present[ranks], background_only=True)


def _gaps(runs: Runs, flat: bool) -> tuple[Runs, NDArray[np.bool_]]:
    """Return the stretches between two runs of a row, and whether each reaches past the ends of a row beside it."""
    rows = (runs[:, 0].astype(np.int64) << 32) + runs[:, 1]
    before = np.flatnonzero(rows[1:] == rows[:-1])
    gaps = np.column_stack([runs[before, :2], runs[before, 3], runs[before + 1, 2]])
    leaks = np.zeros(len(gaps), bool)
    for step in (-1, 1) if flat else (-1, 1, -1 << 32, 1 << 32):
        first, stop = (np.searchsorted(rows, rows[before] + step, side) for side in ("left", "right"))
        leaks |= (first == stop) | (gaps[:, 2] < runs[first % len(runs), 2]) | (gaps[:, 3] > runs[stop - 1, 3])
    return gaps, leaks
