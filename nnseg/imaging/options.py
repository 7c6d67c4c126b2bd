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
    """

    nifti_form: Literal["sform", "qform"] | None = None
    copy_geometry: bool = False


DEFAULT_READING = ReadOptions()
