import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from skimage.measure import label, regionprops
from skimage.morphology import convex_hull_image, convex_hull_object

from nnseg.postprocessing import hull
from nnseg.postprocessing.steps import Steps
from tests.postprocessing.masks import LAYOUTS, as_mask, in_layout, noise

HULL = Steps(convex_hull=True)
SLICE_HULL = Steps(convex_hull=True, hull_by_slice=True)


def hull_of_face_centres(component):
    """scikit-image's definition, without its first hull of voxel centres, which fails on flat components."""
    points = (np.argwhere(component)[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3)
    planes = ConvexHull(points).equations
    centres = np.argwhere(np.ones_like(component))
    return (centres @ planes[:, :3].T + planes[:, 3] < 1e-10).all(axis=1).reshape(component.shape)


@pytest.mark.parametrize("density", [0.1, 0.25, 0.35, 0.45])
@pytest.mark.parametrize("seed", range(3))
def test_a_picture_gets_the_pixels_of_convex_hull_object(seed, density):
    picture = noise(seed, (1, 45, 60), density)
    np.testing.assert_array_equal(HULL.apply(as_mask(picture)).labels[0], convex_hull_object(picture[0]))


@pytest.mark.parametrize("seed", range(12))
def test_a_solid_component_gets_the_voxels_of_convex_hull_image(seed):
    walk = np.cumsum(np.random.default_rng(seed).integers(-1, 2, (30 * (1 + seed), 3)), axis=0)
    labels = np.zeros(np.ptp(walk, axis=0) + 1, bool)
    labels[*(walk - walk.min(axis=0)).T] = True
    np.testing.assert_array_equal(HULL.apply(as_mask(labels)).labels, convex_hull_image(labels))


def test_a_hollow_ball_gets_the_voxels_of_convex_hull_image():
    radius = np.linalg.norm(np.indices((36, 36, 36)).T - (17.3, 17.5, 18), axis=-1)
    shell = (radius < 17) & (radius > 14)
    np.testing.assert_array_equal(HULL.apply(as_mask(shell)).labels, convex_hull_image(shell))


def test_hulls_do_not_depend_on_the_batches_or_on_the_room_for_triangles(monkeypatch):
    mask = as_mask(noise(1, (12, 14, 16), 0.15, (3, 850)))
    expected = HULL.apply(mask).labels
    monkeypatch.setattr(hull, "_BATCH_ROWS", 20)
    monkeypatch.setattr(hull, "_FIRST_TRIANGLES", 4)
    np.testing.assert_array_equal(HULL.apply(mask).labels, expected)


@pytest.mark.parametrize("density", [0.05, 0.12, 0.2])
def test_each_component_of_each_label_fills_background_only_and_the_lowest_label_wins(density):
    labels = noise(1, (12, 14, 16), density, (3, 850))
    expected = labels.copy()
    for value in (3, 850):
        numbered, count = label(labels == value, return_num=True)
        for number in range(1, count + 1):
            expected[hull_of_face_centres(numbered == number) & (expected == 0)] = value
    np.testing.assert_array_equal(HULL.apply(as_mask(labels)).labels, expected)


def test_every_pair_of_touching_voxels_is_its_own_hull():
    for offset in itertools.product((-1, 0, 1), repeat=3):
        pair = np.zeros((3, 3, 3), bool)
        pair[1, 1, 1] = pair[*np.add(offset, 1)] = True
        np.testing.assert_array_equal(HULL.apply(as_mask(pair)).labels, hull_of_face_centres(pair))


@pytest.mark.parametrize("axis", range(3))
def test_a_flat_component_in_a_volume_gets_its_2d_hull(axis):
    labels = np.zeros((5, 12, 12), bool)
    labels[2, 1:11, 1] = labels[2, 10, 1:9] = True
    filled = np.moveaxis(HULL.apply(as_mask(np.moveaxis(labels, 0, axis))).labels, axis, 0)
    np.testing.assert_array_equal(filled[2], convex_hull_image(labels[2]))
    assert filled.sum() == filled[2].sum() > labels.sum()


def test_slanted_lines_and_planes_keep_their_voxels_and_fill_their_plane():
    line, frame = np.zeros((2, 7, 7, 7), bool)
    steps = np.arange(7)
    line[steps, steps, steps] = frame[steps, steps, 0] = frame[steps, steps, 6] = frame[0, 0] = True
    np.testing.assert_array_equal(HULL.apply(as_mask(line)).labels, line)
    np.testing.assert_array_equal(HULL.apply(as_mask(frame)).labels, np.eye(7)[:, :, None].repeat(7, axis=2))


@pytest.mark.parametrize(
    ("spacing_mm", "axis"),
    [((5, 0.7, 0.7), 0), ((0.9, 4, 0.9), 1), ((0.8, 0.8, 0.5), 2), ((1, 1, 1), 0), ((0.8, 1, 3), 2)],
)
def test_slice_hulls_lie_in_the_acquired_slices_in_all_48_layouts(spacing_mm, axis):
    mask = as_mask(noise(2, (7, 8, 9), 0.3), spacing_mm)
    expected = np.stack([convex_hull_object(plane) for plane in np.moveaxis(mask.labels, axis, 0)], axis)
    for layout in LAYOUTS:
        np.testing.assert_array_equal(SLICE_HULL.apply(in_layout(mask, layout)).labels, layout.apply(expected))


@pytest.mark.parametrize("shape", [(1, 40, 40), (9, 12, 12)])
@pytest.mark.parametrize("solidity", [0.5, 0.75])
def test_the_selective_hull_fills_the_components_whose_solidity_in_scikit_image_is_enough(shape, solidity):
    labels = noise(0, shape, 0.3 if shape[0] == 1 else 0.07)
    expected, filled = labels.copy(), []
    for region in regionprops(label(labels)):
        own = np.zeros(shape, np.uint8)
        own[region.slice] = region.image
        whole = Steps(convex_hull=True).apply(as_mask(own)).labels
        if shape[0] == 1:
            assert region.area / whole.sum() == regionprops(own[0])[0].solidity
        filled.append(region.area / whole.sum() >= solidity)
        expected |= whole * filled[-1]
    assert any(filled) and (solidity == 0.5 or not all(filled))
    found = Steps(convex_hull=True, hull_min_solidity=solidity).apply(as_mask(labels)).labels
    np.testing.assert_array_equal(found, expected)
