"""What each decoder of pictures returns, and the checks that they share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Grid
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_pixels_within_limit

_COPIES_WHILE_DECODING: Final = 3


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Pixels:
    """`values` is (row, column, channel). With a `table` of RGBA rows, its one channel holds indices into that."""

    values: NDArray
    alpha: NDArray | None = None
    table: NDArray[np.uint8] | None = None
    is_colour: bool = False
    is_lossy: bool = False

    @property
    def grid(self) -> Grid:
        return Grid.of_picture(*self.values.shape[:2])


def as_shown(values: NDArray, orientation: int) -> NDArray:
    """Apply the Orientation tag of EXIF and TIFF, and show a set bit as white."""
    if values.dtype == bool:
        values = np.where(values, np.uint8(255), np.uint8(0))
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    values = values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    dtype = values.dtype.newbyteorder("=")
    return np.ascontiguousarray(values, np.float32 if dtype == np.float16 else dtype)


def require_room(shape: tuple[int, int], pixel_bytes: int, path: Path) -> None:
    require_pixels_within_limit(math.prod(shape), path)
    require_memory(_COPIES_WHILE_DECODING * pixel_bytes * math.prod(shape), path)


def require_one_page(count: int, path: Path) -> None:
    if count > 1:
        raise NnsegError(
            f"{path}: it holds {count:,} pages or frames, but a picture is one. "
            "Save each as a file, or the stack as NIfTI with its spacing."
        )
