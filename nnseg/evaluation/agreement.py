"""Bland and Altman's agreement between two measurements of the same things (Lancet 1986, 327:307)."""

import math
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.evaluation.intervals import TAIL, Estimate

_SPREAD: Final = 1.96  # The limits' multiple of the standard deviation, as papers and statsmodels have it.


@dataclass(frozen=True, slots=True, eq=False)
class Agreement:
    """Differences are first minus second. 95% of them are expected between the two limits."""

    means: NDArray[np.float64]
    differences: NDArray[np.float64]
    bias: Estimate
    sd: float = math.nan
    lower_limit: Estimate = field(default_factory=Estimate)
    upper_limit: Estimate = field(default_factory=Estimate)

    def columns(self) -> dict[str, float]:
        return {
            "n": len(self.differences),
            **self.bias.columns("bias"),
            "sd": self.sd,
            **self.lower_limit.columns("lower_limit"),
            **self.upper_limit.columns("upper_limit"),
        }


def bland_altman(first: ArrayLike, second: ArrayLike, *, in_percent: bool = False) -> Agreement:
    """Pairs with a value that is not finite are left out. Limits and intervals need two pairs.

    `in_percent` takes each difference as a share of the pair's mean, which must not be 0.
    """
    both = np.array([first, second], dtype=float)
    both = both[:, np.isfinite(both).all(axis=0)]
    means, differences = both.mean(axis=0), both[0] - both[1]
    differences = 100 * differences / means if in_percent else differences
    count = len(differences)
    if count < 2:
        return Agreement(means, differences, Estimate(*differences.tolist()))
    from scipy.special import stdtrit

    bias, sd = float(differences.mean()), float(differences.std(ddof=1))

    def estimate(value: float, variance_ratio: float) -> Estimate:
        reach = float(stdtrit(count - 1, 1 - TAIL)) * sd * math.sqrt(variance_ratio)
        return Estimate(value, value - reach, value + reach)

    limit_ratio = 1 / count + _SPREAD**2 / (2 * (count - 1))  # Bland and Altman 1999, Stat Methods Med Res 8:135.
    lower, upper = (estimate(bias + sign * _SPREAD * sd, limit_ratio) for sign in (-1, 1))
    return Agreement(means, differences, estimate(bias, 1 / count), sd, lower, upper)
