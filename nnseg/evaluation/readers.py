"""Readers, human or not, against the truth and each other: exact McNemar tests, Holm's correction and Cohen's kappa."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.evaluation.detection import Confusion
from nnseg.evaluation.intervals import Estimate, ProportionMethod, Z
from nnseg.runtime.tables import Row

Calls = Sequence[bool | None]


@dataclass(frozen=True, slots=True)
class Readings:
    """Each sequence runs over the same cases. None is a blank: its case is left out wherever that call is needed."""

    truth: Calls
    calls: Mapping[str, Calls]
    patients: Sequence[str]


@dataclass(frozen=True, slots=True)
class ReaderComparison:
    """The rows of `readers.csv`, `mcnemar.csv` and `kappa.csv`."""

    readers: tuple[Row, ...]
    mcnemar: tuple[Row, ...]
    kappa: tuple[Row, ...]


def compare_readers(readings: Readings, interval: ProportionMethod = "wilson") -> ReaderComparison:
    """Holm's family is every pair of readers on one measure."""
    truth = np.array(readings.truth, dtype=float)  # None becomes NaN.
    calls = {reader: np.array(column, dtype=float) for reader, column in readings.calls.items()}
    pairs = list(itertools.combinations(calls, 2))
    right = {reader: column == truth for reader, column in calls.items()}
    wrong = {reader: column == 1 - truth for reader, column in calls.items()}
    tests: list[Row] = []
    for on, chosen in {"accuracy": ~np.isnan(truth), "sensitivity": truth == 1, "specificity": truth == 0}.items():
        family = [
            {"first": first, "second": second, "on": on}
            | _mcnemar_row(right[first] & chosen, wrong[first] & chosen, right[second], wrong[second])
            for first, second in pairs
        ]
        tests += with_holm(family)
    return ReaderComparison(
        tuple({"reader": reader, **_reader_row(truth, column, interval)} for reader, column in calls.items()),
        tuple(tests),
        tuple({"first": first, "second": second, **_kappa_row(calls[first], calls[second])} for first, second in pairs),
    )


def mcnemar_p(only_first: int, only_second: int) -> float:
    """Return the exact, two-sided p-value from the two counts of discordant cases.

    >>> round(mcnemar_p(1, 7), 4)  # Fagerland and others 2013, BMC Medical Research Methodology 13:91.
    0.0703
    """
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def holm(p_values: ArrayLike) -> list[float]:
    """Return Holm's adjusted p-values. A NaN is no test: it stays, and does not count.

    >>> holm([0.04, 0.01, math.nan, 0.03])
    [0.06, 0.03, nan, 0.06]
    """
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted.tolist()


def with_holm(family: Sequence[Row]) -> list[Row]:
    """Return the rows with `p_holm` added after their `p_value`."""
    adjusted = holm(np.array([row["p_value"] for row in family], dtype=float))
    return [{**row, "p_holm": p_holm} for row, p_holm in zip(family, adjusted, strict=True)]


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Return kappa with the large-sample interval of Fleiss, Cohen and Everitt (1969), kept within -1 and 1."""
    found = Confusion.of(first, second)
    counts = np.array([[found.true_negatives, found.false_positives], [found.false_negatives, found.true_positives]])
    total = int(counts.sum())
    if total in counts.diagonal():  # No cases, or one answer only: chance explains everything.
        return Estimate()
    shares = counts / total
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    chance = rows @ columns
    kappa = float((shares.trace() - chance) / (1 - chance))
    if not (rows.all() and columns.all()):  # One side never varies, so kappa is 0 and the formula gives no width.
        return Estimate(kappa)
    influence = np.eye(2) - np.add.outer(columns, rows) * (1 - kappa)
    variance = ((shares * influence**2).sum() - (kappa - chance * (1 - kappa)) ** 2) / (1 - chance) ** 2 / total
    reach = Z * math.sqrt(max(variance, 0))
    return Estimate(kappa, max(kappa - reach, -1.0), min(kappa + reach, 1.0))


def paired_difference(only_first: int, only_second: int, total: int) -> Estimate:
    """Return the difference of two paired proportions, with the interval of Bonett and Price (2012).

    >>> difference = paired_difference(1, 7, 21)  # Fagerland and others 2014, Statistics in Medicine 33:2850.
    >>> round(difference.low, 3), round(difference.high, 3)
    (-0.508, -0.013)
    """
    if not total:
        return Estimate()
    first, second = (only_first + 1) / (total + 2), (only_second + 1) / (total + 2)
    reach = Z * math.sqrt((first + second - (first - second) ** 2) / (total + 2))
    low, high = max(first - second - reach, -1.0), min(first - second + reach, 1.0)
    return Estimate((only_first - only_second) / total, low, high)


def _reader_row(truth: NDArray, calls: NDArray, interval: ProportionMethod) -> Row:
    known = ~np.isnan(truth + calls)
    confusion = Confusion.of(truth[known], calls[known])
    row: dict[str, object] = {"n": int(known.sum()), "left_out": int((~known).sum()), **asdict(confusion)}
    for name, estimate in (confusion.rates(interval) | {"kappa": cohen_kappa(truth[known], calls[known])}).items():
        row |= estimate.columns(name)
    return row


def _mcnemar_row(first_right: NDArray, first_wrong: NDArray, second_right: NDArray, second_wrong: NDArray) -> dict:
    """A blank is neither right nor wrong."""
    shared = (first_right | first_wrong) & (second_right | second_wrong)
    only_first, only_second, total = (
        int(np.count_nonzero(cases)) for cases in (first_right & second_wrong, first_wrong & second_right, shared)
    )
    return {
        "n": total,
        "only_first_right": only_first,
        "only_second_right": only_second,
        **paired_difference(only_first, only_second, total).columns("difference"),
        "p_value": mcnemar_p(only_first, only_second) if total else math.nan,
    }


def _kappa_row(first: NDArray, second: NDArray) -> Row:
    shared = ~np.isnan(first + second)
    return {
        "n": int(shared.sum()),
        "agreement": float(np.mean(first[shared] == second[shared])) if shared.any() else math.nan,
        **cohen_kappa(first[shared], second[shared]).columns("kappa"),
    }
