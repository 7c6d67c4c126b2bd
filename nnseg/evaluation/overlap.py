"""How many voxels two label maps share, for each label or union of labels."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

_CHUNK_VOXELS: Final = 1 << 19  # Small enough to stay in the processor's cache.

# The number of voxels for each (predicted label, reference label), background on both sides left out.
VoxelTable = Mapping[tuple[int, int], int]


@dataclass(frozen=True, slots=True)
class Overlap:
    """Counts of voxels."""

    predicted: int = 0
    reference: int = 0
    shared: int = 0

    @property
    def dice(self) -> float:
        """0 for a miss. NaN where the reference is empty, as in MONAI: such a case counts toward specificity."""
        return 2 * self.shared / (self.predicted + self.reference) if self.reference else math.nan


def dice_by_label(prediction: NDArray, reference: NDArray) -> dict[int, float]:
    """Return the Dice of each label that the reference has.

    >>> dice_by_label(np.array([1, 1, 0, 9]), np.array([1, 0, 205, 0]))
    {1: 0.6666666666666666, 205: 0.0}
    """
    overlaps = overlap_by_label(cross_tabulate(prediction, reference))
    return {label: overlap.dice for label, overlap in overlaps.items() if overlap.reference}


def cross_tabulate(prediction: NDArray, reference: NDArray) -> VoxelTable:
    table: Counter[tuple[int, int]] = Counter()
    for _, lengths, predicted, true in joint_runs(prediction, reference):
        keys, inverse = np.unique(predicted.astype(np.int64) << 32 | true, return_inverse=True)
        for key, count in zip(keys.tolist(), np.bincount(inverse, lengths).tolist(), strict=True):
            table[divmod(key, 1 << 32)] += int(count)
    return table


def joint_runs(first: NDArray, second: NDArray) -> Iterator[tuple[NDArray, NDArray, NDArray, NDArray]]:
    """Yield, a chunk at a time, the stretches of the flattened maps in which neither changes and one is not 0.

    Each item holds their flat starts, their lengths, and their value in each map.
    """
    if first.shape != second.shape:
        raise ValueError(f"Label maps of shapes {first.shape} and {second.shape} cannot be compared.")
    first, second = first.reshape(-1), second.reshape(-1)
    for offset in range(0, first.size, _CHUNK_VOXELS):
        one, other = first[offset : offset + _CHUNK_VOXELS], second[offset : offset + _CHUNK_VOXELS]
        edges = np.r_[0, np.flatnonzero((one[1:] != one[:-1]) | (other[1:] != other[:-1])) + 1, len(one)]
        filled = (one[edges[:-1]] != 0) | (other[edges[:-1]] != 0)
        if filled.any():
            starts = edges[:-1][filled]
            yield starts + offset, np.diff(edges)[filled], one[starts], other[starts]


def overlap_by_label(table: VoxelTable) -> dict[int, Overlap]:
    """Return the overlap of each label that either map has."""
    predicted: Counter[int] = Counter()
    reference: Counter[int] = Counter()
    for (predicted_label, reference_label), count in table.items():
        predicted[predicted_label] += count
        reference[reference_label] += count
    labels = sorted({*predicted, *reference} - {0})
    return {label: Overlap(predicted[label], reference[label], table.get((label, label), 0)) for label in labels}


def overlap_of_region(table: VoxelTable, labels: Collection[int]) -> Overlap:
    """Return the overlap of `labels` taken together."""
    return Overlap(
        sum(count for (predicted, _), count in table.items() if predicted in labels),
        sum(count for (_, true), count in table.items() if true in labels),
        sum(count for (predicted, true), count in table.items() if predicted in labels and true in labels),
    )
