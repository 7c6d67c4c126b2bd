"""How many voxels two label maps share, for each label."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.limits import require_labels_within_limit

_CHUNK_VOXELS: Final = 1 << 19  # Small enough to stay in the processor's cache.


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
    overlaps = overlap_by_label(prediction, reference)
    return {label: overlap.dice for label, overlap in overlaps.items() if overlap.reference}


def overlap_by_label(prediction: NDArray, reference: NDArray, what: object = "This case") -> dict[int, Overlap]:
    """Return the overlap of each label that either map has."""
    if prediction.shape != reference.shape:
        raise ValueError(f"Label maps of shapes {prediction.shape} and {reference.shape} cannot be compared.")
    predicted, true, shared = Counter[int](), Counter[int](), Counter[int]()
    table = _cross_tabulated(prediction.reshape(-1), reference.reshape(-1), what)
    for (predicted_label, true_label), count in table.items():
        predicted[predicted_label] += count
        true[true_label] += count
        shared[true_label] += count * (predicted_label == true_label)
    return {label: Overlap(predicted[label], true[label], shared[label]) for label in sorted({*predicted, *true} - {0})}


def _cross_tabulated(first: NDArray, second: NDArray, what: object) -> Counter[tuple[int, int]]:
    """Count each pair of values. Masks hold long stretches in which neither changes, and each is counted at once."""
    table = Counter[tuple[int, int]]()
    for offset in range(0, first.size, _CHUNK_VOXELS):
        one, other = first[offset : offset + _CHUNK_VOXELS], second[offset : offset + _CHUNK_VOXELS]
        starts = np.append(0, np.flatnonzero((one[1:] != one[:-1]) | (other[1:] != other[:-1])) + 1)
        keys, inverse = np.unique(one[starts].astype(np.int64) << 32 | other[starts], return_inverse=True)
        counts = np.bincount(inverse, np.diff(starts, append=len(one)))
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            table[divmod(key, 1 << 32)] += int(count)
        require_labels_within_limit(len({label for pair in table for label in pair} - {0}), what)
    return table
