"""Intraclass correlations with 95% intervals, through pingouin.

The forms and intervals are McGraw and Wong's (Psychological Methods 1996, 1:30).
"""

import re
import warnings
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
    complete = [ratings[np.isfinite(ratings).all(axis=1)] for ratings in values]
    estimates = np.reshape([_estimate(ratings, form) for ratings in complete], (-1, 3))
    return Icc(np.array([len(ratings) for ratings in complete]), *estimates.T)


def _estimate(ratings: NDArray, form: str) -> NDArray:
    """Return the value and its bounds. pingouin divides by 0 where nothing varies or all raters agree."""
    rounding = _ROUNDING * np.abs(ratings).max(initial=0)
    if len(ratings) < FEWEST_CASES or np.ptp(ratings) <= rounding:
        return np.full(3, np.nan)
    compared = ratings - ratings.mean(axis=0) if form[4] == "C" else ratings
    if np.ptp(compared, axis=1).max() <= rounding:
        return np.full(3, 1 if np.ptp(compared) > rounding else np.nan)
    estimates = _ask_pingouin((ratings - ratings.mean()) / np.ptp(ratings), form)
    # Spearman and Brown's formula for k raters turns positive again past its pole.
    estimates = np.where(estimates > 1 + 1e-9, -np.inf, np.minimum(estimates, 1))
    return estimates if np.isfinite(estimates[0]) else np.full(3, np.nan)


def _ask_pingouin(ratings: NDArray, form: str) -> NDArray:
    import pandas as pd
    import pingouin

    case, rater = np.indices(ratings.shape).reshape(2, -1)
    table, options = pd.DataFrame({"case": case, "rater": rater, "value": ratings.ravel()}), dict(pingouin.options)
    pingouin.options.clear()  # They round the intervals to two decimals.
    pingouin.options["round"] = None
    try:
        # pingouin 0.7 calls pandas in a way that pandas 3 warns of.
        with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            found = pingouin.intraclass_corr(table, "case", "rater", "value").set_index("Type").loc[form]
    finally:
        pingouin.options.update(options)
    return np.array([found["ICC"], *found["CI95"]], float)
