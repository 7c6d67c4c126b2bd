import re
from dataclasses import replace

import numpy as np
import pytest

from nnseg.imaging.grid import Grid
from nnseg.imaging.opening import open_images, open_mask, those_drawn_on
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.orientation import AxisOrder
from nnseg.runtime.errors import NnsegError
from tests.imaging.dicom import making
from tests.imaging.dicom.making import save, save_all, segmentation, slices, square, structure_set


@pytest.fixture
def series():
    return slices()


@pytest.fixture
def grid(series, tmp_path):
    return open_images(save_all(series, tmp_path / "ct"))[0].read_image().grid


@pytest.fixture
def read(grid, tmp_path):
    def read_saved(made, onto=grid, **options):
        return open_mask(save(made, tmp_path / "mask.dcm"), ReadOptions(**options)).read_mask(onto)

    return read_saved


def blocks(first=1, second=3):
    labels = np.zeros((6, 12, 10), np.uint8)
    labels[1:3, 2:5, 1:7], labels[4, 6:11, 3:5] = first, second
    return labels


def test_a_sparse_seg_fills_the_whole_grid_and_an_empty_segment_keeps_its_number(series, read):
    mask = read(segmentation(series[::-1], blocks()[::-1], {1: "liver", 2: "cyst", 3: "spleen"}))
    np.testing.assert_array_equal(mask.labels, blocks())
    assert mask.names == {1: "liver", 2: "cyst", 3: "spleen"}


def test_a_seg_alone_has_the_grid_of_its_frames(series, read, grid):
    mask = read(segmentation(series, blocks(1, 2), {1: "a", 2: "b"}), None)
    np.testing.assert_array_equal(mask.labels, blocks(1, 2)[1:5])
    np.testing.assert_allclose(mask.grid.to_patient_mm((3, 1, 1)), grid.to_patient_mm((4, 1, 1)))


def test_a_label_map_seg_keeps_its_numbers(series, read):
    made = segmentation(series, blocks(5, 205), {5: "a", 205: "b"}, "LABELMAP")
    np.testing.assert_array_equal(read(made).labels, blocks(5, 205))


def test_a_fractional_seg_is_cut_at_one_half(series, read):
    fractions = np.array([0, 0.6, 0.4])[blocks(1, 2)]
    np.testing.assert_array_equal(read(segmentation(series, fractions, {1: "a"}, "FRACTIONAL")).labels, blocks(1, 0))


@pytest.mark.parametrize(
    "order", [AxisOrder(), AxisOrder((2, 0, 1), (True, False, True)), AxisOrder((0, 2, 1), (True,) * 3)]
)
def test_masks_land_on_a_volume_files_grid_in_any_axis_order(series, read, grid, order):
    onto = order.apply_to_grid(grid)
    made = segmentation(series, blocks(1, 2), {1: "a", 2: "b"})
    np.testing.assert_array_equal(read(made, onto).labels, order.apply(blocks(1, 2)))
    contours = structure_set(series, {(1, "a"): [(2, [(1.5, 0.5), (1.5, 6.5), (4.5, 6.5), (4.5, 0.5)])]})
    np.testing.assert_array_equal(
        read(contours, onto).labels, order.apply(blocks(1, 0) * (np.arange(6) == 2)[:, None, None])
    )


@pytest.mark.parametrize("offset_mm", [(0.25, 0, 0), (0, 0, 1), (0, 0, 40), (30, 0, 0)])
def test_a_seg_off_the_grid_fails(series, read, grid, offset_mm):
    affine = grid.affine
    affine[:3, 3] += offset_mm
    with pytest.raises(NnsegError, match="does not lie on its image's grid"):
        read(segmentation(series, blocks(1, 0), {1: "a"}), Grid.from_affine(grid.shape, affine))


def test_contours_of_thick_slices_never_come_out_striped(series, read, grid):
    made = structure_set(series, {(1, "a"): [(index, square(2, 4)) for index in (0, 2, 4)]})
    with pytest.raises(NnsegError, match="further apart"):
        read(made, replace(grid, series=None))


def overlapping(series, kind):
    if kind == "RTSTRUCT":
        return structure_set(series, {(1, "Body"): [(1, square(1, 6))], (2, "GTV 1"): [(1, square(2, 3))]})
    pixels = np.zeros((6, 12, 10, 2), np.uint8)
    pixels[1, 1:7, 1:7, 0] = pixels[1, 2:4, 2:4, 1] = 1
    return segmentation(series, pixels, {1: "Body", 2: "GTV 1"})


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_overlaps_fail_until_an_order_is_given(series, read, kind):
    made = overlapping(series, kind)
    with pytest.raises(NnsegError, match=r"'Body' and 'GTV 1' overlap.*--structures"):
        read(made)
    assert np.bincount(read(made, structures=("body", "gtv_1")).labels.ravel())[1:].tolist() == [32, 4]
    assert np.bincount(read(made, structures=("GTV*", "skin|body")).labels.ravel())[1:].tolist() == [0, 36]


