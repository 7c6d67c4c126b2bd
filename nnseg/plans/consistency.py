"""What all cases of a data set must agree on: their channels, and what their label numbers mean."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final

from nnseg.datasets.cohorts import is_test
from nnseg.datasets.labels import Label
from nnseg.datasets.layouts import Dataset
from nnseg.imaging.structures import name_key
from nnseg.plans.survey import Survey
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.limits import require_labels_within_limit

_MOST_OWN_LABELS: Final = 30


def set_aside_misfits(surveys: Sequence[Survey], dataset: Dataset) -> tuple[list[Survey], list[Failure]]:
    """Return the cases that fit the data set's declaration, or else its majority, and why the others do not."""
    training = [survey for survey in surveys if not is_test(survey.case.cohort)] or surveys
    counts = Counter(len(survey.spreads) for survey in training)
    channel_count = len(dataset.channel_names) or max(counts, key=lambda count: (counts[count], -count), default=0)
    listed = {value for label in dataset.labels for value in label.covered}
    uses = Counter(value for survey in training for value in survey.label_voxels)
    fitting, failures = [], []
    for survey in surveys:
        problem = _wrong_channels(survey, channel_count)
        if listed:
            problem = problem or _unlisted_labels(survey, listed)
        elif len(training) > 2 and not is_test(survey.case.cohort):
            problem = problem or _own_labels(survey, uses)
        if problem:
            failures.append(Failure(survey.name, problem))
        else:
            fitting.append(survey)
    return fitting, failures


def _mask_path(survey: Survey) -> object:
    return survey.case.mask.path if survey.case.mask else survey.name


def _wrong_channels(survey: Survey, expected: int) -> str:
    if len(survey.spreads) == expected:
        return ""
    return (
        f"{survey.case.channels[0].path}: it has {len(survey.spreads)} channel(s) or volume(s), but the data set has "
        f"{expected}. Give every case the same channels."
    )


def _unlisted_labels(survey: Survey, listed: set[int]) -> str:
    unlisted = sorted(survey.label_voxels.keys() - listed)
    if not unlisted:
        return ""
    return (
        f"{_mask_path(survey)}: it holds the label {list_some(unlisted)}, but dataset.json lists only "
        f"{list_some(sorted(listed))}. List it there, or correct the mask."
    )


def _own_labels(survey: Survey, uses: Counter[int]) -> str:
    own = [value for value in survey.label_voxels if uses[value] == 1]
    if len(own) <= _MOST_OWN_LABELS:
        return ""
    return (
        f"{_mask_path(survey)}: it holds {len(own)} labels that no other mask has. Check that it is a label map, "
        "not an image or a smoothed mask. If they are real, list them in a dataset.json."
    )


def choose_labels(surveys: Sequence[Survey], declared: Sequence[Label]) -> tuple[Label, ...]:
    """Return the declared labels, or else those in the masks, under the names that most of the masks give them."""
    values = sorted({value for survey in surveys for value in survey.label_voxels})
    if not values:
        raise NnsegError("Every training mask is empty, so there is nothing to learn. Add cases that have a label.")
    require_labels_within_limit(len(declared or values), "The training masks")
    _require_stable_numbers(surveys)
    names = names_by_label(surveys)
    return tuple(declared) or tuple(
        Label(value=value, name=names[value].most_common(1)[0][0] if names[value] else f"label {value}")
        for value in values
    )


def names_by_label(surveys: Sequence[Survey]) -> dict[int, Counter[str]]:
    names: dict[int, Counter[str]] = defaultdict(Counter)
    for survey in surveys:
        for value, name in survey.label_names.items():
            names[value][name] += value in survey.label_voxels
    return defaultdict(Counter, {value: +counts for value, counts in names.items()})


def _require_stable_numbers(surveys: Sequence[Survey]) -> None:
    """Editors number structures in the order in which they were drawn, which differs from case to case."""
    first: dict[str, tuple[set[int], str]] = {}
    for survey in surveys:
        numbers = defaultdict(set)
        for value, name in survey.label_names.items():
            numbers[name_key(name)].add(value)
        for name, values in numbers.items():
            earlier, case = first.setdefault(name, (values, survey.name))
            if earlier != values:
                raise NnsegError(
                    f"The structure '{name}' is label {list_some(sorted(earlier))} in {case}, but label "
                    f"{list_some(sorted(values))} in {survey.name}. Name the structures to learn with --structures."
                )
