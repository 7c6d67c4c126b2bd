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


@njit(cache=True, nogil=True)
def choose_outputs(logits: NDArray, regions: bool) -> NDArray:
    """Return the winner of each pixel of (y, x, output) logits: 0 for background, and else 1 for the first label."""
    winners = np.empty(logits.shape[:2], np.uint16)
    for y in range(logits.shape[0]):
        for x in range(logits.shape[1]):
            winners[y, x] = _winner(logits[y, x], regions)
    return winners


@njit(cache=True, nogil=True)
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
    (lower, upper), (lower_winners, upper_winners) = planes, winners
    out = np.empty((len(rows.lower), len(columns.lower)), values.dtype)
    width, count = lower.shape[1:]
    line, mixed = np.empty((width, count), np.float32), np.empty(count, np.float32)
    line_winners, is_mixed = np.empty(width, np.uint16), np.empty(width, np.bool_)
    for y in range(len(out)):
        top, bottom, down = rows.lower[y], rows.upper[y], rows.fraction[y]
        for x in range(width):
            line_winners[x] = winner = lower_winners[top, x]
            is_mixed[x] = not winner == lower_winners[bottom, x] == upper_winners[top, x] == upper_winners[bottom, x]
            if is_mixed[x]:
                _mix(lower, upper, fraction, top, bottom, down, x, line)
                line_winners[x] = _winner(line[x], regions)
        seen, is_duel = -1, False
        for x in range(out.shape[1]):
            left, right, across = columns.lower[x], columns.upper[x], columns.fraction[x]
            winner, rival = line_winners[left], line_winners[right]
            if winner != rival:
                if left != seen:
                    for end in range(left, right + 1):
                        if not is_mixed[end]:
                            _mix(lower, upper, fraction, top, bottom, down, end, line)
                            is_mixed[end] = True
                    seen, is_duel = left, not regions and _is_duel(line, left, winner, rival)
                if is_duel:
                    own = _between(line[left, winner], line[right, winner], across)
                    other = _between(line[left, rival], line[right, rival], across)
                    winner = min(winner, rival) if own == other else winner if own > other else rival
                else:
                    for output in range(count):
                        mixed[output] = _between(line[left, output], line[right, output], across)
                    winner = _winner(mixed, regions)
            out[y, x] = values[winner]
    return out


@njit(inline="always")
def _mix(lower: NDArray, upper: NDArray, up: float, top: int, bottom: int, down: float, x: int, line: NDArray) -> None:
    for output in range(line.shape[1]):
        below = _between(lower[top, x, output], lower[bottom, x, output], down)
        line[x, output] = _between(below, _between(upper[top, x, output], upper[bottom, x, output], down), up)


@njit(inline="always")
def _is_duel(line: NDArray, left: int, winner: int, rival: int) -> bool:
    """A third output can win between the two ends only if, at each end, it beats the winner of the other."""
    thirds, at_left, at_right = 0, line[left, rival], line[left + 1, winner]
    for output in range(line.shape[1]):
        thirds += (line[left, output] > at_left) & (line[left + 1, output] > at_right)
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
