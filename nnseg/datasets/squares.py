"""Pictures as a classifier sees them: squares of one size, in 8 bits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated, Final, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Bitmap
from pydantic import Field

from nnseg.datasets.case import Case
from nnseg.imaging.colours import as_colour, as_grey, without_repeats
from nnseg.imaging.formats import picture
from nnseg.imaging.image import Image
from nnseg.imaging.io import is_picture
from nnseg.imaging.nonzero import fill_nonfinite
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory
from nnseg.runtime.parallel import map_ahead
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress
from nnseg.runtime.stored import Value

Squares = NDArray[np.uint8]  # (picture, channel, row, column)

LEAST_SIDE_PX: Final = 32
MOST_SIDE_PX: Final = 2048

# Air to bone, with most grey levels spent on the soft-tissue window.
_CT_CURVE: Final = ((-1000, -160, 240, 1500), (0, 48, 224, 255))
_OWN_RANGE_PERCENT: Final = (0, 99.9)
_READ_TOGETHER: Final = 8
_WIDENED: Final = 257  # What 8 bits are multiplied by when they are saved as 16.


class Look(Value):
    """`deep_range` is black and white for pictures of more than 8 bits. Without it, each is shown in its own range."""

    size_px: Annotated[int, Field(ge=LEAST_SIDE_PX, le=MOST_SIDE_PX)]
    is_colour: bool = False
    deep_range: tuple[float, float] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return 3 if self.is_colour else 1, self.size_px, self.size_px

    def sized(self, size_px: int) -> Self:
        return self.model_copy(update={"size_px": size_px})


@dataclass(frozen=True, slots=True, eq=False)
class Slice:
    """One plane, of one channel or in colour. CT is in 8 bits already."""

    image: Image

    @property
    def is_deep(self) -> bool:
        return self.image.voxels.dtype != np.uint8

    def own_range(self) -> tuple[float, float]:
        low, high = np.percentile(self.image.voxels, _OWN_RANGE_PERCENT)
        return float(low), float(high if high > low else self.image.voxels.max())

    def square(self, look: Look) -> tuple[Squares, tuple[str, ...]]:
        """Return its (channel, row, column) pixels, and notes on what was done to it."""
        image = as_colour(self.image) if look.is_colour else as_grey(self.image)
        size, planes = (look.size_px,) * 2, image.voxels[:, 0]
        planes = planes if planes.dtype == np.uint8 else planes.astype(np.float32)
        small = np.stack(
            [np.asarray(Bitmap.fromarray(each).resize(size, Bitmap.Resampling.BILINEAR)) for each in planes]
        )
        if small.dtype == np.uint8:
            return small, image.notes
        low, high = (look.deep_range or self.own_range()) if self.is_deep else (0, 255)
        return np.rint(np.clip((small - low) * (255 / (high - low or 1)), 0, 255)).astype(np.uint8), image.notes


def read_slice(case: Case, least_px: int | None = None) -> Slice:
    """A JPEG may come shrunk, though not below `least_px`, which decodes several times faster."""
    source = case.channels[0]
    is_plain = len(case.channels) == 1 and is_picture(source.path) and source.path.is_file()
    image = without_repeats(picture.read(source.path, least_px=least_px) if is_plain else case.read_image())
    plane = [length for length in image.grid.shape if length > 1]
    if len(plane) != 2 or (len(image.voxels) > 1 and not image.is_colour):
        sizes = " x ".join(map(str, image.grid.shape[::-1]))
        raise NnsegError(
            f"{source.path}: it holds {sizes} voxels in {len(image.voxels)} channel(s), but a classifier takes one "
            "slice, grey or in colour. Save each slice as a file of its own."
        )
    image = fill_nonfinite(image, source.path)
    voxels = image.voxels.reshape(-1, 1, *plane)
    if source.modality == "CT":
        voxels = np.rint(np.interp(voxels, *_CT_CURVE)).astype(np.uint8)
    elif voxels.dtype == np.uint16 and voxels.any() and not (voxels % _WIDENED).any():
        voxels = (voxels // _WIDENED).astype(np.uint8)
    return Slice(replace(image, voxels=voxels, grid=image.grid.of_picture(*plane)))


def each_square(cases: Sequence[Case], look: Look, on_progress: OnProgress = ignore_progress) -> Iterator[Squares]:
    """Read cases that are known to be sound. Threads take several at a time, since one is little work."""

    def read(first: int) -> list[Squares]:
        return [read_slice(case, look.size_px).square(look)[0] for case in cases[first : first + _READ_TOGETHER]]

    for done, square in enumerate(chain.from_iterable(map_ahead(read, range(0, len(cases), _READ_TOGETHER))), start=1):
        yield square
        on_progress(Progress("Reading pictures", done, len(cases)))


def read_squares(cases: Sequence[Case], look: Look, *, on_progress: OnProgress = ignore_progress) -> Squares:
    require_memory(len(cases) * math.prod(look.shape), f"{len(cases):,} pictures")
    return np.fromiter(each_square(cases, look, on_progress), np.dtype((np.uint8, look.shape)), len(cases))
