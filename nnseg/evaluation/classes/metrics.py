"""The metrics of a classifier's calls, with intervals.

A case with no call is wrong for every class: it is missed, and it is never a true negative.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.classes.calibration import score_calibration
from nnseg.evaluation.classes.calls import NO_CALL, Calls, sum_by
from nnseg.evaluation.detection import area_statistic, auc
from nnseg.evaluation.intervals import Estimate, ProportionMethod, bootstrap, count_patients, proportion

RATES: Final = ("precision", "sensitivity", "specificity", "f1")
OVERALL: Final = ("accuracy", "balanced_accuracy", *RATES, "mcc")
FEWEST_RESAMPLED: Final = 5  # Patients. Fewer give only a handful of different resamples.


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassScores:
    """`overall` has OVERALL, "auc", "ece" and "brier", and each of `by_class` has RATES and "auc", against all others.

    The overall RATES and AUC are those of the class `positive` or, without one, means over the classes that occur.
    """

    calls: Calls
    positive: int | None
    overall: Mapping[str, Estimate]
    by_class: Sequence[Mapping[str, Estimate]]


def measure(calls: Calls, positive: int | None) -> dict[str, float]:
    """Return OVERALL, without intervals."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return dict(zip(OVERALL, _statistics(calls, positive, np.ones((1, len(calls))))[0].tolist(), strict=False))


def score_calls(calls: Calls, positive: int | None, method: ProportionMethod = "wilson") -> ClassScores:
    """Intervals resample whole patients. Where no patient has two cases, a proportion's is by `method`."""
    resampled = bootstrap(lambda weights: _statistics(calls, positive, weights), calls.patients)
    estimates = [_if_telling(each, calls) for each in resampled]
    overall = dict(zip(OVERALL, estimates, strict=False))
    overall["accuracy"] = _share(overall["accuracy"], calls, np.ones(len(calls), bool), method)
    by_class = []
    for index in range(len(calls.classes)):
        rates = dict(zip(RATES, estimates[len(OVERALL) + index :: len(calls.classes)], strict=True))
        is_member = calls.truth == index
        among = {"precision": calls.predicted == index, "sensitivity": is_member, "specificity": ~is_member}
        rates |= {name: _share(rates[name], calls, cases, method) for name, cases in among.items()}
        by_class.append(rates | {"auc": _auc(calls, index)})
    overall |= {"auc": _mean_auc(calls)} if positive is None else by_class[positive]
    overall |= {name: _if_telling(each, calls) for name, each in score_calibration(calls).items()}
    return ClassScores(calls=calls, positive=positive, overall=overall, by_class=by_class)


def _statistics(calls: Calls, positive: int | None, weights: NDArray) -> NDArray:
    """Return, for each row of (resample, case) weights, OVERALL and then each of RATES for every class."""
    count, is_called = len(calls.classes), calls.predicted != NO_CALL
    members = sum_by(calls.truth, weights, count)
    answered = sum_by(calls.truth, weights * is_called, count)
    hits = sum_by(calls.truth, weights * (calls.predicted == calls.truth), count)
    called = sum_by(np.where(is_called, calls.predicted, 0), weights * is_called, count)
    total, right, all_answered = (each.sum(axis=1, keepdims=True) for each in (members, hits, answered))
    rejections = all_answered - answered - (called - hits)
    rates = [hits / called, hits / members, rejections / (total - members), 2 * hits / (members + called)]

    def mean(rate: NDArray) -> NDArray:  # A class that is never called has a precision of 0, as in scikit-learn.
        return (np.nan_to_num(rate) * (members > 0)).sum(axis=1) / (members > 0).sum(axis=1)

    means = [mean(rate) for rate in rates]
    means[2] = np.where((members > 0).sum(axis=1) > 1, means[2], np.nan)  # One class has no negatives.
    leading = means if positive is None else [rate[:, positive] for rate in rates]
    mcc = _mcc(members, np.column_stack([called, total - all_answered]), right[:, 0])
    return np.column_stack([right / total, means[1], *leading, mcc, *rates])


def _mcc(members: NDArray, called: NDArray, right: NDArray) -> NDArray:
    """Gorodkin's form for any number of classes. Calls that are all alike score 0."""
    total = members.sum(axis=1)
    of_truth, of_calls = (total**2 - (counts**2).sum(axis=1) for counts in (members, called))
    covariance = right * total - (members * called[:, :-1]).sum(axis=1)
    return np.where(of_truth > 0, np.nan_to_num(covariance / np.sqrt(of_truth * of_calls)), np.nan)


def _share(resampled: Estimate, calls: Calls, among: NDArray[np.bool_], method: ProportionMethod) -> Estimate:
    """Give a proportion the interval of a count wherever that is sound."""
    cases, patients = int(among.sum()), count_patients(calls.patients, among)
    if cases == patients or resampled.value in (0, 1):
        return proportion(round(resampled.value * patients) if cases else 0, patients, method)
    return resampled if patients >= FEWEST_RESAMPLED else Estimate(resampled.value)


def _auc(calls: Calls, index: int) -> Estimate:
    if (given := calls.with_probabilities()) is None:
        return Estimate()
    scored, probabilities = given
    return _if_telling(auc(scored.truth == index, probabilities[:, index], scored.patients), scored)


def _mean_auc(calls: Calls) -> Estimate:
    if (given := calls.with_probabilities()) is None or len(present := np.unique(given[0].truth)) < 2:
        return Estimate()
    scored, probabilities = given
    areas = [area_statistic(scored.truth == index, probabilities[:, index]) for index in present]
    (mean,) = bootstrap(lambda weights: np.mean([area(weights) for area in areas], axis=0), scored.patients)
    return _if_telling(mean, scored)


def _if_telling(estimate: Estimate, calls: Calls) -> Estimate:
    """Resamples that all agree, as they do when no call is wrong, show nothing about the uncertainty."""
    is_telling = estimate.low != estimate.high and calls.patient_count >= FEWEST_RESAMPLED
    return estimate if is_telling else Estimate(estimate.value)
