"""Reading each picture once, and keeping the little that the plan, the groups and the audit need."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.datasets.neighbours import THUMBNAIL_PX
from nnseg.datasets.squares import Look, read_slice
from nnseg.imaging.io import is_picture

USUAL_SIDE_PX: Final = 224  # What ImageNet's weights were trained at.

_LEAST_PLANNED_PX: Final = 64
_STRIDE: Final = 32
_LEAST_TINT: Final = 12  # Between a pixel's channels, in grey levels. JPEG alone can leave a few.
_COLOUR_SHARE: Final = 0.05  # Fewer are grey pictures with a coloured mark.
_MOST_RANGE_RATIO: Final = 8


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PictureSurvey:
    case: Case
    size_px: tuple[int, int]  # Width and height.
    is_colour: bool
    deep_range: tuple[float, float] | None
    pixel_hash: str
    thumbnail: NDArray[np.uint8]
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.case.name


def survey_picture(case: Case) -> PictureSurvey:
    whole = read_slice(case)
    voxels = whole.image.voxels
    small = whole.square(Look(size_px=THUMBNAIL_PX, is_colour=whole.image.is_colour))[0]
    return PictureSurvey(
        case=case,
        size_px=(voxels.shape[3], voxels.shape[2]),
        is_colour=int(np.ptp(small, axis=0).max()) >= _LEAST_TINT,
        deep_range=whole.own_range() if whole.is_deep else None,
        pixel_hash=f"{voxels.shape} {hashlib.sha256(np.ascontiguousarray(voxels).data).hexdigest()}",
        thumbnail=small[0] if len(small) == 1 else small.mean(axis=0).astype(np.uint8),
        notes=whole.image.notes,
    )


def choose_look(surveys: Sequence[PictureSurvey], size_px: int | None) -> Look:
    median_px = int(np.median([max(survey.size_px) for survey in surveys]))
    return Look(
        size_px=size_px or min(max(median_px + -median_px % _STRIDE, _LEAST_PLANNED_PX), USUAL_SIDE_PX),
        is_colour=bool(np.mean([survey.is_colour for survey in surveys]) >= _COLOUR_SHARE),
        deep_range=_shared_range(surveys),
    )


def _shared_range(surveys: Sequence[PictureSurvey]) -> tuple[float, float] | None:
    """One range for all keeps differences in brightness. Scanners' own units, as in MR, share none."""
    deep = [survey for survey in surveys if survey.deep_range]
    if not deep or not all(is_picture(survey.case.channels[0].path) for survey in deep):
        return None
    lows, highs = np.array([survey.deep_range for survey in deep]).T
    low, (dim, high) = np.percentile(lows, 5), np.percentile(highs, [5, 95])
    return (float(low), float(high)) if 0 < high - low <= _MOST_RANGE_RATIO * (dim - low) else None
