import io
import itertools

import numpy as np
import pytest
from PIL import Image as Bitmap
from PIL import ImageColor

from nnseg.imaging.image import Image, Mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.reports.overlays import OUTLINES, overlay
from tests.evaluation.masks import cubes


def pixels(picture):
    return np.asarray(Bitmap.open(io.BytesIO(picture.content))).astype(int)


def places_of(colour, picture):
    return np.argwhere(np.abs(pixels(picture) - ImageColor.getrgb(OUTLINES[colour])).max(axis=-1) < 30)


def test_the_right_front_of_the_patient_is_at_the_top_left_in_true_proportion():
    picture = overlay(None, cubes((1, (4, 11, 15), 3), spacing_mm=(2, 2, 1)), caption="")
    assert pixels(picture).shape[:2] == (384, 240)  # 32 mm by 20 mm.
    assert places_of("blue", picture).mean(axis=0) == pytest.approx((3.5 * 24, 3.5 * 12), abs=3)


def test_every_axis_layout_gives_one_picture():
    mask = cubes((1, (3, 2, 5), 4), (2, (3, 9, 9), 4))
    voxels = np.random.default_rng(0).normal(size=(1, *mask.grid.shape))
    contents = set()
    for source, flipped in itertools.product(
        itertools.permutations(range(3)), itertools.product([False, True], repeat=3)
    ):
        order = AxisOrder(source, flipped)
        grid = order.apply_to_grid(mask.grid)
        contents.add(
            overlay(Image(order.apply(voxels), grid), Mask(order.apply(mask.labels), grid), caption="").content
        )
    assert len(contents) == 1


def test_two_masks_are_shown_where_they_differ_even_on_an_image_of_nan():
    reference, prediction = cubes((1, (0, 2, 2), 5)), cubes((1, (0, 2, 2), 5), (1, (9, 9, 9), 3))
    picture = overlay(
        Image(np.full((1, *reference.grid.shape), np.nan), reference.grid), reference, prediction, caption=""
    )
    assert len(places_of("orange", picture)) and not len(places_of("blue", picture))


@pytest.mark.parametrize(("spacing_mm", "across"), [((1, 2, 2), 0), ((1, 4, 1), 1)])
def test_only_thick_slices_in_another_plane_turn_the_view_from_axial(spacing_mm, across):
    mask = cubes((1, (4, 11, 15), 3), spacing_mm=spacing_mm)
    sides_mm = np.multiply(mask.grid.shape, spacing_mm)
    height_mm, width_mm = np.delete(sides_mm, across)
    height, width, _ = pixels(overlay(None, mask, caption="")).shape
    assert height / width == pytest.approx(height_mm / width_mm, rel=0.01)
