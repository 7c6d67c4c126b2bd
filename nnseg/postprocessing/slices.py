"""Which axis of a mask counts the slices that the scanner acquired."""

import itertools
import math

import numpy as np

from nnseg.imaging.grid import Grid
from nnseg.imaging.orientation import AxisOrder


def slice_axis(grid: Grid) -> int:
    """Return the same direction in the patient for every axis layout of one scan.

    Pixels are square, so the slices lie across the axis whose spacing differs, be it thicker or thinner. Where all
    three differ they lie across the coarsest, and where none does they are axial.

    >>> [slice_axis(Grid.from_spacing((9, 9, 9), spacing_mm=mm)) for mm in [(1, 1, 5), (1, 0.5, 1), (1, 1, 1)]]
    [2, 1, 0]
    """
    axial_first = AxisOrder.to_ras(grid).source
    spacing_mm = grid.spacing_mm
    if 1 in grid.shape:
        return next(axis for axis in axial_first if grid.shape[axis] == 1)
    for one, two in itertools.combinations(reversed(axial_first), 2):
        if math.isclose(spacing_mm[one], spacing_mm[two], rel_tol=1e-3):
            return 3 - one - two
    return int(np.argmax(spacing_mm))
