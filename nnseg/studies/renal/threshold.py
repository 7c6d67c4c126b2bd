"""The threshold filter: what is brighter than one grey level, such as bone and metal, is an artefact."""

from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from nnseg.datasets.squares import Squares

WHITE: Final = 255
_SMOOTHING_LEVELS: Final = 3
_LEAST_DEPTH: Final = 1.2  # How many times commoner the grey levels on both sides of a valley must get.


def histogram(squares: Squares) -> NDArray[np.int_]:
    """Count the pixels at each grey level. A coloured pixel has the level of its brightest channel."""
    return np.sum([np.bincount(square.max(axis=0).ravel(), minlength=WHITE + 1) for square in squares], axis=0)


def find_threshold(counts: NDArray[np.int_]) -> int:
    """Return the bottom of the deepest valley in the brighter half of what is not black, or white if there is none.

    Otsu's method would cut through the tissue, and take kidneys that hold contrast along with the bone.
    """
    middle = 1 + int(np.searchsorted(counts[1:].cumsum(), counts[1:].sum() / 2))
    curve = gaussian_filter1d(counts[middle:].astype(float), _SMOOTHING_LEVELS) + 1
    rims = np.minimum(np.maximum.accumulate(curve), np.maximum.accumulate(curve[::-1])[::-1])
    depths = rims / curve
    deepest = np.flatnonzero(depths == depths.max())
    return middle + int(deepest[len(deepest) // 2]) if depths.max() >= _LEAST_DEPTH else WHITE


def without_artefacts(squares: Squares, threshold: int) -> Squares:
    """Turn black what is brighter than `threshold`.

    >>> without_artefacts(np.array([[[[90, 200, 201]]]], np.uint8), 200).ravel().tolist()
    [90, 200, 0]
    """
    return squares * (squares.max(axis=1, keepdims=True) <= threshold)
