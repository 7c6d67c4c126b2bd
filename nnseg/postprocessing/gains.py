"""Telling a real gain in Dice from noise."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

ROUNDING: Final = 1e-12
LARGE_GAIN: Final = 0.01
_LEAST_CASES: Final = 3
_CONFIDENCE: Final = 0.95


def is_real_gain(gains: Sequence[float], least: float = 0) -> bool:
    """Judge the gain of each case. A large mean must reach its standard error, and a small one pass a paired t-test.

    No test has power on a few cases, so a large gain needs none: it always passes where no case loses.

    >>> [is_real_gain(gains) for gains in ([0.0006], [0.05], [0.002, 0.003, 0.002], [0.01, 0, 0], [0.3, -0.2])]
    [False, True, True, False, False]
    """
    count, mean = len(gains), float(np.mean(gains))
    if mean <= least + ROUNDING:
        return False
    error = float(np.std(gains, ddof=1)) / math.sqrt(count) if count > 1 else 0
    if mean + ROUNDING >= max(LARGE_GAIN, error):
        return True
    from scipy.special import stdtrit

    return count >= _LEAST_CASES and bool(mean > stdtrit(count - 1, _CONFIDENCE) * error)
