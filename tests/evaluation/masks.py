"""Small synthetic masks for the tests of evaluation."""

import numpy as np
from scipy import ndimage

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask

SHAPE = (12, 16, 20)


def as_mask(labels, spacing_mm=(2.0, 1.0, 1.0)):
    return Mask(labels, Grid.from_spacing(labels.shape, spacing_mm=spacing_mm))


def cubes(*specs, spacing_mm=(2.0, 1.0, 1.0)):
    """Each spec is (label, corner, side)."""
    labels = np.zeros(SHAPE, np.uint16)
    for label, corner, side in specs:
        labels[*(slice(start, start + side) for start in corner)] = label
    return as_mask(labels, spacing_mm)


def blobs(seed, shape=SHAPE, smoothing=1.5):
    """Three labels in irregular pieces that touch each other and the image's edge."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), smoothing)
    return np.digitize(field, np.quantile(field, [0.55, 0.75, 0.92])).astype(np.uint8)
