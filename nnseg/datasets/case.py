"""One scan, with what is known about it."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from nnseg.imaging.alignment import align_channels
from nnseg.imaging.colours import without_repeats
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.sources import ImageSource, MaskSource
from nnseg.runtime.errors import Failure, NnsegError


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """`name` is unique in its list and safe as a file name, or for a picture to classify as a relative path.

    `channels` is empty where only a mask was given.
    """

    name: str
    channels: tuple[ImageSource, ...] = ()
    mask: MaskSource | None = None
    class_name: str | None = None
    patient: str | None = None  # Only ever from the user's table or the case's name, so it may be written out.
    status: Literal["positive", "negative"] | None = None
    cohort: str | None = None
    site: str | None = None
    date: datetime.date | None = None
    group: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # The table's further columns.

    @property
    def image_files(self) -> tuple[Path, ...]:
        return tuple(path for channel in self.channels for path in channel.files)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.image_files + (self.mask.files if self.mask else ())

    def read_image(self) -> Image:
        """Return every channel on the grid of the first."""
        first = self.channels[0].read_image()
        if len(self.channels) == 1:
            return first
        stack, notes = [without_repeats(first).voxels], first.notes
        for source in self.channels[1:]:
            image = without_repeats(source.read_image())
            by_index = source.options.copy_geometry and image.grid.shape == first.grid.shape
            stack.append(align_channels(image.voxels, first.grid if by_index else image.grid, first.grid, source.path))
            notes += image.notes
        return Image(np.concatenate(stack), first.grid, notes)

    def read_mask(self, onto: Grid) -> Mask:
        """Return the mask on `onto`. A case that the table calls negative needs no file."""
        if self.mask is not None:
            return self.mask.read_mask(onto)
        if self.status != "negative":
            raise NnsegError(f"{self.name}: it has no mask. Add one, or give it the status 'negative' in a case table.")
        return Mask(np.zeros(onto.shape, np.uint8), onto)


@dataclass(frozen=True, slots=True)
class Found:
    """The cases under a path, those that cannot be used, and notes on what was left out."""

    cases: tuple[Case, ...]
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(outcomes: Iterable[Case | Failure], notes: Iterable[str] = ()) -> "Found":
        outcomes = list(outcomes)
        cases = tuple(outcome for outcome in outcomes if isinstance(outcome, Case))
        return Found(cases, tuple(outcome for outcome in outcomes if isinstance(outcome, Failure)), tuple(notes))
