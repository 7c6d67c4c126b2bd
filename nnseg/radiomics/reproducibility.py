"""Which features survive a change of segmentation: each one's ICC over the mask sets, and how it follows volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grouping import grouped
from nnseg.radiomics.icc import FEWEST_CASES, Icc, intraclass_correlation
from nnseg.radiomics.measuring import Measurement

# Koo and Li, Journal of Chiropractic Medicine 2016, 15:155.
BANDS: Final = {"poor": "below 0.5", "moderate": "0.5 to 0.75", "good": "0.75 to 0.9", "excellent": "above 0.9"}
FOLLOWS_VOLUME: Final = 0.9  # The size of Spearman's correlation from which a feature says little that volume does not.


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureIcc:
    feature: str
    label: int
    form: str
    n: int
    icc: float
    ci_low: float
    ci_high: float

    @property
    def reason(self) -> str:
        """Why the ICC is blank, if it is."""
        if not math.isnan(self.icc):
            return ""
        return (
            "it does not vary between cases" if self.n >= FEWEST_CASES else f"fewer than {FEWEST_CASES} cases have it"
        )


def band(icc: float) -> str:
    """Return Koo and Li's word for an ICC.

    >>> [band(icc) for icc in (0.49, 0.5, 0.75, 0.9, 0.91, math.nan)]
    ['poor', 'moderate', 'good', 'good', 'excellent', '']
    """
    return "" if math.isnan(icc) else list(BANDS)[int(icc >= 0.5) + int(icc >= 0.75) + int(icc > 0.9)]


@dataclass(frozen=True, slots=True, eq=False)
class Ratings:
    """One label's values, as (name, case, mask set), with NaN where there is none."""

    label: int
    names: tuple[str, ...]
    values: NDArray
    slice_mm: NDArray  # NaN for a picture.
    _by_form: dict[str, Icc] = field(default_factory=dict, init=False)

    def icc(self, form: str) -> list[FeatureIcc]:
        if form not in self._by_form:
            self._by_form[form] = intraclass_correlation(self.values, form)
        columns = (each.tolist() for each in self._by_form[form])
        return [
            FeatureIcc(feature=name, label=self.label, form=form, n=n, icc=icc, ci_low=low, ci_high=high)
            for name, n, icc, low, high in zip(self.names, *columns, strict=True)
        ]

    def of_cases(self, chosen: NDArray[np.bool_]) -> "Ratings":
        return self if chosen.all() else replace(self, values=self.values[:, chosen], slice_mm=self.slice_mm[chosen])

    def of_sets(self, positions: Sequence[int]) -> "Ratings":
        return replace(self, values=self.values[:, :, list(positions)])


@dataclass(frozen=True, slots=True, eq=False)
class LabelRatings:
    features: Ratings
    sizes: Ratings

    def volume_correlations(self) -> dict[str, float]:
        """Return Spearman's correlation with volume of each feature, both averaged over the mask sets."""
        volumes = self.sizes.values[-1].mean(axis=1)
        means = self.features.values.mean(axis=2)
        return {name: _spearman(values, volumes) for name, values in zip(self.features.names, means, strict=True)}


def tabulate(measurements: Sequence[Measurement], sets: Sequence[str]) -> list[LabelRatings]:
    """Pair the measurements by case name and label."""
    return [
        LabelRatings(
            _ratings(group, [each.features.values for each in group], sets),
            _ratings(group, [dict(each.sizes) for each in group], sets),
        )
        for _, group in sorted(grouped(measurements, lambda each: each.label).items())
    ]


def _ratings(group: Sequence[Measurement], rows: Sequence[dict[str, float]], sets: Sequence[str]) -> Ratings:
    slices_mm = {each.case: each.slice_mm for each in group}
    places = {case: place for place, case in enumerate(slices_mm)}
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    values = np.full((len(names), len(places), len(sets)), np.nan)
    for each, row in zip(group, rows, strict=True):
        values[:, places[each.case], sets.index(each.masks)] = [row.get(name, math.nan) for name in names]
    return Ratings(group[0].label, names, values, np.array(list(slices_mm.values())))


def _spearman(first: NDArray, second: NDArray) -> float:
    """Pearson's correlation of the ranks. It spares the import of scipy.stats, which takes longer than the report."""
    known = np.isfinite(first) & np.isfinite(second)
    if np.count_nonzero(known) < FEWEST_CASES:
        return math.nan
    one, two = _centred_ranks(first[known]), _centred_ranks(second[known])
    spread = math.sqrt((one @ one) * (two @ two))
    return float(one @ two) / spread if spread else math.nan


def _centred_ranks(values: NDArray) -> NDArray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2
