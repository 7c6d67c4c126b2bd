"""A classification study's pictures: their classes, their groups, and the split that the protocol draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.datasets.classes import open_classes
from nnseg.datasets.cohorts import TRAIN, VALIDATION, assign_cohorts, is_test
from nnseg.datasets.folds import Member, split_by_shares
from nnseg.datasets.layouts import Dataset
from nnseg.evaluation.classes.calls import positive_class
from nnseg.plans.classes.examining import ExaminedClasses, examine_classes
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.studies.design import Classes, Design
from nnseg.studies.outcome import Request

TEST: Final = "test"
PARTS: Final = (TRAIN, VALIDATION, TEST)


@dataclass(frozen=True, kw_only=True, eq=False)
class Pictures:
    """Each array follows `cases`. Pictures of one group show one patient, as far as is known."""

    examined: ExaminedClasses
    cases: Sequence[Case]  # With the cohorts that the data gives them.
    thumbnails: NDArray[np.uint8]
    parts: NDArray[np.str_]  # Each is one of PARTS.
    positive: int | None
    is_grouped: bool  # Whether the split and the intervals keep to the groups.
    failures: tuple[Failure, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.examined.classes

    @cached_property
    def truth(self) -> NDArray[np.int_]:
        return np.array([self.classes.index(case.class_name) for case in self.cases])

    @cached_property
    def groups(self) -> NDArray[np.int_]:
        return np.array([self.examined.groups.numbers[case.name] for case in self.cases])

    @cached_property
    def pool(self) -> NDArray[np.intp]:
        """The pictures outside the data's own test cohorts, which nothing may learn from."""
        return np.flatnonzero([not is_test(case.cohort) for case in self.cases])

    def part(self, name: str) -> NDArray[np.intp]:
        return np.flatnonzero(self.parts == name)

    def units(self, *, grouped: bool) -> NDArray[np.int_]:
        """Return what is dealt into a split, and resampled for an interval: groups, or single pictures."""
        return self.groups if grouped else np.arange(len(self.cases))

    def deal(self, rows: NDArray[np.intp], shares: Sequence[float], *, grouped: bool, seed: int) -> NDArray[np.int_]:
        """Return the part that each of `rows` falls into, with the classes spread evenly."""
        units = self.units(grouped=grouped)
        members = [
            Member(name=self.cases[row].name, patient=int(units[row]), labels=(int(self.truth[row]),)) for row in rows
        ]
        places = {name: at for at, part in enumerate(split_by_shares(members, shares, seed=seed)) for name in part}
        return np.array([places[member.name] for member in members])

    def fewest_units(self, rows: NDArray[np.intp], *, grouped: bool, least: int) -> int:
        """Return the count of the class that has the fewest, and refuse one below `least`."""
        units = self.units(grouped=grouped)[rows]
        counts = {name: len(set(units[self.truth[rows] == at])) for at, name in enumerate(self.classes)}
        if short := [f"'{name}' has {count}" for name, count in counts.items() if count < least]:
            what = "patients, or groups of neighbouring slices" if grouped else "pictures"
            raise NnsegError(
                f"{self.examined.dataset.path}: this study needs {least} {what} of each class, and {list_some(short)}. "
                "Add pictures of other patients, or leave that class out."
            )
        return min(counts.values())

    def rows(self) -> list[dict[str, object]]:
        return [
            {"case": case.name, "class": case.class_name, "group": group, "set": part}
            for case, group, part in zip(self.cases, self.groups.tolist(), self.parts.tolist(), strict=True)
        ]

    def leaked(self, held_out: NDArray[np.intp], trained: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Return which of `held_out` share their group with a picture that is trained on."""
        return np.isin(self.groups[held_out], self.groups[trained])


def list_pictures(design: Design) -> Dataset:
    """List the cases and give each its cohort. No pixel is read."""
    data = design.data
    dataset = open_classes(data.dataset, design.reading, date_order=data.date_order, dated=data.test_from is not None)
    found = assign_cohorts(dataset.found, data.cohort_rule)
    if len(classes := sorted({case.class_name for case in found.cases if case.class_name})) < 2:
        causes = list_some((failure.message for failure in found.failures), most=2)
        raise NnsegError(
            f"{data.dataset}: it has usable pictures of {len(classes)} class(es), and this study needs two. "
            f"Give a folder for each class, or a table with the columns case, image and class. {causes}"
        )
    positive_class(classes, design.classes.positive)
    return replace(dataset, found=found)


def read_pictures(request: Request, dataset: Dataset) -> Pictures:
    design, options = request.design, request.design.classes
    examined = examine_classes(dataset, size_px=options.size_px, on_progress=request.on_progress)
    usable = [each for each in examined.surveys if each.case.class_name in examined.classes]
    cure = "it is a test picture, but has no class that a training picture has. Give it one."
    unclassed = [Failure(case.name, cure) for case in examined.cases if case.class_name not in examined.classes]
    pictures = Pictures(
        examined=examined,
        cases=[each.case for each in usable],
        thumbnails=np.stack([each.thumbnail for each in usable]),
        parts=np.array([TEST if is_test(each.case.cohort) else each.case.cohort for each in usable], dtype="U10"),
        positive=positive_class(examined.classes, options.positive),
        is_grouped=design.protocol == "sound",
        failures=(*examined.failures, *unclassed),
    )
    return _split(pictures, options, design.seed)


def _split(pictures: Pictures, options: Classes, seed: int) -> Pictures:
    """Draw from the training pictures whichever of the validation and test sets the data does not give."""
    shares = dict(zip(PARTS, options.shares, strict=True))
    drawn = [name for name in PARTS if name == TRAIN or name not in pictures.parts]
    rows, parts, grouped = pictures.part(TRAIN), pictures.parts.copy(), pictures.is_grouped
    pictures.fewest_units(rows, grouped=grouped, least=len(drawn))
    parts[rows] = np.array(drawn)[pictures.deal(rows, [shares[name] for name in drawn], grouped=grouped, seed=seed)]
    return replace(pictures, parts=parts)
