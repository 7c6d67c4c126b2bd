import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import draw

from nnseg.imaging.dicom.contours import fill, trace
from nnseg.imaging.structures import Patch

SHAPE = (14, 17)
SEEDS = st.integers(0, 2**32 - 1)


def whole(patch):
    filled = np.zeros(SHAPE, bool)
    if patch:
        filled[patch.row :, patch.column :][: patch.filled.shape[0], : patch.filled.shape[1]] = patch.filled
    return filled


@given(SEEDS)
def test_filling_matches_scikit_image(seed):
    polygon = np.random.default_rng(seed).integers(-40, 200, (9, 2)) / 10 + (0.033, 0.0571)
    np.testing.assert_array_equal(whole(fill([polygon], 0, SHAPE)), draw.polygon2mask(SHAPE, polygon))


@given(SEEDS, st.floats(0.2, 0.95))
def test_outlines_give_the_same_pixels_however_they_are_filled(seed, share):
    filled = np.random.default_rng(seed).random(SHAPE) < share
    polygons = list(trace(Patch(0, 0, 0, filled)))
    np.testing.assert_array_equal(sum(draw.polygon2mask(SHAPE, each).astype(int) for each in polygons), filled)
    np.testing.assert_array_equal(whole(fill(polygons, 0, SHAPE)), filled)
    rounded = np.zeros(SHAPE, bool)
    for corners in (np.rint(each).astype(int) for each in polygons):
        rounded[draw.polygon(*corners.T)] = True
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            rounded[draw.line(*start, *end)] = True
    np.testing.assert_array_equal(rounded, filled)
