"""From an opened data set of classes to its usable pictures, their groups, and what is odd about them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import TRAIN, VALIDATION, is_test
from nnseg.datasets.grouping import require_no_leak
from nnseg.datasets.layouts import Dataset
from nnseg.datasets.squares import Look
from nnseg.plans.classes.grouping import GroupBy, PictureGroups, group_pictures
from nnseg.plans.classes.survey import PictureSurvey, choose_look, survey_picture
from nnseg.plans.planning import refusal
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.limits import MAX_LABELS
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress


@dataclass(frozen=True, slots=True, kw_only=True)
class ExaminedClasses:
    """`surveys` holds every usable picture, test pictures too. `copies` repeat held-out ones, and are left out."""

    dataset: Dataset
    surveys: tuple[PictureSurvey, ...]
    failures: tuple[Failure, ...]
    copies: tuple[str, ...]
    classes: tuple[str, ...]
    look: Look
    groups: PictureGroups

    @property
    def cases(self) -> tuple[Case, ...]:
        return tuple(survey.case for survey in self.surveys)

    @property
    def training(self) -> list[PictureSurvey]:
        """The training and validation pictures."""
        return [survey for survey in self.surveys if not is_test(survey.case.cohort)]

    @property
    def grouping(self) -> str:
        return self.groups.how

    @property
    def notes(self) -> tuple[str, ...]:
        copied = f"Left out, as copies of held-out pictures: {list_some(self.copies, most=3)}."
        return (*self.dataset.found.notes, *[copied] * bool(self.copies), *self.groups.caveats)


def examine_classes(
    dataset: Dataset,
    *,
    group_by: GroupBy = "auto",
    size_px: int | None = None,
    on_progress: OnProgress = ignore_progress,
) -> ExaminedClasses:
    """Read every picture once. If the data set as a whole cannot be used, one error says why."""
    read, unreadable = run_cases(survey_picture, dataset.found.cases, stage="Reading cases", on_progress=on_progress)
    copies = set() if group_by == "none" else set(_held_out_copies(read))
    trained = Counter(each.case.class_name for each in read if each.case.cohort == TRAIN and each.name not in copies)
    untaught = {
        each.name: Failure(each.name, f"No training picture has its class, '{each.case.class_name}'. Check its name.")
        for each in read
        if each.case.cohort == VALIDATION and each.case.class_name not in trained
    }
    surveys = [survey for survey in read if survey.name not in copies and survey.name not in untaught]
    failures = tuple(sorted([*dataset.found.failures, *unreadable, *untaught.values()], key=lambda each: each.case))
    try:
        _require_classes(trained)
        groups = group_pictures(surveys, group_by)
        require_no_leak([survey.case for survey in surveys], groups.patients)
    except NnsegError as error:
        raise refusal(dataset, [str(error)], failures) from None
    return ExaminedClasses(
        dataset=dataset,
        surveys=tuple(surveys),
        failures=failures,
        copies=tuple(sorted(copies)),
        classes=tuple(sorted(map(str, trained), key=_counting_order)),
        look=choose_look([survey for survey in surveys if not is_test(survey.case.cohort)], size_px),
        groups=groups,
    )


def _held_out_copies(surveys: Sequence[PictureSurvey]) -> Iterator[str]:
    """Public sets often repeat a picture in train/ and test/. The copy that would be learnt from goes."""

    def distance(survey: PictureSurvey) -> int:
        return {TRAIN: 0, VALIDATION: 1}.get(survey.case.cohort or TRAIN, 2)

    furthest = {survey.pixel_hash: distance(survey) for survey in sorted(surveys, key=distance)}
    return (survey.name for survey in surveys if distance(survey) < furthest[survey.pixel_hash])


def _require_classes(counts: Counter[str | None]) -> None:
    if len(counts) < 2:
        found = f"only the class {list_some(counts)}" if counts else "no usable picture"
        raise NnsegError(f"There is {found} to train on, and a classifier needs two classes. Add pictures of both.")
    if len(counts) > MAX_LABELS:
        raise NnsegError(f"{len(counts):,} classes is past the limit of {MAX_LABELS:,}. Check that they are classes.")


def _counting_order(name: str) -> list[str]:
    """
    >>> sorted(["grade 10", "Grade 2", "cyst"], key=_counting_order)
    ['cyst', 'Grade 2', 'grade 10']
    """
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]
