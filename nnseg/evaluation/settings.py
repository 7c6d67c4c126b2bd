"""The choices that an evaluation leaves to the user."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nnseg.runtime.errors import NnsegError


@dataclass(frozen=True, slots=True, kw_only=True)
class Metrics:
    """How to measure.

    Parameters
    ----------
    tolerance_mm
        The distance within which two boundaries agree, for surface Dice.
    hd95
        "directed" is the larger of the two directed 95th percentiles, as in MONAI. "pooled" is MedPy's form.
    lesion_iou
        The least intersection over union at which a predicted lesion finds a reference lesion. 0 is any overlap.
    intervals
        The interval of a proportion: Wilson's, or Clopper and Pearson's exact one.
    """

    tolerance_mm: float = 2.0
    hd95: Literal["directed", "pooled"] = "directed"
    lesion_iou: float = 0.1
    intervals: Literal["wilson", "exact"] = "wilson"

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance_mm < math.inf:
            raise NnsegError(f"--tolerance-mm is {self.tolerance_mm:g}. Give a distance of 0 or more.")
        if not 0 <= self.lesion_iou <= 1:
            raise NnsegError(f"--lesion-iou is {self.lesion_iou:g}. Give a share from 0 to 1.")


DEFAULT_METRICS = Metrics()


def parse_regions(texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Read regions as they are typed.

    >>> parse_regions(["whole tumour=1,2, 3", "core = 2+3"])
    {'whole tumour': (1, 2, 3), 'core': (2, 3)}
    """
    regions = {}
    for text in texts:
        match = re.fullmatch(r"\s*(.+?)\s*=\s*(\d{1,10}(\s*[,+]\s*\d{1,10})*)\s*", text)
        if match is None or match[1] in regions:
            raise NnsegError(f"--region {text}: give each region its own name, and its labels, as in tumour=2,3.")
        regions[match[1]] = tuple(map(int, re.findall(r"\d+", match[2])))
    return regions
