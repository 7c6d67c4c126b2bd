"""Synthetic masks and lesions that several benchmarks share."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask

SCAN = (300, 512, 512)


def as_mask(labels: NDArray) -> Mask:
    return Mask(labels, Grid.from_spacing(labels.shape, spacing_mm=(1, 0.75, 0.75)))


def blobs(shape: tuple[int, ...], radii: list[int], *, label_count: int = 1, seed: int = 0) -> NDArray:
    """Return balls with a bite taken out, at random places."""
    random, labels = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for number, radius in enumerate(radii):
        sizes = np.minimum(2 * radius + 1, shape)
        axes = np.ogrid[tuple(slice(-(size // 2), size - size // 2) for size in sizes)]
        squares = sum(axis.astype(np.float32) ** 2 for axis in axes)
        ball = (squares <= radius**2) & (squares - 2 * radius * axes[-1] > -0.75 * radius**2)
        start = random.integers(0, np.subtract(shape, sizes) + 1)
        labels[tuple(map(slice, start, start + sizes))][ball] = 1 + number % label_count
    return labels


def tumour_masks(seed: int, *, is_positive: bool) -> list[Mask]:
    """A rough tumour of about 60 ml, and in the prediction three specks anywhere in the scan."""
    generator, shape, block = np.random.default_rng(seed), SCAN, (110, 70, 70)
    prediction, reference = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    radius = np.sqrt(sum(axis**2 for axis in np.ogrid[*(slice(-1.3, 1.3, size * 1j) for size in block)]))
    place = tuple(slice(start, start + size) for start, size in zip(generator.integers(90, 180, 3), block, strict=True))
    for labels in (prediction, reference) * is_positive:
        labels[place] = radius + 3 * ndimage.gaussian_filter(generator.normal(size=block), 4) < 1
    for z, y, x in generator.integers(0, np.subtract(shape, 8), (3, 3)):
        prediction[z : z + 6, y : y + 8, x : x + 8] = 1
    grid = Grid.from_spacing(shape, spacing_mm=(1, 0.7, 0.7))
    return [Mask(prediction, grid), Mask(reference, grid)]


def organ_masks(shape: tuple[int, ...], count: int = 40) -> list[Mask]:
    """Two outlines of one trunk, which differ by about a twentieth in each organ's place and size."""
    random, masks = np.random.default_rng(0), []
    centres, radii = random.uniform(0.2, 0.8, (count, 3)), np.geomspace(0.25, 0.03, count)[:, None]
    radii = radii * random.uniform(0.6, 1.4, (count, 3))
    for _ in range(2):
        labels, errors = np.zeros(shape, np.uint8), random.normal(0, 0.05, (2, count, 3)) * radii
        for label, centre, reach in zip(range(1, count + 1), centres + errors[0], radii + errors[1], strict=True):
            ends = (np.clip(centre + sign * reach, 0, 1) * shape for sign in (-1, 1))
            box = tuple(slice(int(start), int(stop)) for start, stop in zip(*ends, strict=True))
            axes = zip(np.ogrid[box], centre * shape, reach * shape, strict=True)
            labels[box][sum(((index - at) / radius) ** 2 for index, at, radius in axes) < 1] = label
        masks.append(Mask(labels, Grid.from_spacing(shape, spacing_mm=np.divide((90, 303, 366), shape))))
    return masks


def lesion(voxels: int, seed: int, *, spread_hu: float = 40, outline_seed: int = 0) -> tuple[Image, Mask]:
    """A bumpy ball of about this many voxels, in grainy tissue."""
    radius = (3 * voxels / (4 * np.pi)) ** (1 / 3)
    shape = (round(2.3 * radius) + 8,) * 3
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.8)
    offsets = np.indices(shape) - shape[0] / 2
    phases = np.random.default_rng([seed, outline_seed]).uniform(0, 6, (3, 1, 1, 1))
    inside = np.linalg.norm(offsets, axis=0) < radius * (1 + 0.04 * np.sin(5 * offsets / radius + phases).sum(axis=0))
    grid = Grid.from_spacing(shape, spacing_mm=(1.25, 0.75, 0.75))
    return Image((50 + grain * spread_hu / grain.std()).astype(np.int16)[None], grid), Mask(inside.view(np.uint8), grid)


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], grain: int) -> np.ndarray:
    import torch

    coarse = torch.from_numpy(random.normal(size=(1, 1, *(size // grain + 2 for size in shape))).astype(np.float32))
    return torch.nn.functional.interpolate(coarse, shape, mode="bicubic")[0, 0].numpy()
