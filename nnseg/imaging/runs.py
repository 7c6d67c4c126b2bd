"""A label map as runs: stretches of one label along a row.

Work on runs grows with the surface of what is labelled, and not with the scan or the number of labels.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.kernels import kernel, unsigned

# One (slice, row, first column, column after the last) for each run.
Runs = NDArray[np.int32]

_SLAB_VOXELS: Final = 1 << 20


def find_runs(labels: NDArray) -> tuple[Runs, NDArray]:
    """Return the runs of every label but 0 in the array's order, and the label of each.

    >>> runs, values = find_runs(np.array([[[7, 7, 0, 2]]]))
    >>> runs.tolist(), values.tolist()
    ([[0, 0, 0, 2], [0, 0, 3, 4]], [7, 2])
    """
    width = labels.shape[2]
    filled_rows = np.argwhere(labels.max(axis=2, initial=0))
    runs, values = [], []
    for rows in np.array_split(filled_rows, 1 + len(filled_rows) * width // _SLAB_VOXELS):
        padded = np.zeros((len(rows), width + 2), labels.dtype)
        padded[:, 1:-1] = labels[rows[:, 0], rows[:, 1]]
        flat = padded.reshape(-1)
        edges = np.flatnonzero(flat[1:] != flat[:-1])
        opening = np.flatnonzero(flat[edges + 1])
        starts, stops = edges[opening], edges[opening + 1]
        row, column = np.divmod(starts, width + 2)
        slab = np.empty((len(starts), 4), np.int32)
        slab[:, :2], slab[:, 2], slab[:, 3] = rows[row], column, column + stops - starts
        runs.append(slab)
        values.append(flat[starts + 1])
    return np.concatenate(runs), np.concatenate(values)


def paint_runs(canvas: NDArray, runs: Runs, values: NDArray | int, *, background_only: bool = False) -> None:
    """Write each run's value into `canvas`. With `background_only`, the first run to reach a voxel keeps it."""
    _paint(canvas, runs, np.full(len(runs), values, canvas.dtype), background_only)


@kernel(lambda canvas, runs, *_: 500 * len(runs) + 100 * int((runs[:, 3] - runs[:, 2]).sum()))
def _paint(canvas: NDArray, runs: Runs, values: NDArray, background_only: bool) -> None:
    for run in range(len(runs)):
        z, y, value = unsigned(runs[run, 0]), unsigned(runs[run, 1]), values[run]
        for x in range(unsigned(runs[run, 2]), unsigned(runs[run, 3])):
            old = canvas[z, y, x]
            canvas[z, y, x] = old if background_only and old else value
