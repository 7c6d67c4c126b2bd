"""The one eigenvalue that the maximal correlation needs. Finding them all took half of a small lesion's time."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.kernels import helper, kernel

_STEPS_BETWEEN_TESTS = 10
_SETTLED = 1e-13


def spectral_radii(matrices: NDArray) -> NDArray:
    """Return the largest size of an eigenvalue of each symmetric matrix. None may exceed 1."""
    size = matrices.shape[1]
    radii, tridiagonal = np.empty(len(matrices)), np.empty((2, 4 * size + 2 * _STEPS_BETWEEN_TESTS))
    _lanczos(matrices, _start(size), np.empty((3, size)), tridiagonal, radii)
    return radii


@lru_cache(maxsize=256)
def _start(size: int) -> NDArray:
    vector = np.random.default_rng(0).normal(size=size)
    return vector / np.linalg.norm(vector)


@kernel(lambda matrices, *_: 4_000 * matrices.size, fastmath={"reassoc", "contract"})
def _lanczos(matrices: NDArray, start: NDArray, vectors: NDArray, tridiagonal: NDArray, radii: NDArray) -> None:
    """Grow each matrix's tridiagonal form until its radius, which can only rise, stays where it is."""
    size = start.shape[0]
    for index in range(matrices.shape[0]):
        for row in range(size):
            vectors[0, row], vectors[1, row] = 0.0, start[row]
        radius, link = 0.0, 0.0
        for step in range(tridiagonal.shape[1]):
            diagonal = 0.0
            for row in range(size):
                product = -link * vectors[0, row]
                for column in range(size):
                    product += matrices[index, row, column] * vectors[1, column]
                vectors[2, row] = product
                diagonal += product * vectors[1, row]
            tridiagonal[0, step], tridiagonal[1, step] = diagonal, link * link
            squares = 0.0
            for row in range(size):
                vectors[2, row] -= diagonal * vectors[1, row]
                squares += vectors[2, row] * vectors[2, row]
            link = squares**0.5
            if link < _SETTLED or (step + 1) % _STEPS_BETWEEN_TESTS == 0:
                before, radius = radius, _radius(tridiagonal, step + 1, radius)
                if link < _SETTLED or radius - before < 2 * _SETTLED:
                    break
            for row in range(size):
                vectors[0, row], vectors[1, row] = vectors[1, row], vectors[2, row] * (1 / link)
        radii[index] = radius


@helper
def _radius(tridiagonal: NDArray, size: int, low: float) -> float:
    """Bisect from `low`, which mostly stays. x exceeds the radius of T where x - T and x + T are positive definite."""
    high, trial = 1.001, low + _SETTLED
    while high - low > 1.5 * _SETTLED:
        row, minus, plus = 0, 1.0, 1.0
        while row < size and minus > 0 and plus > 0:
            minus = trial - tridiagonal[0, row] - tridiagonal[1, row] / minus
            plus = trial + tridiagonal[0, row] - tridiagonal[1, row] / plus
            row += 1
        if minus <= 0 or plus <= 0:
            low = trial
        else:
            high = trial
        trial = (low + high) / 2
    return low
