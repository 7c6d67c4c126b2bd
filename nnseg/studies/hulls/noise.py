"""The noisy copy of the test set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case, Found
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.studies.copies import with_picture


def add_noise(pixels: NDArray, std: float, random: np.random.Generator) -> NDArray:
    """Add Gaussian noise on a scale where white is 1, and clip, as scikit-image's `random_noise` does."""
    white = np.iinfo(pixels.dtype).max
    noisy = pixels + random.standard_normal(pixels.shape, np.float32) * np.float32(std * white)
    return np.rint(noisy.clip(0, white)).astype(pixels.dtype)


def write_noisy(cases: Sequence[Case], folder: Path, *, std: float, seed: int, on_progress: OnProgress) -> Found:
    """Each picture's noise follows from the seed and its name, so a rerun writes the same bytes."""

    def write(case: Case) -> Case:
        pixels = np.moveaxis(case.read_image().voxels[:, 0], 0, -1)
        if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[-1] not in (1, 3):
            raise NnsegError(f"{case.channels[0].path}: noise needs a grey or RGB picture of 8 or 16 bits. Export one.")
        random = np.random.default_rng([seed, int(hash_text(case.name), 16)])
        return with_picture(case, add_noise(pixels, std, random), folder)

    noisy, failures = run_cases(write, cases, stage="Adding noise", on_progress=on_progress)
    return Found(tuple(noisy), tuple(failures))
