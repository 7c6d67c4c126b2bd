"""The user's answers to what a file leaves ambiguous."""

from dataclasses import dataclass
from typing import Literal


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
    """

    nifti_form: Literal["sform", "qform"] | None = None
    copy_geometry: bool = False
    series: tuple[str, ...] = ()
    structures: tuple[str, ...] = ()
    any_series: bool = False


DEFAULT_READING = ReadOptions()
