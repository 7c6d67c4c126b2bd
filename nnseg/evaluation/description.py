"""Describing a cohort as a clinical paper's first table does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

NORMALITY_LEVEL: Final = 0.05
_FEWEST_TO_TEST: Final = 3

Groups = Mapping[str, Sequence[int]]  # The positions of each cohort's cases.


def describe_numbers(name: str, values: Sequence[float | None], groups: Groups) -> list[dict[str, str]]:
    """Give mean ± SD if Shapiro-Wilk finds every group normal, and else median (IQR), so that a row reads one way.

    >>> describe_numbers("age", [60, 62, 64, None], {"test": range(4)})
    [{'characteristic': 'age, mean ± SD', 'test': '62.0 ± 2.0'}, {'characteristic': 'age: not given', 'test': '1'}]
    """
    numbers = np.array(values, dtype=float)
    known = {group: numbers[list(at)][~np.isnan(numbers[list(at)])] for group, at in groups.items()}
    is_normal = all(_is_normal(sample) for sample in known.values() if sample.size)
    digits = _digits(numbers)
    summaries = {group: _summary(sample, is_normal, digits) for group, sample in known.items()}
    row = {"characteristic": f"{name}, {'mean ± SD' if is_normal else 'median (IQR)'}", **summaries}
    blanks = {group: len(at) - len(known[group]) for group, at in groups.items()}
    blank_row = {"characteristic": f"{name}: not given", **{group: str(count) for group, count in blanks.items()}}
    return [row, blank_row] if any(blanks.values()) else [row]


def describe_categories(name: str, values: Sequence[str | None], groups: Groups) -> list[dict[str, str]]:
    """Give the count and share of each answer. Answers that differ only in letter case are one.

    >>> describe_categories("sex", ["male", "Male", "female", None], {"test": range(4)})[1:]
    [{'characteristic': 'sex: male', 'test': '2 (50%)'}, {'characteristic': 'sex: not given', 'test': '1 (25%)'}]
    """
    keys = [value.casefold() if value else "" for value in values]
    spellings = dict(zip(reversed(keys), reversed(values), strict=True))
    counts = {group: Counter(keys[index] for index in at) for group, at in groups.items()}
    return [
        {
            "characteristic": f"{name}: {spellings[key] or 'not given'}",
            **{group: f"{count[key]} ({count[key] / max(count.total(), 1):.0%})" for group, count in counts.items()},
        }
        for key in sorted(spellings, key=lambda key: (not key, key))
    ]


def _is_normal(sample: np.ndarray) -> bool:
    from scipy.stats import shapiro

    return len(sample) >= _FEWEST_TO_TEST and np.ptp(sample) > 0 and shapiro(sample).pvalue >= NORMALITY_LEVEL


def _digits(numbers: np.ndarray) -> int:
    """Return the decimals that show a typical value to three figures."""
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return max(0, 2 - int(np.floor(np.log10(np.median(sizes))))) if sizes.size else 0


def _summary(sample: np.ndarray, is_normal: bool, digits: int) -> str:
    if not sample.size:
        return "–"
    if is_normal:
        return f"{sample.mean():,.{digits}f} ± {sample.std(ddof=1):,.{digits}f}"
    median, low, high = (f"{value:,.{digits}f}" for value in np.percentile(sample, [50, 25, 75]))
    return f"{median} ({low} to {high})"
