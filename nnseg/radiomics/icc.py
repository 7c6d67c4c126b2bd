"""Intraclass correlations with 95% intervals, for many features at once.

The forms and intervals are McGraw and Wong's (Psychological Methods 1996, 1:30), under pingouin's names.
"""

import re
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.errors import NnsegError

FORMS: Final = {
    "ICC(1,1)": "one-way random effects, absolute agreement, single measurement",
    "ICC(A,1)": "two-way effects, absolute agreement, single measurement",
    "ICC(C,1)": "two-way effects, consistency, single measurement",
    "ICC(1,k)": "one-way random effects, absolute agreement, mean of the measurements",
    "ICC(A,k)": "two-way effects, absolute agreement, mean of the measurements",
    "ICC(C,k)": "two-way effects, consistency, mean of the measurements",
}
DEFAULT_FORM: Final = "ICC(A,1)"
FEWEST_CASES: Final = 3

_UPPER_TAIL: Final = 0.975
_ROUNDING: Final = 1e-12  # Values this close, relative to their size, differ only by rounding.


class Icc(NamedTuple):
    """One entry for each feature. NaN where there are too few cases, or nothing varies."""

    n: NDArray
    value: NDArray
    low: NDArray
    high: NDArray


def form_named(text: str) -> str:
    """Return the form's full name. Shrout and Fleiss's numbers are understood too.

    >>> [form_named(text) for text in ("1,1", "a1", "ICC(2,1)", "ICC3k", "ICC1")]
    ['ICC(1,1)', 'ICC(A,1)', 'ICC(A,1)', 'ICC(C,k)', 'ICC(1,1)']
    """
    match = re.fullmatch(r"(?:ICC)?([123AC])([1K]?)", re.sub(r"[\s(),_-]", "", text.upper()))
    if not match:
        raise NnsegError(f"{text}: there is no such form of ICC. Use one of {', '.join(FORMS)}.")
    return f"ICC({match[1].replace('2', 'A').replace('3', 'C')},{match[2].lower() or 1})"


def intraclass_correlation(values: NDArray, form: str = DEFAULT_FORM) -> Icc:
    """`values` is (feature, case, rater). A case that lacks a value is left out of that feature only."""
    complete = np.isfinite(values).all(axis=2, keepdims=True)
    n, k = complete.sum(axis=(1, 2)), values.shape[2]
    with np.errstate(divide="ignore", invalid="ignore"):
        cases, raters, error = _mean_squares(np.where(complete, values, 0), complete, n)
        if form[4] == "A":
            estimates = _agreement(cases, raters, error, n, k)
        elif form[4] == "C":
            estimates = _from_ratio(cases / error, n - 1, (n - 1) * (k - 1), k)
        else:
            estimates = _from_ratio(cases * n / (raters + (n - 1) * error), n - 1, n * (k - 1), k)
        if form[6] == "k":  # Spearman and Brown's formula, which would turn positive again past its pole.
            rest = 1 + (k - 1) * estimates
            estimates = np.where(rest <= 0, -np.inf, k * estimates / rest)
    return Icc(n, *np.where((n >= FEWEST_CASES) & np.isfinite(estimates[0]), estimates, np.nan))


def _mean_squares(values: NDArray, complete: NDArray, n: NDArray) -> NDArray:
    """Return the two-way analysis of variance's mean squares: between cases, between raters, and of the error."""
    k, count = values.shape[2], n[:, None, None]
    scaled = values / np.abs(values).max(axis=(1, 2), keepdims=True, initial=0)
    centred = (scaled - scaled.sum(axis=(1, 2), keepdims=True) / (count * k)) * complete
    of_cases = centred.mean(axis=2, keepdims=True) * np.ones(k)
    of_raters = centred.sum(axis=1, keepdims=True) / count * complete
    sums = (np.array([of_cases, of_raters, centred - of_cases - of_raters]) ** 2).sum(axis=(2, 3))
    freedoms = np.array([n - 1, np.full_like(n, k - 1), (n - 1) * (k - 1)])
    return np.where(sums <= n * k * _ROUNDING**2, 0, sums) / freedoms


def _from_ratio(ratio: NDArray, between: NDArray, within: NDArray, k: int) -> NDArray:
    from scipy.special import fdtri

    ratios = [ratio, ratio / fdtri(between, within, _UPPER_TAIL), ratio * fdtri(within, between, _UPPER_TAIL)]
    return 1 - k / (np.array(ratios) + k - 1)


def _agreement(cases: NDArray, raters: NDArray, error: NDArray, n: NDArray, k: int) -> NDArray:
    from scipy.special import fdtri

    icc = (cases - error) / (cases + (k - 1) * error + k * (raters - error) / n)
    # Satterthwaite's degrees of freedom. Both terms are multiplied by n (1 - icc), which cancels.
    of_raters, of_error = k * icc * raters, (n * (1 - icc) + k * icc * (n - 1)) * error
    freedom = (of_raters + of_error) ** 2 * (k - 1) / (of_raters**2 + of_error**2 / (n - 1))
    bounds = np.array([cases / fdtri(n - 1, freedom, _UPPER_TAIL), cases * fdtri(freedom, n - 1, _UPPER_TAIL)])
    bounds = n * (bounds - error) / (k * raters + (k * n - k - n) * error + n * bounds)
    return np.array([icc, *np.where((raters == 0) & (error == 0), 1, bounds)])
