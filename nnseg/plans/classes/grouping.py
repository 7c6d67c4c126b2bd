"""Which pictures must share a fold: one patient's, copies, and neighbouring slices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np

from nnseg.datasets.cohorts import is_test
from nnseg.datasets.grouping import BY_COLUMN, Patients, group_patients, is_identified
from nnseg.datasets.neighbours import MOST_COMPARED, count_matched, find_neighbours, signatures
from nnseg.plans.classes.survey import PictureSurvey
from nnseg.runtime.errors import NnsegError, list_some

GroupBy = Literal["auto", "patients", "none"]

_CURE: Final = "A case table with a patient column settles it."


@dataclass(frozen=True, slots=True)
class PictureGroups:
    """`patients` rest on firm evidence. `numbers` also join the training pictures that look like one scan's."""

    patients: Patients
    numbers: Mapping[str, int]
    how: str
    caveats: tuple[str, ...] = ()


def group_pictures(surveys: Sequence[PictureSurvey], group_by: GroupBy) -> PictureGroups:
    if group_by == "none":
        alone = {survey.name: number for number, survey in enumerate(surveys, start=1)}
        caveat = "With --group-by none, one patient's pictures can lie on both sides, and scores will be too high."
        return PictureGroups(Patients(alone, {}, 0, ()), alone, "The pictures are not grouped.", (caveat,))
    patients = group_patients([each.case for each in surveys], {each.name: each.pixel_hash for each in surveys})
    training = [survey for survey in surveys if not is_test(survey.case.cohort)]
    evidence = ["their patients' names" if kind == BY_COLUMN else kind for kind in patients.links]
    if not (unknown := sum(not is_identified(survey.case) for survey in training)):
        return PictureGroups(patients, patients.numbers, _how(training, patients.numbers, evidence))
    if group_by == "patients":
        caveat = f"{unknown} picture(s) name no patient. If some share one, scores will be too high. {_CURE}"
        return PictureGroups(patients, patients.numbers, _how(training, patients.numbers, evidence), (caveat,))
    return _by_pixels(surveys, training, patients, evidence)


def _by_pixels(
    surveys: Sequence[PictureSurvey], training: Sequence[PictureSurvey], patients: Patients, evidence: list[str]
) -> PictureGroups:
    if len(surveys) > MOST_COMPARED:
        raise NnsegError(
            f"{len(surveys):,} pictures is past the limit of {MOST_COMPARED:,} for finding neighbouring slices. "
            "Name their patients in a case table, or pass --group-by patients."
        )
    names, classes = np.unique([survey.case.class_name for survey in training], return_inverse=True)
    known = np.array([patients.numbers[survey.name] for survey in training])
    found = find_neighbours(signatures(np.stack([survey.thumbnail for survey in training])), classes, known)
    numbers = {name: number + len(training) for name, number in patients.numbers.items()}
    numbers |= {survey.name: number for survey, number in zip(training, found.groups.tolist(), strict=True)}
    evidence = [*evidence, f"their pixels, where their edges correlate by {found.least_likeness:.2f} or more"]
    caveats = [
        "Patients are estimated from the pixels. That finds neighbouring slices, but not one patient's other views or "
        f"visits, so scores may still be too high. {_CURE}"
    ]
    if found.swallowed:
        caveats.append(
            f"Nearly all pictures of {list_some(names[list(found.swallowed)])} look like one scan, so they are cut "
            "into parts. If they are one scan, the score for that class says nothing about other patients."
        )
    if matched := _matched_test_pictures(surveys, found.least_likeness):
        caveats.append(
            f"{matched} of the {len(surveys) - len(training)} test picture(s) look like neighbouring slices of "
            "training pictures, so test scores will be too high. Split the data by patient."
        )
    return PictureGroups(patients, numbers, _how(training, numbers, evidence), tuple(caveats))


def _matched_test_pictures(surveys: Sequence[PictureSurvey], least_likeness: float) -> int:
    tested = np.array([is_test(survey.case.cohort) for survey in surveys])
    if not tested.any():
        return 0
    vectors = signatures(np.stack([survey.thumbnail for survey in surveys]))
    return count_matched(vectors[tested], vectors[~tested], least_likeness)


def _how(training: Sequence[PictureSurvey], numbers: Mapping[str, int], evidence: Sequence[str]) -> str:
    sizes = Counter(numbers[survey.name] for survey in training)
    compared = f", by {' and '.join(evidence)}" if evidence else ""
    return f"{len(training)} pictures form {len(sizes)} groups, the largest of {max(sizes.values())}{compared}."
