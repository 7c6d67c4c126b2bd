"""Paired tests of several models' Dice and HD95 on the same cases."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.intervals import Estimate, bootstrap_mean
from nnseg.evaluation.readers import with_holm
from nnseg.runtime.tables import Row

ALL_POSITIVES: Final = "all positives"
FOUND_BY_BOTH: Final = "found by both"
MEASURES: Final = ("dice", "hd95_mm")


@dataclass(frozen=True, slots=True, kw_only=True)
class Outline:
    """How well one model drew a label that one case's reference has. A miss's HD95 is the image's diagonal."""

    patient: str
    is_found: bool
    dice: float
    hd95_mm: float


Outlines = Mapping[str, Mapping[str, Outline]]  # By label, then by case.


def compare_outlines(models: Mapping[str, Outlines]) -> list[Row]:
    """Return the rows of `paired.csv`. Holm's family is every pair and label, on one measure and one set of cases."""
    rows: list[Row] = []
    for over, measure in itertools.product((ALL_POSITIVES, FOUND_BY_BOTH), MEASURES):
        family = [
            {"first": first, "second": second, "label": label, "over": over, "measure": measure}
            | _test(_shared(models[first][label], models[second][label], over), measure)
            for first, second in itertools.combinations(models, 2)
            for label in models[first]
            if label in models[second]
        ]
        rows += with_holm(family)
    return rows


def _shared(first: Mapping[str, Outline], second: Mapping[str, Outline], over: str) -> list[tuple[Outline, Outline]]:
    pairs = [(first[case], second[case]) for case in first if case in second]
    return [pair for pair in pairs if over == ALL_POSITIVES or all(each.is_found for each in pair)]


def _test(pairs: Sequence[tuple[Outline, Outline]], measure: str) -> dict[str, object]:
    values = np.reshape([[getattr(each, measure) for each in pair] for pair in pairs], (-1, 2))
    patients, differences = [first.patient for first, _ in pairs], values[:, 0] - values[:, 1]
    row: dict[str, object] = {"n": len(pairs), "patients": len(set(patients))}
    for name, column in {"first_mean": values[:, 0], "second_mean": values[:, 1], "difference": differences}.items():
        row |= (bootstrap_mean(column, patients) if pairs else Estimate()).columns(name)
    return row | {"p_value": _signed_rank_p(differences, patients)}


def _signed_rank_p(differences: NDArray, patients: Sequence[str]) -> float:
    """Wilcoxon's two-sided test. It needs independent units, so each patient counts once, by their mean difference."""
    from scipy.stats import wilcoxon

    names, owner = np.unique(patients, return_inverse=True)
    if len(names) < 2:
        return math.nan
    means = np.bincount(owner, differences) / np.bincount(owner)
    return float(wilcoxon(means).pvalue) if means.any() else 1.0