def test_a_chosen_structure_may_be_absent_only_if_the_user_says_so(series, read):
    made = overlapping(series, "RTSTRUCT")
    with pytest.raises(NnsegError, match="no structure 'node', only Body, GTV 1"):
        read(made, structures=("node", "body"))
    assert read(made, structures=("node?", "body")).names == {1: "node", 2: "body"}


KEYHOLE = [*square(1, 7), (0.5, 0.5), *square(3, 5)[:1], *square(3, 5)[::-1]]


@pytest.mark.parametrize(
    "outlines", [[square(1, 7), square(3, 5)], [KEYHOLE], [square(1, 7), square(3, 5), square(1, 7)]]
)
def test_the_hole_of_a_ring_stays_empty(series, read, outlines):
    expected = np.zeros((6, 12, 10))
    expected[2, 1:8, 1:8], expected[2, 3:6, 3:6] = 4, 0
    made = structure_set(series, {(4, "ring"): [(2, outline) for outline in outlines]})
    np.testing.assert_array_equal(read(made).labels, expected)


def test_tiny_contours_mark_their_voxels_and_points_are_named(series, read):
    tiny = [(0, [(3.2, 4.1)]), (1, [(5, 5), (5, 7)]), (2, [(7.1, 2.1), (7.3, 2.1), (7.2, 2.3)])]
    mask = read(structure_set(series, {(1, "Läsion"): tiny, (2, "Isocentre"): [(3, [(1, 1)], "POINT")]}))
    assert np.argwhere(mask.labels).tolist() == [[0, 3, 4], [1, 5, 5], [1, 5, 6], [1, 5, 7], [2, 7, 2]]
    assert mask.names == {1: "Läsion"} and "Isocentre" in mask.notes[0]


