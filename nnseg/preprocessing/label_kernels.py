"""Linear resampling fused with the choice of a label. Where the neighbours agree, nothing is interpolated."""

from typing import Any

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
def _heaviest(corners: NDArray, weights: NDArray, z: Any, y: Any, x: Any) -> int:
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


@njit(cache=True, nogil=True)
def choose_outputs(logits: NDArray, regions: bool) -> NDArray:
    """Return the winner of each pixel of (y, x, output) logits: 0 for background, and else 1 for the first label."""
    winners = np.empty(logits.shape[:2], np.uint16)
    for y in range(logits.shape[0]):
        for x in range(logits.shape[1]):
            winners[y, x] = _winner(logits[y, x], regions)
    return winners


def resize_winners(
    planes: tuple[NDArray, NDArray],
    winners: tuple[NDArray, NDArray],
    fraction: float,
    rows: Taps,
    columns: Taps,
    regions: bool,
    values: NDArray,
) -> NDArray:
    """Return `values` of the winners of the resized plane that lies `fraction` of the way between two `planes`.

    An output that wins at both ends of a line wins all along it, so the result is exact.
    """
    width, count = planes[0].shape[1:]
    out = np.empty((len(rows.lower), len(columns.lower)), values.dtype)
    line = np.empty((width + 1, count), np.float32)  # The last entry is for a point between two others.
    _resize_winners(*planes, *winners, fraction, rows, columns, regions, values, line, np.empty(width, np.uint16), out)
    return out


# Without numba's runtime, which would count references to the arrays at every pixel.
@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def _resize_winners(
    lower: NDArray,
    upper: NDArray,
    lower_winners: NDArray,
    upper_winners: NDArray,
    up: float,
    rows: Taps,
    columns: Taps,
    regions: bool,
    values: NDArray,
    line: NDArray,
    line_winners: NDArray,
    out: NDArray,
) -> None:
    width = len(line_winners)
    for y in range(len(out)):
        top, bottom, down = rows.lower[y], rows.upper[y], rows.fraction[y]
        for x in range(width):
            winner = lower_winners[top, x]
            is_mixed = not winner == lower_winners[bottom, x] == upper_winners[top, x] == upper_winners[bottom, x]
            if is_mixed:
                _mix(lower, upper, up, top, bottom, down, x, line)
                winner = _winner(line[x], regions)
            line_winners[x] = winner
        seen, is_duel = -1, False
        for x in range(out.shape[1]):
            left, right, across = columns.lower[x], columns.upper[x], columns.fraction[x]
            winner, rival = line_winners[left], line_winners[right]
            if winner != rival:
                if left != seen:
                    _mix(lower, upper, up, top, bottom, down, left, line)
                    _mix(lower, upper, up, top, bottom, down, right, line)
                    seen, is_duel = left, not regions and _is_duel(line[left], line[right], winner, rival)
                if is_duel:
                    own = _between(line[left, winner], line[right, winner], across)
                    other = _between(line[left, rival], line[right, rival], across)
                    winner = min(winner, rival) if own == other else winner if own > other else rival
                else:
                    start, stop, point = line[left], line[right], line[width]
                    for output in range(len(point)):
                        point[output] = _between(start[output], stop[output], across)
                    winner = _winner(point, regions)
            out[y, x] = values[winner]


@njit(inline="always")
def _mix(lower: NDArray, upper: NDArray, up: float, top: int, bottom: int, down: float, x: int, line: NDArray) -> None:
    a, b, c, d, mixed = lower[top, x], lower[bottom, x], upper[top, x], upper[bottom, x], line[x]
    for output in range(len(mixed)):
        mixed[output] = _between(_between(a[output], b[output], down), _between(c[output], d[output], down), up)


@njit(inline="always")
def _is_duel(left: NDArray, right: NDArray, winner: int, rival: int) -> bool:
    """A third output can win between the two ends only if, at each end, it beats the winner of the other."""
    thirds, at_left, at_right = 0, left[rival], right[winner]
    for output in range(len(left)):
        thirds += (left[output] > at_left) & (right[output] > at_right)
    return thirds == 0


@njit(inline="always")
def _between(start: float, stop: float, fraction: float) -> float:
    return start + (stop - start) * fraction


@njit(inline="always")
def _winner(logits: NDArray, regions: bool) -> int:
    """Of labels the largest logit wins. Regions are painted in turn, so the last that is likely wins."""
    winner, most = 0, logits[0]
    if regions:
        for output in range(len(logits)):
            winner = output + 1 if logits[output] > 0 else winner
    else:
        for output in range(1, len(logits)):
            if logits[output] > most:
                winner, most = output, logits[output]
    return winner
