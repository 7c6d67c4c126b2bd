"""Synthetic masks for the tests of components, lesions and post-processing."""

import itertools

import numpy as np

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.orientation import AxisOrder

LAYOUTS = [
    AxisOrder(source, flipped)
    for source in itertools.permutations(range(3))
    for flipped in itertools.product((False, True), repeat=3)
]


def as_mask(labels, spacing_mm=(1, 1, 1)):
    labels = np.asarray(labels)
    labels = labels.astype(np.min_scalar_type(int(labels.max())))
    return Mask(labels, Grid.from_spacing(labels.shape, spacing_mm=spacing_mm))


def in_layout(mask, layout):
    return Mask(layout.apply(mask.labels), layout.apply_to_grid(mask.grid))


def noise(seed, shape, density, values=(1,)):
    random = np.random.default_rng(seed)
    return random.choice(values, shape) * (random.random(shape) < density)


def rod(*lengths):
    """Return a label map with one separate rod of each length."""
    labels = np.zeros((3, 9, 24), np.uint8)
    for row, length in enumerate(lengths):
        labels[1, 2 * row, :length] = 1
    return labels
