"""Linear resampling fused with the choice of a label. Where the neighbours agree, nothing is interpolated."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nnseg.preprocessing.resampling import Taps


@njit(cache=True, nogil=True)
def resize_labels(labels: NDArray, planes: Taps, rows: Taps, columns: Taps, out: NDArray) -> None:
    """Give each voxel the label whose interpolated indicator is largest. A tie goes to the nearest voxel."""
    corners, weights = np.empty(8, labels.dtype), np.empty(8)
    for z, y in np.ndindex(out.shape[:2]):
        lower, upper = labels[planes.lower[z]], labels[planes.upper[z]]
        a, b, c, d = lower[rows.lower[y]], lower[rows.upper[y]], upper[rows.lower[y]], upper[rows.upper[y]]
        for x in range(out.shape[2]):
            i, j = columns.lower[x], columns.upper[x]
            label = a[i]
            if label == a[j] == b[i] == b[j] == c[i] == c[j] == d[i] == d[j]:
                out[z, y, x] = label
                continue
            corners[0], corners[1], corners[2], corners[3] = a[i], a[j], b[i], b[j]
            corners[4], corners[5], corners[6], corners[7] = c[i], c[j], d[i], d[j]
            out[z, y, x] = _heaviest(corners, weights, planes.fraction[z], rows.fraction[y], columns.fraction[x])


@njit(cache=True, nogil=True)
def _heaviest(corners: NDArray, weights: NDArray, z: float, y: float, x: float) -> int:
    for corner in range(8):
        weights[corner] = (z if corner & 4 else 1 - z) * (y if corner & 2 else 1 - y) * (x if corner & 1 else 1 - x)
    nearest = 4 * (z >= 0.5) + 2 * (y >= 0.5) + (x >= 0.5)
    best, most = corners[nearest], 0.0
    for step in range(8):
        label, total = corners[nearest ^ step], 0.0
        for corner in range(8):
            total += weights[corner] * (corners[corner] == label)
        if total > most + 1e-6:
            best, most = label, total
    return best
