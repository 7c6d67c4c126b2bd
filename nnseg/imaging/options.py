"""The user's answers to what a file leaves ambiguous."""

import math
from dataclasses import dataclass
from typing import Literal

from nnseg.runtime.errors import NnsegError


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """How to read files that are ambiguous. With the defaults, such a file fails and the message names the option.

    Parameters
    ----------
    nifti_form
        The form to believe where a NIfTI file's qform and sform contradict each other.
    copy_geometry
        Give a mask or channel its image's geometry when their shapes are equal, whatever its header says.
    series
        The DICOM series to take, each by number, UID, modality or words of its description. "5+echo2" asks for both.
    structures
        The SEG or RTSTRUCT structures to take, by name. They become labels 1, 2, ..., and a later one covers an
        earlier one. "a|b" joins names, "*" stands for any text, and a final "?" lets one be absent.
    any_series
        Take a SEG or RTSTRUCT that was drawn on another series, if it lies on this one's slices.
    mask_threshold
        In mask pictures, take what is at least this bright as label 1. It is for JPEG and smoothed masks.
    """

    nifti_form: Literal["sform", "qform"] | None = None
    copy_geometry: bool = False
    series: tuple[str, ...] = ()
    structures: tuple[str, ...] = ()
    any_series: bool = False
    mask_threshold: float | None = None

    def __post_init__(self) -> None:
        if self.mask_threshold is not None and not 0 < self.mask_threshold < math.inf:
            raise NnsegError(f"--mask-threshold is {self.mask_threshold:g}. Give a brightness above 0, such as 128.")


DEFAULT_READING = ReadOptions()
