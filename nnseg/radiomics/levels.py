"""Turning a region's intensities into grey levels."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.kernels import kernel

MAX_BINS: Final = 1_000_000
MAX_FILLED_BINS: Final = 4_096  # All of a 12-bit CT at a bin width of 1. Co-occurrence grows with its square.


@dataclass(frozen=True, slots=True, eq=False)
class Levels:
    """Empty bins are left out, so that matrices stay small: rank `r` stands for the grey level `values[r - 1]`."""

    ranks: NDArray[np.uint16]  # One for each voxel, from 1.
    values: NDArray[np.floating]
    counts: NDArray[np.int64]


def discretise(intensities: NDArray, *, bin_width: float, bin_count: int | None) -> Levels:
    """Bins of a fixed width start at a multiple of it. A bin count, where there is one, overrules the width."""
    edges = _edges(intensities.min(), intensities.max(), bin_width, bin_count)
    bins, counts = np.empty(len(intensities), np.uint32), np.zeros(len(edges), np.int64)
    _fill_bins(intensities.astype(float, copy=False), edges.astype(float), bins, counts)
    filled = np.flatnonzero(counts)
    if len(filled) > MAX_FILLED_BINS:
        raise _too_many(len(filled), MAX_FILLED_BINS)
    return Levels((counts > 0).cumsum(dtype=np.uint16).take(bins), filled + 1.0, counts[filled])


def entropy_bits(shares: NDArray) -> NDArray:
    """Return the entropy along the last axis, which sums to 1."""
    return 0.0 - np.vecdot(shares, np.log2(np.maximum(shares, 1e-300)))


def _edges(lowest: np.generic, highest: np.generic, width: float, count: int | None) -> NDArray:
    if count is not None:
        return np.histogram_bin_edges(np.array([lowest, highest], float), count)[:-1]
    low, high = float(lowest.item()), float(highest.item())
    if (high - low) / width > MAX_BINS:
        raise _too_many(int(min((high - low) / width, 1e18)), MAX_BINS)
    return np.arange(low - low % width, high + 2 * width, width)


def _too_many(count: int, limit: int) -> NnsegError:
    return NnsegError(
        f"its intensities make {count:,} grey levels, past the limit of {limit:,}. "
        "Give --bin-count, such as 32, or a larger --bin-width."
    )


@kernel(lambda intensities, *_: 500 * len(intensities))
def _fill_bins(intensities: NDArray, lower_edges: NDArray, bins: NDArray, counts: NDArray) -> None:
    """Division finds the bin but for rounding, which the edges themselves settle."""
    last = lower_edges.shape[0] - 1
    span = lower_edges[last] - lower_edges[0]
    per_unit = last / span if span > 0 else 0.0
    for index in range(intensities.shape[0]):
        value = intensities[index]
        found = int((value - lower_edges[0]) * per_unit)
        if found > last:
            found = last
        while found > 0 and value < lower_edges[found]:
            found -= 1
        while found < last and value >= lower_edges[found + 1]:
            found += 1
        bins[index] = found
        counts[found] += 1
