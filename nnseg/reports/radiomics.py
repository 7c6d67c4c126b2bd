"""The report on which radiomic features survive a change of segmentation."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Final

from nnseg.evaluation.agreement import bland_altman
from nnseg.radiomics.families import split_column
from nnseg.radiomics.icc import FORMS
from nnseg.radiomics.reproducibility import BANDS, FOLLOWS_VOLUME, FeatureIcc, LabelRatings, Ratings, band
from nnseg.reports.agreement import bland_altman_chart
from nnseg.reports.page import Block, Items, Section, Table, Text, format_cell
from nnseg.reports.radiomics_charts import FAMILY_TITLES, icc_chart
from nnseg.runtime.errors import Failure
from nnseg.runtime.tables import Row

_MOST_CHARTED_LABELS: Final = 4
_MOST_PAIRED_SETS: Final = 6
_MOST_NOTES: Final = 50
_ENOUGH_CASES: Final = 30  # Koo and Li's rule of thumb.
_SIZES_OF_SCANS: Final = (
    "Length runs from head to foot, width from left to right and height from front to back, across the label's "
    "largest lesion. Volume is that of the whole label."
)
_SIZES_OF_PICTURES: Final = (
    "Width and height are those of the label's largest object. Area is that of the whole label, and stands for "
    "volume below."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reproducibility:
    """`name` starts the file names of the tables and figures, so that one page can hold several of these."""

    labels: Sequence[LabelRatings]
    sets: Sequence[str]
    form: str
    threshold: float
    thin_mm: float
    name: str

    @cached_property
    def by_label(self) -> list[list[FeatureIcc]]:
        return [each.features.icc(self.form) for each in self.labels]

    @cached_property
    def rows(self) -> list[dict[str, object]]:
        """One for each feature and label, as in icc.csv."""
        return [
            asdict(each) | {"band": band(each.icc), "volume_rho": rho[each.feature], "undefined": each.reason}
            for found, rho in zip(self.by_label, self._volume_rho, strict=True)
            for each in found
        ]

    @cached_property
    def stable_rows(self) -> list[dict[str, object]]:
        iccs = itertools.chain.from_iterable(self.by_label)
        return [
            {name: value for name, value in row.items() if name != "undefined"}
            | {"follows_volume": "yes" if self._follows_volume(each) else "no"}
            for row, each in zip(self.rows, iccs, strict=True)
            if each.icc > self.threshold
        ]

    @cached_property
    def summary(self) -> list[Row]:
        return [{"Label": found[0].label, **self._tally(found)} for found in self.by_label]

    def headline(self) -> str:
        found = [each for rows in self.by_label for each in rows if not math.isnan(each.icc)]
        if not found:
            return f"No {self.form} can be had: that takes three cases that differ and have a label in every mask set."
        above = sum(each.icc > self.threshold for each in found)
        counts = sorted({max(each.n for each in rows) for rows in self.by_label})
        cases = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        labels = f", in {len(self.labels)} labels together" if len(self.labels) > 1 else ""
        return (
            f"{above:,} of {len(found):,} features ({above / len(found):.1%}) have an {self.form} above "
            f"{self.threshold:g}{labels}, over the {cases} cases that every mask set outlines."
        )

    def sections(
        self, settings: Mapping[str, object], notes: Sequence[str], failures: Sequence[Failure]
    ) -> list[Section]:
        own = {"ICC": self.form, "Stable above": self.threshold, "Thin slices, up to": f"{self.thin_mm:g} mm"}
        return [
            Section("Reproducibility of the features", list(self._overview())),
            Section("By family" if self._is_of_pictures else "By family and slice thickness", list(self._groups())),
            Section("Agreement of size", list(self._sizes())),
            Section("Stable features, and those that follow volume", list(self._volume())),
            _method_section({**own, **settings}, notes, failures),
        ]

    @cached_property
    def _is_of_pictures(self) -> bool:
        return all(math.isnan(mm) for each in self.labels for mm in each.features.slice_mm)

    @cached_property
    def _volume_rho(self) -> list[dict[str, float]]:
        return [each.volume_correlations() for each in self.labels]

    @cached_property
    def _followers(self) -> dict[tuple[int, str], float]:
        return {
            (each.features.label, feature): rho
            for each, correlations in zip(self.labels, self._volume_rho, strict=True)
            for feature, rho in correlations.items()
            if abs(rho) >= FOLLOWS_VOLUME
        }

    def _follows_volume(self, each: FeatureIcc) -> bool:
        return (each.label, each.feature) in self._followers

    def _tally(self, found: Sequence[FeatureIcc]) -> dict[str, object]:
        known = [each for each in found if not math.isnan(each.icc)]
        above = sum(each.icc > self.threshold for each in known)
        return {
            "Cases": max(each.n for each in found),
            "Features with an ICC": len(known),
            f"ICC > {self.threshold:g}": above,
            "Share": f"{above / len(known):.1%}" if known else None,
            f"Lower limit > {self.threshold:g}": sum(each.ci_low > self.threshold for each in known),
            "Median ICC": statistics.median(each.icc for each in known) if known else math.nan,
        }

    def _overview(self) -> Iterator[Block]:
        yield Text(self.headline())
        yield Text(f"The mask sets are {', '.join(self.sets)}. {self.form} is for {FORMS[self.form]}.")
        if min(max(each.n for each in found) for found in self.by_label) < _ENOUGH_CASES:
            yield Text(
                f"With fewer than {_ENOUGH_CASES} cases an ICC is uncertain: go by its interval.", is_caveat=True
            )
        for reason, count in Counter(each.reason for found in self.by_label for each in found if each.reason).items():
            yield Text(f"{count:,} of the features have no ICC, and are left out of the shares: {reason}.")
        caption = f"Features whose {self.form}, or the lower limit of its 95% interval, is above {self.threshold:g}."
        yield Table(caption, self.summary, f"{self.name}-summary")
        caption = "Features in each of Koo and Li's bands. They advise judging by the interval."
        yield Table(caption, [row for found in self.by_label for row in _bands(found)], f"{self.name}-bands")
        for found in self.by_label[:_MOST_CHARTED_LABELS]:
            if any(not each.reason for each in found):
                yield icc_chart(found, threshold=self.threshold, name=f"{self.name}-icc-{found[0].label}")

    def _groups(self) -> Iterator[Block]:
        families = self._by("Family", lambda feature: FAMILY_TITLES[split_column(feature).family])
        yield Table("By family.", families, f"{self.name}-families")
        image_types = self._by("Image", lambda feature: split_column(feature).image_type)
        if len(image_types) > len(self.labels):
            yield Table("By image type.", image_types, f"{self.name}-image-types")
        if not self._is_of_pictures:
            caption = "By slice thickness, taken as the distance between slices before any resampling."
            yield Table(caption, self._within("Slices", self._thicknesses), f"{self.name}-thickness")
        if 2 < len(self.sets) <= _MOST_PAIRED_SETS:
            caption = "By pair of mask sets, on the cases that both outline."
            yield Table(caption, self._within("Mask sets", self._pairs), f"{self.name}-pairs")

    def _by(self, heading: str, group_of: Callable[[str], str]) -> list[Row]:
        groups: dict[tuple[int, str], list[FeatureIcc]] = {}
        for each in itertools.chain.from_iterable(self.by_label):
            groups.setdefault((each.label, group_of(each.feature)), []).append(each)
        return [{"Label": label, heading: name, **self._tally(found)} for (label, name), found in groups.items()]

    def _within(self, heading: str, parts: Callable[[Ratings], Iterator[tuple[str, Ratings]]]) -> list[Row]:
        return [
            {"Label": part.label, heading: name, **self._tally(part.icc(self.form))}
            for each in self.labels
            for name, part in parts(each.features)
        ]

    def _thicknesses(self, ratings: Ratings) -> Iterator[tuple[str, Ratings]]:
        slice_mm = ratings.slice_mm.round(2)  # A picture has none, and is in neither group.
        for name, chosen in (("thin: up to", slice_mm <= self.thin_mm), ("thick: over", slice_mm > self.thin_mm)):
            if chosen.any():
                yield f"{name} {self.thin_mm:g} mm", ratings.of_cases(chosen)

    def _pairs(self, ratings: Ratings) -> Iterator[tuple[str, Ratings]]:
        for first, second in itertools.combinations(range(len(self.sets)), 2):
            yield f"{self.sets[first]} and {self.sets[second]}", ratings.of_sets([first, second])

    def _sizes(self) -> Iterator[Block]:
        yield Text(_SIZES_OF_PICTURES if self._is_of_pictures else _SIZES_OF_SCANS)
        rows = [
            {"Label": each.label, "Measure": each.feature, "Slices": name, "Cases": each.n, self.form: each.icc}
            | {"95% interval": _interval(each.ci_low, each.ci_high)}
            for ratings in (label.sizes for label in self.labels)
            for name, part in [("all", ratings), *_if_several(list(self._thicknesses(ratings)))]
            for each in part.icc(self.form)
        ]
        yield Table(f"{self.form} of the sizes.", rows, f"{self.name}-size-icc")
        differences, charts = [], []
        for position, sizes in enumerate(label.sizes for label in self.labels):
            for other, other_name in enumerate(self.sets[1:], start=1):
                pair = f"{other_name} minus {self.sets[0]}"
                found = {name: bland_altman(*sizes.values[at, :, [other, 0]]) for at, name in enumerate(sizes.names)}
                differences += [
                    {"Label": sizes.label, "Mask sets": pair, "Measure": name, "Cases": len(each.differences)}
                    | {"Mean difference": each.bias.value, "95% interval": _interval(each.bias.low, each.bias.high)}
                    | {"Limits of agreement": _interval(each.lower_limit.value, each.upper_limit.value)}
                    for name, each in found.items()
                ]
                if other == 1 and position < _MOST_CHARTED_LABELS and any(len(each.means) for each in found.values()):
                    name = f"{self.name}-sizes-{sizes.label}"
                    charts.append(bland_altman_chart(found, f"Label {sizes.label}: {pair}.", name))
        yield Table("Bland and Altman's agreement with the first mask set.", differences, f"{self.name}-size-agreement")
        yield from charts

    def _volume(self) -> Iterator[Block]:
        found = list(itertools.chain.from_iterable(self.by_label))
        stable = [each for each in found if each.icc > self.threshold]
        following = sum(map(self._follows_volume, stable))
        yield Text(
            f"{following:,} of the {len(stable):,} stable features (ICC > {self.threshold:g}) merely follow volume: "
            f"their Spearman correlation with it is at least {FOLLOWS_VOLUME} in size. They add little to "
            f"it. The other {len(stable) - following:,} do not. stable_features.csv lists both."
        )
        rows = [
            _feature_row(each) | {"Correlation with volume": self._followers[each.label, each.feature]}
            for each in found
            if self._follows_volume(each)
        ]
        if rows:
            yield Table("Features that follow volume.", rows, f"{self.name}-following-volume", most_rows=30)
        unstable = sorted((each for each in found if each.icc <= self.threshold), key=lambda each: each.icc)
        if unstable:
            rows = [_feature_row(each) for each in unstable]
            yield Table("Features that are not stable, worst first.", rows, f"{self.name}-unstable", most_rows=30)


def _method_section(settings: Mapping[str, object], notes: Sequence[str], failures: Sequence[Failure]) -> Section:
    blocks: list[Block] = []
    if failures:
        blocks.append(Text(f"{len(failures):,} masks or images failed, and are in no figure above.", is_caveat=True))
        blocks.append(
            Table("Failures (failures.csv).", [{"Case": each.case, "Why": each.message} for each in failures])
        )
    if notes:
        rest = [f"And {len(notes) - _MOST_NOTES:,} more."] if len(notes) > _MOST_NOTES else []
        blocks.append(Items([*notes[:_MOST_NOTES], *rest]))
    rows = [{"Setting": name, "Value": _setting_text(value)} for name, value in settings.items()]
    blocks.append(Table("Every setting used. parameters.json repeats the extraction, here or in PyRadiomics.", rows))
    return Section("Cases and settings", blocks)


def _bands(found: Sequence[FeatureIcc]) -> Iterator[Row]:
    for judged_by, bands in (
        ("ICC", Counter(band(each.icc) for each in found)),
        ("Lower limit", Counter(band(each.ci_low) for each in found)),
    ):
        counts = {f"{name.capitalize()} ({limits})": bands[name] for name, limits in BANDS.items()}
        yield {"Label": found[0].label, "Judged by": judged_by, **counts}


def _if_several(groups: list[tuple[str, Ratings]]) -> list[tuple[str, Ratings]]:
    return groups if len(groups) > 1 else []


def _feature_row(each: FeatureIcc) -> dict[str, object]:
    interval = _interval(each.ci_low, each.ci_high)
    return {
        "Label": each.label,
        "Feature": each.feature,
        "Cases": each.n,
        each.form: each.icc,
        "95% interval": interval,
    }


def _interval(low: float, high: float) -> str | None:
    return None if math.isnan(low) else f"({format_cell(low)} to {format_cell(high)})"


def _setting_text(value: object) -> object:
    if isinstance(value, tuple | list):
        return ", ".join(map(str, value))
    return "none" if value is None else value if isinstance(value, bool) else str(value)
