"""What looks odd in a data set, though it can be trained on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from nnseg.datasets.grouping import BY_VOXELS, Patients
from nnseg.datasets.labels import Label
from nnseg.imaging.structures import name_key
from nnseg.plans.consistency import names_by_label
from nnseg.plans.modality import Modality, rules_out_hounsfield, shows_hounsfield
from nnseg.plans.survey import Survey
from nnseg.runtime.errors import list_some

_FEWEST_TO_COMPARE: Final = 3
# An outlier is far from the median both in robust standard deviations and in plain terms.
_OUTLYING_DEVIATIONS: Final = 4.0
_OUTLYING_SPACING_RATIOS: Final = (2.5, 5.0)  # Past the second, it is one however varied the others are.
_OUTLYING_INTENSITY_RATIO: Final = 5.0
_OUTLYING_HU: Final = 300.0
_MOST_LISTED_SINGLY: Final = 10
_RARE_SHARE: Final = 0.05


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    cases: tuple[str, ...]
    detail: str


def audit(
    surveys: Sequence[Survey], *, modalities: Sequence[Modality], labels: Sequence[Label], patients: Patients
) -> tuple[Finding, ...]:
    """`surveys` are the training and validation cases."""
    findings = [*_duplicates(patients), *_odd_spacings(surveys)]
    for index, modality in enumerate(modalities):
        findings += (
            _odd_hounsfield(surveys, index, modality) if modality.is_ct else _odd_ranges(surveys, index, modality)
        )
    findings += [*_rare_labels(surveys, labels), *_renamed_labels(surveys), *_misplaced_masks(surveys)]
    findings += [Finding("Noted while reading", (survey.name,), note) for survey in surveys for note in survey.notes]
    return tuple(findings)


def _outliers(
    values: Sequence[float], *, least_distance: float, most_distance: float = math.inf
) -> tuple[float, list[int]]:
    """Return the median, and the positions of the values far from it."""
    if len(values) < _FEWEST_TO_COMPARE:
        return 0.0, []
    median = float(np.median(values))
    distances = np.abs(np.subtract(values, median))
    deviation = 1.4826 * np.median(distances)  # The standard deviation, for normal data.
    limit = np.clip(_OUTLYING_DEVIATIONS * deviation, least_distance, most_distance)
    return median, np.flatnonzero(distances >= limit).tolist()


def _duplicates(patients: Patients) -> Iterator[Finding]:
    for names in patients.links.get(BY_VOXELS, ()):
        yield Finding("Duplicate scans", names, "Their voxels are equal, so they are kept together.")


def _odd_spacings(surveys: Sequence[Survey]) -> Iterator[Finding]:
    spacings_mm = np.array([survey.spacing_mm for survey in surveys])
    least, most = np.log(_OUTLYING_SPACING_RATIOS)
    odd = {
        index
        for axis in np.log(spacings_mm).T
        for index in _outliers(axis, least_distance=least, most_distance=most)[1]
    }
    for index in sorted(odd):
        own, usual = (
            format_sizes(each[::-1].tolist()) for each in (spacings_mm[index], np.median(spacings_mm, axis=0))
        )
        yield Finding("Outlying spacing", (surveys[index].name,), f"It has {own} mm; the median is {usual} mm.")


def _odd_ranges(surveys: Sequence[Survey], index: int, modality: Modality) -> Iterator[Finding]:
    spreads = [survey.spreads[index] for survey in surveys]
    widths = [math.log(max(spread.high - spread.low, 1e-9)) for spread in spreads]
    median, odd = _outliers(widths, least_distance=math.log(_OUTLYING_INTENSITY_RATIO))
    if len(odd) > _MOST_LISTED_SINGLY:
        detail = (
            f"In channel '{modality.channel}', {len(odd)} scans span over {_OUTLYING_INTENSITY_RATIO:g} times more or "
            f"less than the median, {math.exp(median):g}. Normalising each scan on its own evens that out."
        )
        yield Finding("Outlying intensity", tuple(surveys[position].name for position in odd), detail)
        return
    for position in odd:
        yield Finding(
            "Outlying intensity",
            (surveys[position].name,),
            f"In channel '{modality.channel}' it runs from {spreads[position].low:g} to {spreads[position].high:g}; "
            f"the median span is {math.exp(median):g}.",
        )


def _odd_hounsfield(surveys: Sequence[Survey], index: int, modality: Modality) -> Iterator[Finding]:
    with_air = sum(survey.spreads[index].low <= -500 for survey in surveys) >= 0.8 * len(surveys)
    for survey in surveys:
        spread = survey.spreads[index]
        if rules_out_hounsfield(spread) or (with_air and spread.low >= 0 and not shows_hounsfield(spread)):
            yield Finding(
                "Outlying intensity",
                (survey.name,),
                f"In channel '{modality.channel}' it runs from {spread.low:g} to {spread.high:g}, with no air or fat. "
                "Check that it is in Hounsfield units.",
            )
    means = {survey.name: inside.mean for survey in surveys if (inside := survey.foreground[index])}
    median, odd = _outliers(list(means.values()), least_distance=_OUTLYING_HU)
    names = list(means)
    for name in (names[position] for position in odd):
        detail = (
            f"Its labels cover a mean of {means[name]:.0f} HU; the median is {median:.0f} HU. Check where they lie."
        )
        yield Finding("Unusual tissue under the mask", (name,), detail)


def _rare_labels(surveys: Sequence[Survey], labels: Sequence[Label]) -> Iterator[Finding]:
    positives = sum(survey.is_positive for survey in surveys)
    for label in labels:
        names = tuple(survey.name for survey in surveys if survey.label_voxels.keys() & label.covered)
        if len(names) <= max(positives >= _FEWEST_TO_COMPARE, _RARE_SHARE * positives):
            detail = f"Label {label.value} ({label.name}) is in {len(names)} of {len(surveys)} cases."
            yield Finding("Rare label", names, f"{detail} Expect a model to miss it.")


def _renamed_labels(surveys: Sequence[Survey]) -> Iterator[Finding]:
    for value, names in sorted(names_by_label(surveys).items()):
        if len(set(map(name_key, names))) > 1:
            detail = f"Label {value} is called {list_some(names)}. If these differ, choose with --structures."
            yield Finding("One label with several names", (), detail)


def _misplaced_masks(surveys: Sequence[Survey]) -> Iterator[Finding]:
    for survey in surveys:
        if survey.share_on_zeros > 0.5:
            detail = f"{survey.share_on_zeros:.0%} of its labelled voxels lie where the image is 0."
            yield Finding("Mask off its image", (survey.name,), detail)
        if sum(survey.label_voxels.values()) > 0.95 * math.prod(survey.shape):
            yield Finding("Mask without background", (survey.name,), "It labels nearly every voxel. Is it inverted?")


def format_sizes(sizes: Sequence[float]) -> str:
    """
    >>> format_sizes([0.70312, 512.0])
    '0.7031 x 512'
    """
    return " x ".join(f"{size:.4g}" if size < 1000 else f"{size:.0f}" for size in sizes)
