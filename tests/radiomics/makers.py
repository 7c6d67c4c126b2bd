"""Synthetic lesions, and PyRadiomics as the oracle."""

import logging
import warnings

import numpy as np
import pytest
from scipy import ndimage

from nnseg.imaging.formats.itk import to_itk
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.radiomics.parameters import Parameters

SPACING_MM = (2.3, 0.8, 0.7)


def pair(voxels, inside, spacing_mm=SPACING_MM):
    grid = Grid.from_spacing(inside.shape, spacing_mm=spacing_mm)
    return Image(np.asarray(voxels)[None], grid), Mask(inside.astype(np.uint8), grid)


def lesion(seed=0, shape=(11, 20, 23), radius=0.3, dtype=np.int16, spacing_mm=SPACING_MM):
    random = np.random.default_rng(seed)
    voxels = ndimage.gaussian_filter(random.normal(size=shape), 0.7) * random.uniform(200, 400) + random.uniform(0, 90)
    offsets = (np.indices(shape).T / shape - 0.5).T
    inside = np.linalg.norm(offsets, axis=0) < radius + random.normal(0, 0.02, shape)
    return pair(voxels.astype(dtype), inside, spacing_mm)


def parameters(setting=None, **sections):
    return Parameters.model_validate({"setting": setting, **sections})


def pyradiomics(image, mask, asked=None):
    """`image` and `mask` are paths or our own values."""
    module = pytest.importorskip("radiomics.featureextractor")
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    content = (asked or Parameters()).as_file()
    extractor = module.RadiomicsFeatureExtractor(**{"minimumROIDimensions": 1, **content["setting"]})
    extractor.addProvenance(False)
    extractor.enabledImagetypes, extractor.enabledFeatures = content["imageType"], content["featureClass"]
    if isinstance(image, Image):
        inputs = to_itk(image.voxels, image.grid), to_itk(mask.labels[None], mask.grid)
    else:
        inputs = str(image), str(mask)
    with warnings.catch_warnings(action="ignore"):
        return {name: float(np.real(value)) for name, value in extractor.execute(*inputs).items()}


def assert_agrees(found, expected, *, zero=1e-9):
    assert list(found.values) == list(expected)
    defined = {name: value for name, value in found.values.items() if name not in found.undefined}
    assert defined == pytest.approx({name: expected[name] for name in defined}, rel=1e-5, abs=zero)
