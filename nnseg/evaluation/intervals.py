"""95% confidence intervals: Wilson's or exact for a proportion, and a bootstrap over patients for the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Final, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

ProportionMethod = Literal["wilson", "exact"]

RESAMPLES: Final = 2_000
TAIL: Final = 0.025
Z: Final = NormalDist().inv_cdf(1 - TAIL)
_BATCH: Final = 100


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its interval. What cannot be had is NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_ci_low": self.low, f"{name}_ci_high": self.high}


def proportion(count: int, total: int, method: ProportionMethod = "wilson") -> Estimate:
    """Return `count / total` with Wilson's interval, or Clopper and Pearson's exact one.

    >>> round(proportion(81, 263).low, 4)  # Newcombe 1998, Statistics in Medicine 17:857.
    0.2553
    """
    if not total:
        return Estimate()
    if method == "exact":
        from scipy.special import betaincinv

        low, high = betaincinv(count, total - count + 1, TAIL), betaincinv(count + 1, total - count, 1 - TAIL)
    else:
        centre, reach = count + Z**2 / 2, Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
        low, high = (centre - reach) / (total + Z**2), (centre + reach) / (total + Z**2)
    return Estimate(count / total, float(low) if count else 0.0, float(high) if count < total else 1.0)


def bootstrap(statistic: Callable[[NDArray], NDArray], patients: Sequence[str]) -> list[Estimate]:
    """Return each column of a statistic with its percentile interval, drawing whole patients with replacement.

    `patients` names the patient of each case. `statistic` takes (resample, case) weights, which say how often each
    case was drawn, and returns (resample, column) values, NaN where undefined. One patient gives no interval.
    The draws are seeded, and do not depend on the order of the cases.
    """
    names, owner = np.unique(np.asarray(patients, dtype=str), return_inverse=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        values = statistic(np.ones((1, len(owner))))[0].tolist()
        if len(names) < 2:
            return [Estimate(value) for value in values]
        draws = np.concatenate([statistic(counts[:, owner].astype(float)) for counts in _draw_counts(len(names))])
    return [_with_percentiles(value, column) for value, column in zip(values, draws.T, strict=True)]


def bootstrap_mean(values: ArrayLike, patients: Sequence[str]) -> Estimate:
    """Return the mean over cases, with its interval."""
    return bootstrap_ratios(np.reshape(values, (-1, 1)), np.ones((len(patients), 1)), patients)[0]


def bootstrap_ratios(numerators: ArrayLike, denominators: ArrayLike, patients: Sequence[str]) -> list[Estimate]:
    """Return, for each column of (case, column) arrays, the sum of the numerators over that of the denominators."""
    above, below = np.broadcast_arrays(np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float))
    estimates = bootstrap(lambda weights: (weights @ above) / (weights @ below), patients)
    # Where one patient holds a whole denominator, every resample gives the same ratio, which is no interval.
    return [
        estimate if count_patients(patients, column != 0) > 1 else Estimate(estimate.value)
        for estimate, column in zip(estimates, below.T, strict=True)
    ]


def count_patients(patients: Sequence[str], chosen: ArrayLike) -> int:
    return len({patients[index] for index in np.flatnonzero(chosen).tolist()})


@lru_cache(maxsize=4)
def _draw_counts(patient_count: int) -> tuple[NDArray[np.uint8], ...]:
    """Return how often each patient is drawn in each resample, in batches that bound the memory of a statistic."""
    generator = np.random.default_rng(0)
    offsets = np.arange(_BATCH)[:, None] * patient_count
    batches = (generator.integers(patient_count, size=(_BATCH, patient_count)) for _ in range(RESAMPLES // _BATCH))
    return tuple(
        np.bincount((drawn + offsets).ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.uint8)
        for drawn in batches
    )


def _with_percentiles(value: float, draws: NDArray) -> Estimate:
    defined = draws[np.isfinite(draws)]
    return Estimate(value, *np.quantile(defined, [TAIL, 1 - TAIL]).tolist()) if defined.size else Estimate(value)
