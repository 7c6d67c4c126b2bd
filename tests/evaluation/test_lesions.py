from dataclasses import astuple

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nnseg.evaluation.lesions import case_score_mm3, measure_lesions
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from tests.postprocessing.masks import LAYOUTS, as_mask, in_layout, noise


@pytest.fixture
def two_lesions():
    labels = np.zeros((10, 12, 14), int)
    labels[2:6, 3:6, 4:9] = 205
    labels[8, 10, 12] = 7
    return as_mask(labels, (5, 0.8, 0.5))


def flattened(lesions):
    return np.array([np.hstack(astuple(lesion)) for lesion in lesions])


def test_length_runs_head_to_foot_width_left_to_right_and_height_front_to_back(two_lesions):
    block, voxel = measure_lesions(two_lesions)
    assert (block.label, block.voxels, block.volume_mm3) == (205, 60, pytest.approx(120))
    assert (block.length_mm, block.width_mm, block.height_mm) == pytest.approx((20, 2.5, 2.4))
    assert block.centre_mm == pytest.approx((6 * 0.5, 4 * 0.8, 3.5 * 5))
    assert (voxel.label, voxel.length_mm, voxel.width_mm, voxel.height_mm) == pytest.approx((7, 5, 0.5, 0.8))


def test_lesions_and_their_order_are_the_same_in_all_48_layouts():
    mask = as_mask(noise(0, (7, 8, 9), 0.1, (1, 2)), (3, 0.7, 0.9))
    expected = flattened(measure_lesions(mask))
    for layout in LAYOUTS:
        np.testing.assert_allclose(flattened(measure_lesions(in_layout(mask, layout))), expected, atol=1e-9)


def test_an_oblique_lesion_is_measured_to_the_corners_of_its_voxels():
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", (20, -35, 10), degrees=True).as_matrix() * (3, 0.7, 0.7)
    labels = noise(1, (6, 7, 8), 0.7).astype(np.uint8)
    grid = Grid.from_affine(labels.shape, affine)
    corners_mm = grid.to_patient_mm(np.argwhere(labels)[:, None] + np.argwhere(np.ones((2, 2, 2))) - 0.5)
    (lesion,) = measure_lesions(Mask(labels, grid))
    assert (lesion.width_mm, lesion.height_mm, lesion.length_mm) == pytest.approx(np.ptp(corners_mm, axis=(0, 1)))
    assert lesion.centre_mm == pytest.approx(grid.to_patient_mm(ndimage.center_of_mass(labels)))


def test_a_case_scores_its_total_volume_or_its_largest_lesion(two_lesions):
    assert (case_score_mm3(two_lesions, "case"), case_score_mm3(two_lesions, "lesion")) == pytest.approx((122, 120))


def test_an_empty_mask_has_no_lesion_and_scores_0():
    empty = as_mask(np.zeros((3, 4, 5)))
    assert (measure_lesions(empty), case_score_mm3(empty, "case"), case_score_mm3(empty, "lesion")) == ([], 0, 0)
