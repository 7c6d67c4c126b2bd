"""The part of a scan that holds data: neither zero padding nor NaN."""

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box, bounding_box
from nnseg.imaging.image import Image
from nnseg.runtime.errors import NnsegError


def nonzero_box(voxels: NDArray) -> Box:
    """Return the smallest box outside which every channel is 0. A scan of zeros keeps its whole size."""
    whole = Box((0, 0, 0), voxels.shape[1:])
    if all(face.any() for face in _faces(voxels)):
        return whole
    return bounding_box(_any_channel(voxels)) or whole


def nonzero_region(voxels: NDArray) -> NDArray[np.bool_]:
    """Return where any channel is not 0, with enclosed holes filled. A crop to `nonzero_box` changes nothing."""
    from scipy import ndimage

    # One labelling pass equals SciPy's binary_fill_holes, which dilates until nothing changes.
    pockets, count = ndimage.label(~_any_channel(voxels))
    enclosed = np.ones(count + 1, bool)
    for face in _faces(pockets):
        enclosed[face] = False
    enclosed[0] = True
    return enclosed[pockets]


def fill_nonfinite(image: Image, what: object = "the image") -> Image:
    """Replace NaN and infinite voxels by their channel's lowest finite value, and count them in a note."""
    if image.voxels.dtype.kind != "f" or np.isfinite([image.voxels.min(), image.voxels.max()]).all():
        return image
    voxels, count = image.voxels.copy(), 0
    for channel in voxels:
        finite = np.isfinite(channel)
        if not finite.any():
            raise NnsegError(f"{what}: every voxel is NaN or infinite. Export the scan again.")
        count += finite.size - np.count_nonzero(finite)
        channel[~finite] = channel.min(where=finite, initial=np.inf)
    note = f"{count:,} NaN or infinite voxels were filled with the lowest finite value."
    return Image(voxels, image.grid, (*image.notes, note))


def _any_channel(voxels: NDArray) -> NDArray[np.bool_]:
    filled = voxels[0] != 0
    for channel in voxels[1:]:
        filled |= channel != 0
    return filled


def _faces(voxels: NDArray) -> list[NDArray]:
    return [face for end in (0, -1) for face in (voxels[..., end, :, :], voxels[..., end, :], voxels[..., end])]
