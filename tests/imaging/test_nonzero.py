import numpy as np
import pytest
from scipy import ndimage

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.nonzero import fill_nonfinite, nonzero_box, nonzero_region
from nnseg.runtime.errors import NnsegError


@pytest.mark.parametrize("density", [0.01, 0.3, 0.6])
@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize("shape", [(9, 10, 11), (1, 12, 12)])
def test_box_and_region_equal_scipys(density, padding, shape):
    voxels = np.pad(
        np.random.default_rng(0).random((2, *shape)) < density, [(0, 0), (0, 0), (padding, 0), (0, padding)]
    )
    expected = ndimage.binary_fill_holes(voxels.any(axis=0))
    box = nonzero_box(voxels)
    assert box.slices == ndimage.find_objects(expected.astype(int))[0]
    np.testing.assert_array_equal(nonzero_region(voxels), expected)
    np.testing.assert_array_equal(nonzero_region(voxels[:, *box.slices]), expected[box.slices])


def test_a_scan_of_zeros_keeps_its_size():
    assert nonzero_box(np.zeros((1, 2, 3, 4))).shape == (2, 3, 4)


def image_of(values):
    return Image(np.array(values, np.float32).reshape(-1, 1, 1, 4), Grid.from_spacing((1, 1, 4), spacing_mm=(1, 1, 1)))


def test_nonfinite_voxels_get_their_channels_lowest_value_and_are_counted():
    image = image_of([[np.nan, -3, np.inf, 5], [7, -np.inf, 8, 9]])
    filled = fill_nonfinite(image)
    assert filled.voxels.ravel().tolist() == [-3, -3, -3, 5, 7, 7, 8, 9]
    assert filled.notes[0].startswith("3 NaN")
    assert np.isnan(image.voxels).any()


def test_a_scan_of_only_nan_fails_by_name():
    with pytest.raises(NnsegError, match=r"a\.nii: every voxel is NaN"):
        fill_nonfinite(image_of([np.nan] * 4), "a.nii")
