"""Voxels together with their grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.palette import Palette
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import MAX_LABEL_VALUE

NO_ORIENTATION: Final = "Its header gives no orientation. It was read as LPS, so left and right may be swapped."

_LABEL_TOLERANCE: Final = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class Image:
    """`voxels` is (channel, slice, row, column), of any real type, and may be read-only or hold NaN."""

    voxels: NDArray
    grid: Grid
    notes: tuple[str, ...] = ()  # What the reader had to do, for the user's eyes.
    is_colour: bool = False  # The channels are one picture's red, green and blue.

    def __post_init__(self) -> None:
        if self.voxels.shape[1:] != self.grid.shape:
            raise ValueError(f"Voxels of shape {self.voxels.shape} are not (channels, *{self.grid.shape}).")

    def cropped(self, box: Box) -> "Image":
        return Image(self.voxels[:, *box.slices], self.grid.cropped(box), self.notes, self.is_colour)


@dataclass(frozen=True, slots=True, eq=False)
class Mask:
    """`labels` is (slice, row, column), unsigned, with the user's own label numbers and 0 for background."""

    labels: NDArray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)  # Where the file names its labels.
    notes: tuple[str, ...] = ()
    palette: Palette | None = None  # The colours in which a picture shows the labels.

    def __post_init__(self) -> None:
        if self.labels.shape != self.grid.shape:
            raise ValueError(f"Labels of shape {self.labels.shape} are not {self.grid.shape}.")


def as_labels(voxels: NDArray, what: object) -> NDArray:
    """Return `voxels` in the smallest unsigned type that holds them, rounding values that are nearly whole."""
    if voxels.dtype == np.uint8:
        return voxels
    if voxels.dtype.kind == "f":
        for plane in voxels:
            with np.errstate(invalid="ignore"):
                stray = ~(np.abs(plane - np.rint(plane)) <= _LABEL_TOLERANCE)
            if stray.any():
                raise NnsegError(
                    f"{what}: a mask holds whole numbers, but this one has "
                    f"{list_some(f'{value:.4g}' for value in np.unique(plane[stray]))}. "
                    "Export it again as a label map, with nearest-neighbour interpolation."
                )
        voxels = np.rint(voxels)
    lowest, highest = int(voxels.min()), int(voxels.max())
    if lowest < 0 or highest > MAX_LABEL_VALUE:
        raise NnsegError(
            f"{what}: its values run from {lowest} to {highest}, but labels run from 0 to {MAX_LABEL_VALUE:,}. "
            "Check that this is a mask and not an image, and renumber its labels."
        )
    return voxels.astype(np.min_scalar_type(highest), copy=False)


def count_labels(labels: NDArray) -> dict[int, int]:
    """Return the number of voxels of each label that is present, background left out.

    >>> count_labels(np.array([[[0, 205, 205, 7]]], dtype=np.uint8))
    {7: 1, 205: 2}
    """
    counts: dict[int, int] = {}
    for slab in np.array_split(labels, max(1, min(len(labels), labels.size >> 22))):
        present = slab[slab != 0]
        if labels.itemsize <= 2:
            histogram = np.bincount(present)
            values = np.flatnonzero(histogram)
            sizes = histogram[values]
        else:
            values, sizes = np.unique(present, return_counts=True)
        for value, size in zip(values.tolist(), sizes.tolist(), strict=True):
            counts[value] = counts.get(value, 0) + size
    return dict(sorted(counts.items()))
