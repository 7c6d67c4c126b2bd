import numpy as np
import pytest
from nnunetv2.postprocessing.remove_connected_components import remove_all_but_largest_component_from_segmentation
from scipy import ndimage
from skimage.measure import label

from nnseg.evaluation.lesions import case_score_mm3, passes_cut
from nnseg.imaging.io import read_mask, write_mask
from nnseg.postprocessing.steps import Steps
from tests.postprocessing.masks import LAYOUTS, as_mask, in_layout, noise


@pytest.fixture
def three_lesions():
    """They hold 8, 2 and 4 voxels of 2 mm³, and the two largest touch but differ in label."""
    labels = np.zeros((4, 6, 9), int)
    labels[:2, :2, :2] = labels[3, 5, 7:] = 1
    labels[:2, :2, 2] = 2
    return as_mask(labels, (2, 1, 1))


@pytest.mark.parametrize(
    ("per", "cut_mm3", "voxels"),
    [("case", 28, 14), ("case", 28.01, 0), ("lesion", 4, 14), ("lesion", 8, 12), ("lesion", 9, 8), ("lesion", 17, 0)],
)
def test_volumes_below_the_cut_go_and_an_equal_one_stays(three_lesions, per, cut_mm3, voxels):
    steps = Steps(min_volume_mm3=cut_mm3, per=per)
    assert np.count_nonzero(steps.apply(three_lesions).labels) == voxels
    assert passes_cut(case_score_mm3(three_lesions, per), cut_mm3) == (voxels > 0)
    assert np.count_nonzero(three_lesions.labels) == 14


@pytest.mark.parametrize("per", ["case", "lesion"])
@pytest.mark.parametrize(("step_mm", "volume_mm3"), [(0.7, 343), (0.9, 729), (0.3, 27), (1.3, 2197)])
def test_an_equal_volume_stays_with_rounded_spacing_and_through_json(tmp_path, per, step_mm, volume_mm3):
    cube = as_mask(np.ones((10, 10, 10)), [step_mm] * 3)
    write_mask(cube, tmp_path / "cube.nii")
    steps = Steps.model_validate_json(Steps(min_volume_mm3=volume_mm3, per=per).model_dump_json())
    for mask in (cube, read_mask(tmp_path / "cube.nii")):
        assert steps.apply(mask).labels.all()
        mask.labels[0, 0, 0] = 0
        assert not steps.apply(mask).labels.any()


def test_the_hull_comes_after_the_filter():
    ring = as_mask(np.pad(np.zeros((1, 3, 3)), ((0, 0), (1, 1), (1, 1)), constant_values=1))
    assert not Steps(min_volume_mm3=17, convex_hull=True).apply(ring).labels.any()
    assert Steps(min_volume_mm3=16, convex_hull=True).apply(ring).labels.all()


@pytest.mark.parametrize("groups", [((1, 2, 3),), ((2,),), ((1, 2), (1,), (3,), (2, 3)), True])
@pytest.mark.parametrize("density", [0.03, 0.15])
def test_the_largest_component_equals_nnunets_ties_included(groups, density):
    mask = as_mask(noise(3, (9, 10, 11), density, (1, 2, 3)))
    expected = mask.labels
    for group in [(1,), (2,), (3,)] if groups is True else groups:
        expected = remove_all_but_largest_component_from_segmentation(expected, list(group))
    np.testing.assert_array_equal(Steps(keep_largest=groups).apply(mask).labels, expected)


@pytest.mark.parametrize("shape", [(12, 13, 14), (1, 30, 30), (30, 1, 30), (30, 30, 1)])
@pytest.mark.parametrize("density", [0.6, 0.75, 0.9])
def test_holes_equal_scipys_and_a_single_slice_is_filled_in_2d(shape, density):
    labels = noise(4, shape, density)
    expected = ndimage.binary_fill_holes(labels.squeeze()).reshape(shape)
    assert expected.sum() > labels.sum()
    np.testing.assert_array_equal(Steps(fill_holes=True).apply(as_mask(labels)).labels, expected)


def test_a_hole_takes_the_innermost_label_and_other_labels_stay():
    nested = np.zeros((1, 1, 1), int)
    for value in (2, 0, 1, 0):
        nested = np.pad(nested, 1, constant_values=value)
    filled = Steps(fill_holes=True).apply(as_mask(nested)).labels
    assert filled[4, 4].tolist() == [0, 1, 1, 2, 2, 2, 1, 1, 0]
    assert Steps(fill_holes=(2,)).apply(as_mask(nested)).labels[4, 4].tolist() == [0, 1, 0, 2, 2, 2, 0, 1, 0]


@pytest.mark.parametrize(
    ("steps", "density"),
    [
        (Steps(min_volume_mm3=3, per="lesion", convex_hull=True), 0.15),
        (Steps(keep_largest=True), 0.05),
        (Steps(fill_holes=True), 0.9),
    ],
)
def test_all_48_layouts_give_one_result(steps, density):
    mask = as_mask(noise(5, (8, 9, 10), density, (1, 1, 1, 2)), (2.5, 0.7, 0.7))
    expected = steps.apply(mask).labels
    assert (expected != mask.labels).any()
    for layout in LAYOUTS:
        np.testing.assert_array_equal(steps.apply(in_layout(mask, layout)).labels, layout.apply(expected))


def test_noise_with_100_labels_and_over_100_000_components_is_filtered_like_scikit_image():
    labels = noise(6, (60, 80, 80), 0.5, range(1, 101))
    numbered = label(labels)
    assert numbered.max() > 100_000
    expected = labels * (np.bincount(numbered.ravel())[numbered] >= 3)
    np.testing.assert_array_equal(Steps(min_volume_mm3=3, per="lesion").apply(as_mask(labels)).labels, expected)


def test_every_step_takes_a_mask_that_is_or_becomes_empty():
    steps = Steps(min_volume_mm3=99, keep_largest=((1, 2), (1,)), fill_holes=True, convex_hull=True)
    for labels in (np.zeros((3, 4, 5)), np.ones((3, 4, 5))):
        assert not steps.apply(as_mask(labels)).labels.any()


def test_the_default_does_nothing_and_says_nothing(three_lesions):
    assert Steps().apply(three_lesions) is three_lesions
    assert Steps().describe() == Steps(min_volume_mm3=0).describe() == []
