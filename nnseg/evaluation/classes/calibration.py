"""Whether a classifier's probabilities mean what they say."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.classes.calls import Calls, sum_by
from nnseg.evaluation.intervals import Estimate, bootstrap

BINS: Final = 10


@dataclass(frozen=True, slots=True)
class Reliability:
    """For each bin that holds a case: the mean probability, how often it came true, and the number of cases."""

    stated: NDArray[np.float64]
    observed: NDArray[np.float64]
    counts: NDArray[np.int_]


def reliability(probabilities: NDArray[np.float64], came_true: NDArray[np.bool_]) -> Reliability:
    bins = _bins(probabilities)
    counts, stated, observed = (np.bincount(bins, weights) for weights in (None, probabilities, came_true))
    held = counts > 0
    return Reliability(stated[held] / counts[held], observed[held] / counts[held], counts[held])


def score_calibration(calls: Calls) -> dict[str, Estimate]:
    """Return `ece`, of the largest probability (Guo et al. 2017), and `brier`, over the cases with probabilities.

    For two classes the Brier score is the usual one, from 0 to 1. For more it sums over the classes, up to 2.
    """
    if (given := calls.with_probabilities()) is None:
        return {"ece": Estimate(), "brier": Estimate()}
    scored, probabilities = given
    confidence, count = probabilities.max(axis=1), len(calls.classes)
    gaps, bins = confidence - (probabilities.argmax(axis=1) == scored.truth), _bins(confidence)
    squares = ((probabilities - np.eye(count)[scored.truth]) ** 2).sum(axis=1) / (2 if count == 2 else 1)

    def both(weights: NDArray) -> NDArray:
        sums = [np.abs(sum_by(bins, weights * gaps, BINS)).sum(axis=1), weights @ squares]
        return np.column_stack(sums) / weights.sum(axis=1, keepdims=True)

    return dict(zip(("ece", "brier"), bootstrap(both, scored.patients), strict=True))


def _bins(probabilities: NDArray[np.float64]) -> NDArray[np.int_]:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probabilities)
