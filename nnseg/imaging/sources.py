"""Where an image or a mask comes from, before it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from nnseg.imaging.alignment import align_mask
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import files_of, read_image, read_mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.palette import Palette


class Source(Protocol):
    @property
    def path(self) -> Path:
        """The file or folder to name in a message."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file whose bytes decide what is read."""

    @property
    def options(self) -> ReadOptions: ...


class ImageSource(Source, Protocol):
    @property
    def modality(self) -> str | None:
        """Such as "CT" or "MR", where the format records it."""

    @property
    def patient_key(self) -> str | None:
        """Equal for scans of one patient, where the format records it. Never write it out."""

    def read_image(self) -> Image: ...


class MaskSource(Source, Protocol):
    def read_mask(self, onto: Grid | None = None) -> Mask:
        """Return the mask on `onto`, or on its own grid."""


@dataclass(frozen=True, slots=True)
class VolumeFile:
    """A NIfTI, NRRD or MHA file or a picture, as an image or as a mask."""

    path: Path
    options: ReadOptions = DEFAULT_READING
    modality: str | None = None
    patient_key: str | None = None
    palette: Callable[[], Palette] | None = field(default=None, compare=False)  # Shared with its data set.

    @property
    def files(self) -> tuple[Path, ...]:
        return files_of(self.path)

    def read_image(self) -> Image:
        return read_image(self.path, self.options)

    def read_mask(self, onto: Grid | None = None) -> Mask:
        mask = read_mask(self.path, self.options, self.palette() if self.palette else None)
        if onto is None:
            return mask
        if self.options.copy_geometry and mask.grid.shape == onto.shape:
            return replace(mask, grid=onto)
        return align_mask(mask, onto, self.path)
