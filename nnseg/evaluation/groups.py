"""The subsets of the cases that results are given for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from nnseg.evaluation.scoring import CaseScore

ALL: Final = "all"
_UNKNOWN: Final = "unknown"
_MOST_THICKNESSES: Final = 5
_THICKNESS_BANDS_MM: Final = {1.5: "up to 1.5 mm", 3.0: "1.5 to 3 mm", math.inf: "over 3 mm"}


@dataclass(frozen=True, slots=True)
class Group:
    by: str
    name: str
    scores: Sequence[CaseScore]

    @property
    def title(self) -> str:
        return group_title(self.by, self.name)

    @property
    def patients(self) -> list[str]:
        return [score.patient for score in self.scores]

    def outlined(self) -> "Group":
        return replace(self, scores=[score for score in self.scores if score.is_outlined])

    def columns(self) -> dict[str, object]:
        return {"group_by": self.by, "group": self.name}


def group_title(by: object, name: object) -> str:
    return "all cases" if by == ALL else f"{name} slices" if str(by).endswith("slice thickness") else f"{by} {name}"


def split_groups(scores: Sequence[CaseScore]) -> list[Group]:
    """Return all cases, then those of each cohort, site and slice thickness, wherever these differ."""
    cohorts = [(0.0, score.case.cohort or _UNKNOWN) for score in scores]
    thicknesses = _thickness_keys([score.slice_mm for score in scores])
    ways = {
        "cohort": cohorts,
        "site": [(0.0, score.case.site or _UNKNOWN) for score in scores],
        "slice thickness": thicknesses,
    }
    crossed = [(mm, f"{cohort}, {band}") for (_, cohort), (mm, band) in zip(cohorts, thicknesses, strict=True)]
    if len(set(crossed)) > max(len(set(cohorts)), len(set(thicknesses))):
        ways["cohort and slice thickness"] = crossed
    groups = [Group(ALL, ALL, scores)]
    for by, keys in ways.items():
        members = defaultdict(list)
        for key, score in zip(keys, scores, strict=True):
            members[key].append(score)
        if len(members) > 1:
            groups += [Group(by, name, members[rank, name]) for rank, name in sorted(members)]
    return groups


def _thickness_keys(thicknesses_mm: Sequence[float]) -> list[tuple[float, str]]:
    """Return a rank and a name for each. A few thicknesses are groups by themselves; many fall into bands."""
    rounded = [round(mm, 3 if mm < 1 else 2) for mm in thicknesses_mm]  # 0.625 mm is a common one.
    is_banded = len({mm for mm in rounded if not math.isnan(mm)}) > _MOST_THICKNESSES

    def key(mm: float) -> tuple[float, str]:
        if math.isnan(mm):
            return math.inf, _UNKNOWN
        return next(band for band in _THICKNESS_BANDS_MM.items() if mm <= band[0]) if is_banded else (mm, f"{mm:g} mm")

    return [key(mm) for mm in rounded]
