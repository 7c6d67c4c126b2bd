"""From acquired planes, which may be tilted or unevenly spaced, to a square and even grid, and back.

No acquired value is interpolated. Each plane moves by whole pixels within itself and takes the nearest slice of the
grid, so it lies within half a voxel of its true place, and a mask returns to the acquired pixels exactly.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import LPS_TO_RAS, Grid

_EVEN_TOLERANCE: Final = 0.2  # Of a gap. Rounded positions stay below it, and one missing slice is above it.
_MOST_SLICES_PER_GAP: Final = 8


def nearest_whole(values: NDArray) -> NDArray[np.int64]:
    """Round, sending a half upward even where a file's few decimals leave it just short."""
    return np.floor(values + 0.501).astype(np.int64)


def is_even(depths_mm: NDArray) -> bool:
    even, step = np.linspace(depths_mm[0], depths_mm[-1], len(depths_mm), retstep=True)
    return len(depths_mm) < 3 or bool(np.abs(depths_mm - even).max() <= _EVEN_TOLERANCE * step)


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel planes in the order of their normal, in LPS millimetres."""

    origins: NDArray[np.float64]
    steps: NDArray  # As in `Plane.steps`.
    plane_shape: tuple[int, ...]
    lone_thickness_mm: float = 1.0  # Of a stack of one plane, which has no gap to measure.

    @classmethod
    def of_grid(cls, grid: Grid) -> Self:
        affine = LPS_TO_RAS @ grid.affine
        origins = affine[:3, 3] + np.arange(grid.shape[0])[:, None] * affine[:3, 0]
        return cls(origins, affine[:3, :3].T / [[grid.spacing_mm[0]], [1], [1]], grid.shape[1:], grid.spacing_mm[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.origins), *self.plane_shape)

    def coordinates(self, points: NDArray) -> NDArray[np.float64]:
        """Return (depth in millimetres, row, column), counted from the first plane's first pixel."""
        return (points - self.origins[0]) @ self._inverse_steps

    @cached_property
    def _inverse_steps(self) -> NDArray:
        return np.linalg.inv(self.steps)

    @cached_property
    def places(self) -> NDArray[np.float64]:
        return self.coordinates(self.origins)

    @cached_property
    def gap_mm(self) -> float:
        """The distance between the grid's slices."""
        depths = self.places[:, 0]
        if len(depths) == 1:
            return self.lone_thickness_mm
        if is_even(depths):
            return float(depths[-1] / (len(depths) - 1))
        gaps = np.diff(depths)
        # The mean of the smallest gaps, because one rounded position would make a single gap too small.
        smallest = max(gaps[gaps < 1.1 * gaps.min()].mean(), np.median(gaps) / _MOST_SLICES_PER_GAP)
        return float(depths[-1] / math.ceil(depths[-1] / smallest - 0.25))

    @cached_property
    def slices(self) -> NDArray[np.int64]:
        """The grid's slice that holds each plane."""
        return nearest_whole(self.places[:, 0] / self.gap_mm)

    @cached_property
    def _shifts(self) -> NDArray[np.int64]:
        return nearest_whole(self.places[:, 1:])

    @cached_property
    def grid(self) -> Grid:
        affine = np.eye(4)
        affine[:3, :3] = self.steps.T * [self.gap_mm, 1, 1]
        affine[:3, 3] = self.origins[0] + self._shifts.min(axis=0) @ self.steps[1:]
        return Grid.from_affine(
            (self.slices[-1] + 1, *(np.ptp(self._shifts, axis=0) + self.plane_shape)), LPS_TO_RAS @ affine
        )

    @property
    def tilt_degrees(self) -> float:
        """0 unless some plane had to be moved."""
        depth, *sideways = self.places[-1] * np.linalg.norm(self.steps, axis=1)
        return math.degrees(math.atan2(math.hypot(*sideways), depth)) if self._shifts.any() else 0.0

    def image_on_grid(self, planes: NDArray) -> NDArray:
        """Fill the corners that a tilt leaves with the lowest value, and the slices between planes linearly."""
        if self.grid.shape == self.shape:
            return planes
        voxels = self._placed(planes, np.nanmin(planes))
        for below, above in pairwise(self.slices.tolist()):
            for index in range(below + 1, above):
                share = np.float32((index - below) / (above - below))
                between = voxels[below] * (1 - share) + voxels[above] * share
                voxels[index] = between if voxels.dtype.kind == "f" else np.rint(between)
        return voxels

    def labels_on_grid(self, planes: NDArray) -> NDArray:
        """Give each slice between planes the labels of the nearest."""
        if self.grid.shape == self.shape:
            return planes
        nearest = np.abs(np.arange(self.grid.shape[0])[:, None] * self.gap_mm - self.places[:, 0]).argmin(axis=1)
        nearest[self.slices] = np.arange(len(self.slices))
        return self._placed(planes, 0)[self.slices[nearest]]

    def planes_from_grid(self, voxels: NDArray) -> list[NDArray]:
        return [voxels[window] for window in self._windows()]

    def _placed(self, planes: NDArray, fill: float) -> NDArray:
        voxels = np.full(self.grid.shape, fill, planes.dtype)
        for plane, window in zip(planes, self._windows(), strict=True):
            voxels[window] = plane
        return voxels

    def _windows(self) -> list[tuple[int, slice, slice]]:
        rows, columns = self.plane_shape
        starts = (self._shifts - self._shifts.min(axis=0)).tolist()
        return [
            (index, slice(row, row + rows), slice(column, column + columns))
            for index, (row, column) in zip(self.slices.tolist(), starts, strict=True)
        ]
