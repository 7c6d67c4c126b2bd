"""Two synthetic data sets that are unlike small crops: specks in large volumes, and coarse, noisy PET."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import write_image, write_mask


def write_small_targets(folder: Path, count: int = 30) -> Path:
    """Lungs with one to three nodules of 5 to 10 mm, among vessels that are just as dense and thick."""
    shape, spacing_mm = (96, 192, 192), (1.5, 1.0, 1.0)
    for number in range(count):
        random = np.random.default_rng(number)
        inside = _ball(shape, np.divide(shape, 2), (70, 80, 88))
        vessels, labels = np.zeros(shape, bool), np.zeros(shape, np.uint8)
        for _ in range(40):
            path = random.uniform(0, shape) + np.linspace(-1, 1, 400)[:, None] * random.normal(0, 40, 3)
            radius_mm = random.uniform(1, 3)
            for centre in path[((path > 0) & (path < shape)).all(axis=1)][::2]:
                _stamp(vessels, centre, np.divide(radius_mm, spacing_mm))
        for _ in range(random.integers(1, 4)):
            _stamp(labels, random.uniform(0.25, 0.75, 3) * shape, np.divide(random.uniform(2.5, 5), spacing_mm))
        hu = np.where(inside & ~vessels & (labels == 0), np.float32(-850), np.float32(20))
        voxels = ndimage.gaussian_filter(hu, 0.7) + random.normal(0, 60, shape)
        _write(folder, number, voxels.astype(np.int16), labels, spacing_mm)
    return folder


def write_pet_like(folder: Path, count: int = 40) -> Path:
    """Bodies with one to three hot lesions, and a brain, heart and bladder that are hotter still."""
    shape, spacing_mm = (120, 64, 80), (5.0, 4.0, 4.0)
    for number in range(count):
        random = np.random.default_rng(number)
        uptake, labels = _ball(shape, np.divide(shape, 2), (90, 24, 34)).astype(np.float32), np.zeros(shape, np.uint8)
        for centre, radius, level in (((108, 32, 40), 10, 8), ((75, 36, 34), 7, 5), ((12, 36, 40), 6, 20)):
            uptake[_ball(shape, centre + random.normal(0, 2, 3), (radius,) * 3)] = level * random.uniform(0.5, 1.5)
        for _ in range(random.integers(1, 4)):
            lesion = _ball(shape, random.uniform((25, 20, 20), (62, 44, 60)), random.uniform(1.5, 4.5, 3))
            uptake[lesion], labels[lesion] = random.uniform(3, 9), 1
        counts = random.poisson(3 * ndimage.gaussian_filter(uptake, 1.0)).astype(np.float32)
        _write(folder, number, ndimage.gaussian_filter(counts, 0.5) * random.uniform(500, 3000), labels, spacing_mm)
    return folder


def _ball(shape, centre, radii):
    offsets = np.ogrid[*map(slice, shape)]
    return sum(((offset - at) / radius) ** 2 for offset, at, radius in zip(offsets, centre, radii, strict=True)) <= 1


def _stamp(volume, centre, radii):
    start = np.maximum(centre - radii, 0).astype(int)
    window = volume[*map(slice, start, (centre + radii).astype(int) + 2)]
    window[_ball(window.shape, centre - start, radii)] = 1


def _write(folder, number, voxels, labels, spacing_mm):
    grid = Grid.from_spacing(labels.shape, spacing_mm=spacing_mm)
    write_image(Image(voxels[None], grid), folder / "images" / f"synthetic_{number:02}.nii.gz")
    write_mask(Mask(labels, grid), folder / "masks" / f"synthetic_{number:02}.nii.gz")
