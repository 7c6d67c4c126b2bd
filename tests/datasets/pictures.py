"""Synthetic pictures for classification."""

import numpy as np
from PIL import Image
from scipy import ndimage


def scan_slices(seed, count, size=64):
    """Return neighbouring slices of one scan: a round body, whose smooth organs drift from each slice to the next."""
    random = np.random.default_rng(seed)
    organs = ndimage.gaussian_filter(random.normal(size=(count, size, size)), (3, 1.5, 1.5))
    rows, columns = np.indices((size, size)) / size - random.uniform(0.45, 0.55, (2, 1, 1))
    body = np.hypot(rows, columns) < random.uniform(0.35, 0.45)
    return (body * (128 + 40 * organs / organs.std()) + random.normal(0, 3, organs.shape)).clip(0, 255).astype(np.uint8)


def textured(kind, seed, size=48):
    """Return noise with a patch of stripes, of dots, or of nothing, in a random place."""
    random = np.random.default_rng([seed, *kind.encode()])
    picture, half = random.normal(90, 12, (size, size)), size // 2
    rows, columns = np.indices((half, half))
    pattern = {"stripes": rows % 8 < 4, "dots": (rows % 8 < 3) & (columns % 8 < 3)}.get(kind, 0)
    top, left = random.integers(0, half, 2)
    picture[top : top + half, left : left + half] += 120 * pattern
    return picture.clip(0, 255).astype(np.uint8)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_classes(folder, counts, seed=0):
    for kind, count in counts.items():
        for index in range(count):
            save(textured(kind, seed + index), folder / kind / f"{index}.png")
    return folder
