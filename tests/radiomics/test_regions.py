import numpy as np
import pytest
from scipy import ndimage

from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.orientation import AxisOrder
from nnseg.radiomics.regions import PERTURBATIONS, Region, perturbed
from tests.radiomics.makers import lesion


def changed(inside, how, grid, distance_mm):
    return perturbed(Region.cut(inside), how, grid, distance_mm=distance_mm).filling(Box((0, 0, 0), grid.shape))


@pytest.mark.parametrize("radius", [0.3, 0.55], ids=["inside", "at the image's edge"])
@pytest.mark.parametrize("distance_mm", [0, 2.6])
def test_growing_and_shrinking_match_a_ball_in_millimetres(distance_mm, radius):
    _, mask = lesion(radius=radius)
    inside, spacing_mm = mask.labels > 0, np.reshape(mask.grid.spacing_mm, (3, 1, 1, 1))
    ball = np.linalg.norm((np.indices((9, 9, 9)) - 4) * spacing_mm, axis=0) <= max(distance_mm, 0.8)
    assert (changed(inside, "grown", mask.grid, distance_mm) == ndimage.binary_dilation(inside, ball)).all()
    shrunk = ndimage.binary_erosion(inside, ball, border_value=1)
    assert (changed(inside, "shrunk", mask.grid, distance_mm) == shrunk).all()


def test_a_shift_goes_right_and_does_not_wrap():
    grid = Grid.from_spacing((1, 1, 6), spacing_mm=(1, 1, 1))
    assert changed(np.array([[[0, 1, 0, 1, 1, 1]]]) > 0, "shifted", grid, 2).ravel().tolist() == [0, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("how", PERTURBATIONS)
def test_a_perturbation_does_not_depend_on_the_axis_order(how):
    _, mask = lesion()
    order, inside = AxisOrder((2, 0, 1), (True, False, True)), mask.labels > 0
    turned = changed(order.apply(inside), how, order.apply_to_grid(mask.grid), 1.5)
    assert (turned == order.apply(changed(inside, how, mask.grid, 1.5))).all()
