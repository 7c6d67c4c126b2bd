"""Calls of positive or negative against the truth: the confusion matrix, the ROC curve and its area."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.evaluation.intervals import (
    Estimate,
    ProportionMethod,
    bootstrap,
    bootstrap_ratios,
    count_patients,
    proportion,
)

Count = TypeVar("Count", int, NDArray)


@dataclass(frozen=True, slots=True)
class Confusion:
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def of(cls, truth: ArrayLike, calls: ArrayLike) -> Self:
        return cls(*(int(np.count_nonzero(cell)) for cell in _cells(truth, calls)))

    @property
    def positives(self) -> int:
        return self.true_positives + self.false_negatives

    @property
    def negatives(self) -> int:
        return self.true_negatives + self.false_positives

    def rates(self, method: ProportionMethod = "wilson") -> dict[str, Estimate]:
        """Return `sensitivity`, `specificity`, `accuracy`, `ppv` and `npv`. One with no cases behind it is NaN."""
        fractions = _fractions(self.true_positives, self.false_positives, self.false_negatives, self.true_negatives)
        return {name: proportion(count, total, method) for name, (count, total) in fractions.items()}


@dataclass(frozen=True, slots=True)
class Roc:
    """At each threshold, highest first, a case is called positive if its score is that high or higher.

    The curve runs from (0, 0) through these points; the last is (1, 1).
    """

    thresholds: NDArray[np.float64]
    false_positive_rates: NDArray[np.float64]
    sensitivities: NDArray[np.float64]


def rates_by_patient(truth: ArrayLike, calls: ArrayLike, patients: Sequence[str]) -> dict[str, Estimate]:
    """Return the rates of `Confusion.rates`, with intervals that allow for several cases from one patient."""
    fractions = _fractions(*(cell.astype(int) for cell in _cells(truth, calls)))
    counts, totals = (np.column_stack(part) for part in zip(*fractions.values(), strict=True))
    return dict(zip(fractions, bootstrap_ratios(counts, totals, patients), strict=True))


def roc_curve(truth: ArrayLike, scores: ArrayLike) -> Roc:
    """`truth` must hold both classes."""
    positive = np.asarray(truth, dtype=bool)
    thresholds, rank = np.unique(np.asarray(scores, dtype=float), return_inverse=True)
    false, true = (np.bincount(rank[side], minlength=len(thresholds))[::-1].cumsum() for side in (~positive, positive))
    return Roc(thresholds[::-1], false / false[-1], true / true[-1])


def auc(truth: ArrayLike, scores: ArrayLike, patients: Sequence[str]) -> Estimate:
    """Return the area under the ROC curve, with ties counted half. An interval needs two patients of each class."""
    positive = np.asarray(truth, dtype=bool)
    if positive.all() or not positive.any():
        return Estimate()
    (estimate,) = bootstrap(area_statistic(positive, scores), patients)
    fewest_patients = min(count_patients(patients, side) for side in (positive, ~positive))
    return estimate if fewest_patients > 1 else Estimate(estimate.value)


def area_statistic(truth: ArrayLike, scores: ArrayLike) -> Callable[[NDArray], NDArray]:
    """Return the area under the ROC curve as a statistic for `bootstrap`."""
    positive, values = np.asarray(truth, dtype=bool), np.asarray(scores, dtype=float)
    negatives = np.flatnonzero(~positive)[np.argsort(values[~positive])]
    below, up_to = (np.searchsorted(values[negatives], values[positive], side) for side in ("left", "right"))

    def area(weights: NDArray) -> NDArray:
        passed = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
        wins = (weights[:, positive] * (passed[:, below] + passed[:, up_to]) / 2).sum(axis=1)
        return (wins / (weights[:, positive].sum(axis=1) * passed[:, -1]))[:, None]

    return area


def _cells(truth: ArrayLike, calls: ArrayLike) -> tuple[NDArray[np.bool_], ...]:
    positive, called = np.asarray(truth, dtype=bool), np.asarray(calls, dtype=bool)
    return positive & called, ~positive & called, positive & ~called, ~positive & ~called


def _fractions(hits: Count, false_alarms: Count, misses: Count, rejections: Count) -> dict[str, tuple[Count, Count]]:
    return {
        "sensitivity": (hits, hits + misses),
        "specificity": (rejections, rejections + false_alarms),
        "accuracy": (hits + rejections, hits + false_alarms + misses + rejections),
        "ppv": (hits, hits + false_alarms),
        "npv": (rejections, rejections + misses),
    }
