import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

from nnseg.imaging.components import find_components
from nnseg.imaging.runs import paint_runs
from tests.postprocessing.masks import noise


def numbered(found, shape):
    numbers = np.zeros(shape, np.uint32)
    paint_runs(numbers, found.runs, found.for_runs(np.arange(1, len(found) + 1)))
    return numbers


def boxes(found):
    return [tuple(map(slice, start, stop)) for start, stop in zip(*found.corners(), strict=True)]


@pytest.mark.parametrize("shape", [(9, 10, 11), (1, 30, 30), (20, 1, 20), (20, 20, 1)])
@pytest.mark.parametrize(("density", "values"), [(0.1, (1,)), (0.3, (1, 205)), (1.0, (1, 2, 3, 850, 2**31 - 1))])
def test_components_sizes_and_boxes_equal_scikit_image(shape, density, values):
    labels = noise(0, shape, density, values).astype(np.uint32)
    expected = label(np.pad(labels, 1), connectivity=3)[1:-1, 1:-1, 1:-1]  # Padded, it numbers in the array's order.
    found = find_components(labels)
    np.testing.assert_array_equal(numbered(found, shape), expected)
    assert found.sizes.tolist() == np.bincount(expected.ravel())[1:].tolist()
    assert boxes(found) == ndimage.find_objects(expected)
    assert found.labels.tolist() == [labels[expected == number + 1][0] for number in range(len(found))]


def test_a_mask_of_several_slabs_is_joined_across_them():
    labels = noise(1, (40, 200, 200), 0.12).astype(bool)
    np.testing.assert_array_equal(numbered(find_components(labels), labels.shape), label(labels, connectivity=3))


def test_components_by_slice_never_cross_slices():
    labels = noise(2, (5, 12, 12), 0.3)
    within_slice = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    numbers = numbered(find_components(labels, by_slice=True), labels.shape)
    np.testing.assert_array_equal(numbers, ndimage.label(labels, within_slice)[0])


def test_an_empty_mask_has_no_component():
    found = find_components(np.zeros((3, 4, 5), np.uint8))
    assert (len(found), boxes(found), numbered(found, (3, 4, 5)).any()) == (0, [], False)
