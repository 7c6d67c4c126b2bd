"""Grey and colour pictures in place of each other."""

from dataclasses import replace
from typing import Final

import numpy as np

from nnseg.imaging.image import Image

_LUMA: Final = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in JPEG.


def without_repeats(image: Image) -> Image:
    """Return a grey picture that was saved in colour as its one channel, and any other image as it is."""
    if image.is_colour and all(np.array_equal(image.voxels[0], other) for other in image.voxels[1:]):
        return replace(image, voxels=np.ascontiguousarray(image.voxels[:1]), is_colour=False)
    return image


def as_grey(image: Image) -> Image:
    image = without_repeats(image)
    if not image.is_colour:
        return image
    luma = np.zeros(image.grid.shape, np.float32)
    for weight, channel in zip(_LUMA, image.voxels, strict=True):
        luma += np.float32(weight) * channel
    return Image(luma[None], image.grid, (*image.notes, "It is in colour, and the model sees only its brightness."))


def as_colour(image: Image) -> Image:
    if len(without_repeats(image).voxels) > 1:
        return image
    note = "It is grey, and the model was trained on colour."
    return Image(np.broadcast_to(image.voxels, (3, *image.grid.shape)), image.grid, (*image.notes, note), True)
