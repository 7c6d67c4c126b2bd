import numpy as np
import pytest

from nnseg.imaging.alignment import GridMismatchError, align_channels, align_mask
from nnseg.imaging.grid import Box, Grid, bounding_box
from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_mask
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.orientation import AxisOrder
from nnseg.imaging.sources import VolumeFile

GRID = Grid.from_spacing((8, 40, 30), spacing_mm=(2.5, 1, 0.5))
LABELS = np.zeros(GRID.shape, np.uint8)
LABELS[2:5, 10:20, 3:9] = np.random.default_rng(0).integers(1, 4, (3, 10, 6))


def changed(row, column, by):
    affine = GRID.affine
    affine[row, column] += by
    return Grid.from_affine(GRID.shape, affine)


@pytest.mark.parametrize("entry", [(0, 3), (0, 2), (0, 1)], ids=["origin", "spacing", "direction"])
def test_rounding_in_a_header_is_forgiven(entry):
    grid = changed(*entry, 1e-4)
    aligned = align_mask(Mask(LABELS, grid), GRID, "a")
    assert aligned.grid == GRID and np.array_equal(aligned.labels, LABELS)
    assert np.array_equal(align_channels(LABELS[None], grid, GRID, "a")[0], LABELS)


def test_a_cropped_mask_in_another_axis_order_returns_to_its_place():
    box, order = bounding_box(LABELS), AxisOrder((2, 0, 1), (True, False, True))
    assert box == Box((2, 10, 3), (5, 20, 9))
    crop = Mask(order.apply(LABELS[box.slices]), order.apply_to_grid(GRID.cropped(box)))
    assert np.array_equal(align_mask(crop, GRID, "a").labels, LABELS)
    with pytest.raises(GridMismatchError):
        align_channels(crop.labels[None], crop.grid, GRID, "a")


@pytest.mark.parametrize(
    ("grid", "offset"),
    [(changed(1, 3, 10), "10 mm"), (changed(0, 2, -1), "14.5 mm"), (changed(0, 2, 0.002), "0.058 mm")],
)
def test_a_mask_off_its_image_fails_with_the_offset_unless_told_to_copy(tmp_path, grid, offset):
    write_mask(Mask(LABELS, grid), tmp_path / "a.nii")
    with pytest.raises(GridMismatchError, match=f"a.nii: it lies up to {offset}.*--copy-geometry"):
        VolumeFile(tmp_path / "a.nii").read_mask(GRID)
    assert np.array_equal(
        VolumeFile(tmp_path / "a.nii", ReadOptions(copy_geometry=True)).read_mask(GRID).labels, LABELS
    )


def test_labels_outside_the_image_are_never_cut_off():
    with pytest.raises(GridMismatchError):
        align_mask(Mask(LABELS, GRID), GRID.cropped(Box((3, 0, 0), GRID.shape)), "a")
