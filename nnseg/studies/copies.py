"""Changed copies of a study's pictures, saved so that training and prediction can read them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from imagecodecs import png_encode
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.imaging.sources import VolumeFile
from nnseg.runtime.files import write_bytes


def with_picture(case: Case, pixels: NDArray, folder: Path) -> Case:
    """Save (row, column, channel) `pixels` in `folder`, and return the case with that file."""
    path = folder / f"{case.name}.png"
    write_bytes(path, png_encode(np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), level=0))
    return replace(case, channels=(VolumeFile(path),))
