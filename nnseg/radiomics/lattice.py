"""A region laid out for the texture kernels: one flat array with an empty border, so that a step is one addition."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.levels import Levels


@dataclass(frozen=True, slots=True, eq=False)
class Lattice:
    ranks: NDArray[np.uint16]  # 0 outside the region.
    places: NDArray[np.int64]  # Of the region's voxels in `ranks`, rising.
    levels: Levels
    shape: tuple[int, ...]
    sides: tuple[int, ...]  # Of the region's box, which is `shape` without the border.
    flat_axis: int | None  # For 2D extraction, the axis that no step crosses.

    @classmethod
    def of(cls, inside: NDArray[np.bool_], levels: Levels, *, border: int, flat_axis: int | None) -> "Lattice":
        padded = np.zeros([size + 2 * border for size in inside.shape], bool)
        padded[(slice(border, -border),) * 3] = inside
        places = np.flatnonzero(padded)
        ranks = np.zeros(padded.size, np.uint16)
        ranks[places] = levels.ranks
        return cls(ranks, places, levels, padded.shape, inside.shape, flat_axis)

    def directions(self, distances: tuple[int, ...] = (1,)) -> NDArray[np.int64]:
        """Return one of each two opposite directions: 13 in 3D and 4 in 2D, at distance 1."""
        return _directions(distances, self.flat_axis)

    def steps(self, distances: tuple[int, ...] = (1,)) -> NDArray[np.int64]:
        """Return the directions as steps in `ranks`, all positive."""
        return self.directions(distances) @ np.array([self.shape[1] * self.shape[2], self.shape[2], 1], np.int64)

    def steps_around(self, distances: tuple[int, ...] = (1,)) -> NDArray[np.int64]:
        steps = self.steps(distances)
        return np.concatenate([-steps, steps])


@cache
def _directions(distances: tuple[int, ...], flat_axis: int | None) -> NDArray[np.int64]:
    reach = range(-max(distances), max(distances) + 1)
    moves = itertools.product(*((0,) if axis == flat_axis else reach for axis in range(3)))
    return np.array([move for move in moves if move > (0, 0, 0) and max(map(abs, move)) in distances], np.int64)
