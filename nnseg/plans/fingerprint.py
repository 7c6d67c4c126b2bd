"""What the planner knows about the training cases, under nnU-Net's names."""

import math
from collections.abc import Sequence
from typing import ClassVar, Final

import numpy as np

from nnseg.plans.plan import Intensities
from nnseg.plans.survey import Foreground, Survey
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.stored import Stored

_QUANTILES_IN_ALL: Final = 2_000_000
_QUANTILES_A_CASE: Final = (400, 20_000)


class Fingerprint(Stored):
    """The lists have one entry for each training or validation case, by name, with axes in RAS order."""

    CURE: ClassVar[str] = "Run `nnseg plan` again."

    spacings: tuple[tuple[float, ...], ...]
    shapes_after_crop: tuple[tuple[int, ...], ...]
    foreground_intensity_properties_per_channel: dict[str, Intensities]
    median_relative_size_after_cropping: float


def quantiles_per_case(case_count: int) -> int:
    return int(np.clip(_QUANTILES_IN_ALL // max(case_count, 1), *_QUANTILES_A_CASE))


def take_fingerprint(surveys: Sequence[Survey]) -> Fingerprint:
    channels = zip(*(survey.foreground for survey in surveys), strict=True)
    kept = [math.prod(survey.cropped_shape) / math.prod(survey.shape) for survey in surveys]
    return Fingerprint(
        spacings=tuple(survey.spacing_mm for survey in surveys),
        shapes_after_crop=tuple(survey.cropped_shape for survey in surveys),
        foreground_intensity_properties_per_channel={
            str(index): _pooled([each for each in cases if each]) for index, cases in enumerate(channels)
        },
        median_relative_size_after_cropping=float(np.median(kept)),
    )


def _pooled(cases: Sequence[Foreground]) -> Intensities:
    """Every case weighs the same, whatever its size. nnU-Net gets there by drawing equally many voxels from each."""
    if not cases:
        raise NnsegError("In one channel, every labelled voxel is NaN. Check that the masks belong to these images.")
    means = np.array([case.mean for case in cases])
    quantiles = np.concatenate([case.quantiles for case in cases])
    low, median, high = np.percentile(quantiles, [0.5, 50, 99.5], overwrite_input=True).tolist()
    return Intensities(
        mean=means.mean(),
        median=median,
        std=math.sqrt(np.mean([case.variance for case in cases]) + means.var()),
        min=min(case.min for case in cases),
        max=max(case.max for case in cases),
        percentile_00_5=low,
        percentile_99_5=high,
    )
