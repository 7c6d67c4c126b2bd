"""nnU-Net's resampling, one axis at a time: cubic for scans, linear for labels and logits.

Each axis is a banded matrix, so a cubic resize is three thin matrix products and needs no spline filter.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Shape

_MOST_ANISOTROPY: Final = 3
_SPLINE_POLE: Final = math.sqrt(3) - 2  # Unser 1999, "Splines: a perfect fit".
_SPLINE_REACH: Final = 13  # Farther weights are below float32's precision.
_BAND_ROWS: Final = 32
_SLAB_VOXELS: Final = 1 << 21


class Taps(NamedTuple):
    """Along one axis, new voxel `i` lies `fraction[i]` of the way from old voxel `lower[i]` to `upper[i]`."""

    lower: NDArray[np.int64]
    upper: NDArray[np.int64]
    fraction: NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Resampling:
    """A change of shape that keeps the field of view. Along `coarse_axis` the nearest slice is taken.

    If it `averages`, an axis that shrinks is smoothed as it does, so that noise evens out and no thin line is missed.
    """

    old_shape: Shape
    new_shape: Shape
    coarse_axis: int | None
    averages: bool = False

    def taps(self) -> tuple[Taps, ...]:
        """Return each axis' linear interpolation."""
        sizes = zip(self.old_shape, self.new_shape, strict=True)
        return tuple(_taps(old, new, nearest=axis == self.coarse_axis) for axis, (old, new) in enumerate(sizes))

    def cubic(self, volume: NDArray, as_float32: Callable[[NDArray], NDArray]) -> NDArray[np.float32]:
        """Resize `as_float32(volume)`, converting a slab at a time so that no copy of the whole is made."""
        if self.old_shape == self.new_shape:
            return as_float32(volume)
        first = self.coarse_axis or 0
        volume = np.moveaxis(volume, first, 0)
        depth, *plane = self.new_shape[first], *(size for axis, size in enumerate(self.new_shape) if axis != first)
        resized, lowest, highest = _resize_planes(volume, plane, as_float32, self.averages)
        if self.coarse_axis is None:
            resized = _resize_axis(resized.reshape(len(volume), -1), depth, self.averages).reshape(self.new_shape)
            return resized.clip(lowest.min(), highest.max(), out=resized)
        resized.clip(lowest, highest, out=resized)
        return np.moveaxis(resized[_taps(len(volume), depth, nearest=True).lower], 0, first)


def find_coarse_axis(old_spacing_mm: Sequence[float], new_spacing_mm: Sequence[float]) -> int | None:
    """Return the one axis that is too coarse to interpolate along, by nnU-Net's rule.

    >>> find_coarse_axis((5, 1, 1), (1, 1, 1)), find_coarse_axis((3, 1, 1), (1, 1, 1))
    (0, None)
    """
    for spacing_mm in (list(old_spacing_mm), list(new_spacing_mm)):
        coarsest = max(spacing_mm)
        if coarsest / min(spacing_mm) > _MOST_ANISOTROPY:
            return spacing_mm.index(coarsest) if spacing_mm.count(coarsest) == 1 else None
    return None


def _positions(old: int, new: int) -> NDArray[np.float64]:
    return old / new * (np.arange(new) + 0.5) - 0.5


def _taps(old: int, new: int, *, nearest: bool) -> Taps:
    positions = _positions(old, new).clip(0, old - 1)
    if nearest:
        positions = np.floor(positions + 0.5)
    lower = np.floor(positions)
    return Taps(lower.astype(np.int64), np.ceil(positions).astype(np.int64), (positions - lower).astype(np.float32))


def _resize_planes(
    volume: NDArray, shape: Sequence[int], as_float32: Callable[[NDArray], NDArray], averages: bool
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the resized planes, and the range that each had before, to which nnU-Net clips the overshoot."""
    resized = np.empty((len(volume), *shape), np.float32)
    lowest, highest = np.empty((2, len(volume), 1, 1), np.float32)
    step = max(1, _SLAB_VOXELS // volume[0].size)
    for start in range(0, len(volume), step):
        part = slice(start, start + step)
        slab = as_float32(volume[part])
        lowest[part], highest[part] = slab.min((1, 2), keepdims=True), slab.max((1, 2), keepdims=True)
        rows = _resize_axis(slab, shape[0], averages).reshape(-1, slab.shape[2])
        resized[part] = _resize_axis(rows.T, shape[1], averages).T.reshape(-1, *shape)
    return resized, lowest, highest


def _resize_axis(values: NDArray, size: int, averages: bool) -> NDArray:
    """Resize the last axis but one."""
    if values.shape[-2] == size:
        return values
    resized = np.empty_like(values, shape=(*values.shape[:-2], size, values.shape[-1]))
    for new, old, weights in _bands(values.shape[-2], size, averages):
        np.matmul(weights, values[..., old, :], out=resized[..., new, :])
    return resized


@functools.lru_cache(maxsize=16)
def _bands(old: int, new: int, averages: bool) -> list[tuple[slice, slice, NDArray[np.float32]]]:
    """Return the blocks of the resizing matrix that are not zero. Beyond the edge, its voxel repeats."""
    positions = _positions(old, new)[:, None]
    is_averaged = averages and new < old
    reach = math.ceil(old / new) if is_averaged else _SPLINE_REACH
    sources = np.floor(positions) + np.arange(1 - reach, 1 + reach)
    weights = _tent((positions - sources) * new / old) if is_averaged else _cardinal_spline(positions - sources)
    sources = sources.clip(0, old - 1).astype(int)
    bands = []
    for start in range(0, new, _BAND_ROWS):
        rows = slice(start, start + _BAND_ROWS)
        first, last = sources[rows].min(), sources[rows].max()
        block = np.zeros((len(sources[rows]), last + 1 - first))
        np.add.at(block, (np.arange(len(block))[:, None], sources[rows] - first), weights[rows])
        block[np.abs(block) < 1e-12] = 0  # Subnormal products are slow.
        bands.append((rows, slice(first, last + 1), block.astype(np.float32)))
    return bands


def _tent(offsets: NDArray) -> NDArray:
    weights = (1 - np.abs(offsets)).clip(0)
    return weights / weights.sum(axis=-1, keepdims=True)


def _cardinal_spline(offsets: NDArray) -> NDArray:
    """The cubic spline that is 1 at 0, and 0 at every other whole number."""
    knots = np.floor(offsets)[..., None] + np.arange(-1, 3)
    distances = np.abs(offsets[..., None] - knots)
    b_spline = ((2 - distances).clip(0) ** 3 - 4 * (1 - distances).clip(0) ** 3) / 6
    return math.sqrt(3) * (b_spline * _SPLINE_POLE ** np.abs(knots)).sum(-1)