def test_a_contour_through_pixel_centres_includes_them_and_is_clipped_to_the_image(series, read):
    mask = read(structure_set(series, {(1, "a"): [(0, [(2, -5), (2, 3), (4, 3), (4, -5)])]}))
    assert mask.labels[0, 2:5, :4].all() and mask.labels.sum() == 12


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_a_mask_of_another_series_fails_naming_the_one_needed(read, kind):
    other = slices()
    with pytest.raises(NnsegError, match=f"drawn on series {re.escape(other[0].SeriesInstanceUID)}") as raised:
        read(overlapping(other, kind), structures=("body",))
    assert making.PATIENT_ID not in str(raised.value)
    assert read(overlapping(other, kind), structures=("body",), any_series=True).labels.sum() == 36


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_a_mask_cut_anywhere_fails(series, grid, tmp_path, kind):
    path = save(overlapping(series, kind), tmp_path / "cut.dcm")
    whole = path.read_bytes()
    for size in range(0, len(whole) - 2, len(whole) // 60):
        path.write_bytes(whole[:size])
        with pytest.raises(NnsegError, match=r"cut\.dcm"):
            open_mask(path, ReadOptions(structures=("body",))).read_mask(grid)


@pytest.mark.parametrize("kind", ["CT", "PET", "MR_T1"])
def test_contours_match_ibsis_masks(shared_data, kind):
    folder = shared_data / "dicom/rtstruct"
    (source,) = open_images(folder / "STS_002" / kind / "image")
    ours = open_mask(folder / "STS_002" / kind / "mask", image=source).read_mask()
    theirs = open_mask(folder / "STS_002_expected" / f"{kind}_mask.nii.gz").read_mask(ours.grid).labels
    assert 2 * (ours.labels & theirs).sum() / (ours.labels.sum() + theirs.sum()) >= 0.995


@pytest.mark.parametrize(
    ("image", "mask", "expected", "chosen"),
    [
        ("ct-3slice", "liver.dcm", "liver_seg.nrrd", ()),
        ("23x38x3/image", "23x38x3/seg/label.seg", "23x38x3/nrrd/label.nrrd", ()),
        ("24x38x3/image", "24x38x3/seg/label.seg", "24x38x3/nrrd/label.nrrd", ()),
        ("24x38x3/image", "sparse-labelmap-noppv.dcm", "sparse_labelmap_noppv_seg.nrrd", ()),
        (
            "ct-3slice",
            "partial_overlaps.dcm",
            "partial_overlaps-1.nrrd",
            ("green", "a?", "b?", "light_blue", "dark_blue"),
        ),
        ("ct-3slice", "partial_overlaps.dcm", "partial_overlaps-2.nrrd", ("a?", "orange")),
        ("ct-3slice", "partial_overlaps.dcm", "partial_overlaps-3.nrrd", ("a?", "b?", "purple")),
    ],
)
def test_dcmqis_segs_match_its_label_maps(shared_data, image, mask, expected, chosen):
    folder = shared_data / "dicom/seg"
    grid = open_images(folder / image)[0].read_image().grid
    ours = open_mask(folder / mask, ReadOptions(structures=chosen)).read_mask(grid)
    np.testing.assert_array_equal(ours.labels, open_mask(folder / expected).read_mask(grid).labels)


def test_a_label_maps_padding_value_is_background(shared_data):
    plain, padded = (
        open_mask(shared_data / f"dicom/seg/sparse-labelmap-{name}.dcm").read_mask() for name in ("noppv", "ppv5")
    )
    assert plain.labels.any() and np.array_equal(plain.labels, padded.labels)


def test_a_seg_of_thicker_slices_never_comes_out_striped(series, read):
    made = segmentation(series[::2], np.ones((3, 12, 10), np.uint8), {1: "a"})
    measures = made.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SpacingBetweenSlices = 4
    with pytest.raises(NnsegError, match="4 mm apart"):
        read(made)
    measures.SpacingBetweenSlices = 2
    assert read(made).labels[:, 0, 0].tolist() == [1, 0, 1, 0, 1, 0]


def test_contours_on_every_other_acquired_slice_are_named(series, read):
    mask = read(structure_set(series, {(1, "GTV"): [(index, square(2, 4)) for index in (0, 2, 4)]}))
    assert mask.labels[:, 3, 3].tolist() == [1, 0, 1, 0, 1, 0] and "'GTV' skips slices" in mask.notes[0]


def test_fractions_of_0_and_1_in_255_are_never_an_empty_mask(series, read):
    made = segmentation(series, blocks(1, 0), {1: "a"}, "FRACTIONAL", max_fractional_value=1)
    np.testing.assert_array_equal(read(made).labels, blocks(1, 0))
    made.MaximumFractionalValue = 255
    with pytest.raises(NnsegError, match="fractions reach 1"):
        read(made)


@pytest.mark.parametrize("axis", [1, 2], ids=["frames", "rows"])
def test_bits_that_are_padded_against_the_standard_are_never_shifted(tmp_path, axis):
    labels = np.ones((6, 11, 9), np.uint8)
    made = segmentation(slices(making.noise(labels.shape)), labels, {1: "a"})
    made.PixelData = np.packbits(labels.reshape(*labels.shape[:axis], -1), -1, bitorder="little").tobytes()
    with pytest.raises(NnsegError, match="padded"):
        open_mask(save(made, tmp_path / "a.dcm")).read_mask()


def test_a_structure_numbered_0_takes_the_next_free_number(series, read):
    mask = read(structure_set(series, {(0, "a"): [(0, square(1, 2))], (1, "b"): [(1, square(1, 3))]}))
    assert mask.names == {2: "a", 1: "b"} and np.bincount(mask.labels.ravel())[1:].tolist() == [9, 4]


def test_two_structures_of_one_number_are_never_merged(series, read):
    with pytest.raises(NnsegError, match="damaged"):
        read(structure_set(series, {(1, "a"): [(0, square(1, 2))], (1, "b"): [(1, square(1, 3))]}))


@pytest.mark.parametrize("outline", [square(40, 50), [(0, 0), (90_000, 90_000)] * 500], ids=["beside", "endless"])
def test_a_structure_outside_the_image_is_named_and_can_be_left_out(series, read, outline):
    made = structure_set(series, {(1, "a"): [(0, square(1, 2))], (2, "Couch"): [(1, outline)]})
    with pytest.raises(NnsegError, match=r"'Couch' .*outside the image.*--structures"):
        read(made)
    assert read(made, structures=("a",)).labels.sum() == 4


def test_a_mask_that_names_only_its_slices_finds_its_phase(series, tmp_path):
    other = making.sibling(series, making.noise(seed=1), same_series=False, SeriesNumber=1)
    made = segmentation(series, blocks(1, 0), {1: "a"})
    del made.ReferencedSeriesSequence
    images = open_images(save_all(other + series, tmp_path / "study"))
    (found,) = those_drawn_on(open_mask(save(made, tmp_path / "a.dcm")), images)
    assert found.number == 2


def test_more_structures_than_the_limit_fail_until_some_are_chosen(series, read):
    made = structure_set(series, {(number, f"s{number}"): [] for number in range(1, 1002)})
    with pytest.raises(NnsegError, match=r"more than 1,000 structures.*--structures"):
        read(made)
    assert read(made, structures=("s7",)).names == {1: "s7"}


def test_a_structure_of_another_frame_of_reference_is_never_painted(series, read):
    made = structure_set(series, {(1, "a"): [(0, square(1, 2))], (2, "on MR"): [(1, square(1, 3))]})
    made.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = "1.2.3"
    with pytest.raises(NnsegError, match=r"another scan.*on MR.*--structures"):
        read(made)
    assert read(made, structures=("a",)).labels.sum() == 4
