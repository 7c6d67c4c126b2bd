import gzip
import itertools
import os
import subprocess
import sys
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from nnseg.imaging.formats.itk import to_itk
from nnseg.imaging.grid import REVERSE_AXES, Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import VOLUME_FORMATS, read_image, read_mask, write_image, write_mask
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.orientation import AxisOrder
from nnseg.imaging.sources import VolumeFile
from nnseg.runtime.errors import NnsegError

VOXELS = np.random.default_rng(0).integers(0, 1000, (6, 20, 30)).astype(np.int16)
AFFINE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, 0.1, -0.15) * (0.7, 0.9, 2.5), (-30, 12, 55))
GRID = Grid.from_affine(VOXELS.shape, AFFINE @ REVERSE_AXES)


def save_nifti(path, voxels=VOXELS.T, *, sform=AFFINE, qform=AFFINE, **fields):
    """Write the header as it is given, which nibabel's own saving would mend."""
    header = nib.Nifti1Header()
    header.set_data_shape(voxels.shape)
    header.set_data_dtype(voxels.dtype)
    header.set_qform(AFFINE if qform is None else qform, code=int(qform is not None))
    header.set_sform(sform, code=int(sform is not None))
    for name, value in {"vox_offset": 352, **fields}.items():
        header[name] = value
    path.write_bytes(header.binaryblock + bytes(4) + voxels.tobytes("F"))
    return path


def save_nrrd(path, *lines, voxels=VOXELS):
    sizes = " ".join(map(str, voxels.shape[::-1]))
    header = [
        "NRRD0004",
        "type: short",
        f"dimension: {voxels.ndim}",
        f"sizes: {sizes}",
        "endian: little",
        "encoding: raw",
    ]
    path.write_bytes("\n".join([*header, *lines, "", ""]).encode() + voxels.tobytes())
    return path


def save_segments(path, layers, segments):
    """`layers` is (slice, row, column, layer), and each segment has a name, a layer and a value."""
    lines = ["space: LPS", "space directions: none (1,0,0) (0,1,0) (0,0,2)", "kinds: list domain domain domain"]
    for index, segment in enumerate(segments):
        lines += [
            f"Segment{index}_{key}:={text}" for key, text in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
        ]
    return save_nrrd(path, *lines, voxels=layers)


def save_mha(path, *lines, data_file="LOCAL"):
    header = ["NDims = 3", "DimSize = 30 20 6", *lines, "ElementType = MET_SHORT", f"ElementDataFile = {data_file}", ""]
    path.write_bytes("\n".join(header).encode() + VOXELS.tobytes() * (data_file == "LOCAL"))
    return path


@pytest.mark.parametrize("ending", VOLUME_FORMATS)
def test_a_round_trip_keeps_the_grid_for_us_and_for_itk(tmp_path, ending):
    path = tmp_path / "Zoë 肝" / f"a b{ending}"
    write_image(Image(VOXELS[None], GRID), path)
    image, theirs = read_image(path), sitk.ReadImage(path)
    assert np.array_equal(image.voxels[0], VOXELS) and image.grid.is_close(GRID, tolerance_mm=1e-3)
    assert np.array_equal(sitk.GetArrayFromImage(theirs), VOXELS) and list(path.parent.iterdir()) == [path]
    far_corner = np.multiply(theirs.TransformIndexToPhysicalPoint((29, 19, 5)), (-1, -1, 1))
    np.testing.assert_allclose(far_corner, nib.affines.apply_affine(AFFINE, (29, 19, 5)), atol=1e-3)


@pytest.mark.parametrize("ending", VOLUME_FORMATS)
@pytest.mark.parametrize("damage", ["cut", "empty", "changed"])
def test_a_damaged_file_fails_and_is_never_padded(tmp_path, ending, damage):
    path = tmp_path / f"a{ending}"
    write_image(Image(VOXELS[None], GRID), path)
    whole = path.read_bytes()
    changed = whole[:-500] + bytes([whole[-500] ^ 1]) + whole[-499:] if ending != ".nii" else whole[:-1]
    path.write_bytes({"cut": whole[: len(whole) * 6 // 10], "empty": b"", "changed": changed}[damage])
    with pytest.raises(NnsegError, match=rf"a{ending}: .*again"):
        read_image(path)


def test_all_48_axis_layouts_are_one_scan_and_keep_their_own_grids(tmp_path):
    original = nib.Nifti1Image(VOXELS.T, AFFINE)
    for axes, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        stored = original.as_reoriented(np.transpose([axes, signs]))
        stored.to_filename(tmp_path / "a.nii")
        image = read_image(tmp_path / "a.nii")
        order = AxisOrder.to_ras(image.grid)
        assert np.array_equal(order.apply(image.voxels[0]), VOXELS)
        assert order.apply_to_grid(image.grid).is_close(GRID, tolerance_mm=1e-3)
        assert np.array_equal(order.inverse().apply(VOXELS), image.voxels[0])
        assert np.array_equal(VolumeFile(tmp_path / "a.nii").read_mask(GRID).labels, VOXELS)
        write_image(image, tmp_path / "b.nii")
        np.testing.assert_allclose(nib.load(tmp_path / "b.nii").affine, stored.affine, atol=1e-5)


SHIFTED = nib.affines.from_matvec(AFFINE[:3, :3], (0, 0, 0))


@pytest.mark.parametrize("forms", [{"qform": None}, {"sform": None}, {"qform": SHIFTED}])
def test_the_sform_leads_and_a_mask_keeps_both_forms(tmp_path, forms):
    image = read_image(save_nifti(tmp_path / "a.nii", **forms))
    assert image.grid.is_close(GRID, tolerance_mm=1e-3)
    write_mask(Mask(np.zeros(VOXELS.shape, np.uint8), image.grid), tmp_path / "mask.nii.gz")
    given, written = (nib.load(tmp_path / name).header for name in ("a.nii", "mask.nii.gz"))
    np.testing.assert_equal(written.get_qform(coded=True), given.get_qform(coded=True))
    np.testing.assert_equal(written.get_sform(coded=True), given.get_sform(coded=True))


@pytest.mark.parametrize("scale", [(-1, 1, 1, 1), (1, 1, 2, 1)])
def test_forms_that_contradict_fail_until_one_is_chosen(tmp_path, scale):
    path = save_nifti(tmp_path / "a.nii", sform=AFFINE * scale)
    with pytest.raises(NnsegError, match=r"sform gives .* qform gives .*--nifti-form"):
        read_image(path)
    assert read_image(path, ReadOptions(nifti_form="qform")).grid.is_close(GRID, tolerance_mm=1e-3)


def test_slight_skew_passes_and_a_sheared_grid_fails(tmp_path):
    shear = np.eye(4)
    shear[0, 1] = 0.01
    assert np.array_equal(read_image(save_nifti(tmp_path / "a.nii", sform=AFFINE @ shear)).voxels[0], VOXELS)
    shear[0, 1] = 0.4
    with pytest.raises(NnsegError, match="degrees from square"):
        read_image(save_nifti(tmp_path / "a.nii", sform=AFFINE @ shear, qform=None))


def test_a_spacing_of_zero_fails_unless_the_user_vouches_for_the_sform(tmp_path):
    path = save_nifti(tmp_path / "a.nii", pixdim=[1, 0.7, 0.9, 0, 0, 0, 0, 0])
    with pytest.raises(NnsegError, match=r"0\.7 x 0\.9 x 0\..*--nifti-form sform"):
        read_image(path)
    write_image(read_image(path, ReadOptions(nifti_form="sform")), tmp_path / "b.nii")
    assert read_image(tmp_path / "b.nii").grid.is_close(GRID, tolerance_mm=1e-3)


@pytest.mark.parametrize(("code", "per_mm"), [(1, 1e-3), (3, 1e3), (0, 1), (10, 1)])
def test_nifti_units_become_millimetres(tmp_path, code, per_mm):
    affine = np.diag([per_mm] * 3 + [1]) @ AFFINE
    image = read_image(save_nifti(tmp_path / "a.nii", sform=affine, qform=affine, xyzt_units=code))
    assert image.grid.is_close(GRID, tolerance_mm=1e-3)


def test_millimetres_that_are_called_metres_fail(tmp_path):
    with pytest.raises(NnsegError, match=r"0\.7 metres"):
        read_image(save_nifti(tmp_path / "a.nii", xyzt_units=1))


def test_stored_values_are_scaled(tmp_path):
    np.testing.assert_allclose(
        read_image(save_nifti(tmp_path / "a.nii", scl_slope=100, scl_inter=-5)).voxels[0], VOXELS * 100.0 - 5
    )


@pytest.mark.parametrize(
    ("stored", "expected"),
    [((4, 3, 2, 1), (1, 2, 3, 4)), ((4, 3, 2, 5), (5, 2, 3, 4)), ((4, 3, 1), (1, 1, 3, 4)), ((4, 3), (1, 1, 3, 4))],
)
def test_further_axes_are_channels_and_missing_ones_have_size_one(tmp_path, stored, expected):
    assert read_image(save_nifti(tmp_path / "a.nii", np.zeros(stored, np.uint8))).voxels.shape == expected


def test_a_header_that_claims_too_many_voxels_is_refused_unread(tmp_path):
    with pytest.raises(NnsegError, match="past the limit"):
        read_image(save_nifti(tmp_path / "a.nii", dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]))


@pytest.mark.parametrize(
    ("save", "name", "lines"),
    [
        (save_nrrd, "a.nrrd", []),
        (save_nrrd, "a.nrrd", ["spacings: 1 2 nan"]),
        (save_nrrd, "a.nrrd", ["space: LPS", "space directions: (1,0,0) (0,1,0) (0,0,0)"]),
        (save_mha, "a.mha", []),
        (save_mha, "a.mha", ["ElementSpacing = 1 1 0"]),
    ],
)
def test_a_missing_spacing_is_never_taken_for_one_millimetre(tmp_path, save, name, lines):
    with pytest.raises(NnsegError, match="no spacing"):
        read_image(save(tmp_path / name, *lines))


def test_nrrd_units_and_spaces_are_obeyed(tmp_path):
    lines = [
        "space: RAS",
        "space directions: (1,0,0) (0,2,0) (0,0,3)",
        "space origin: (1,2,3)",
        'space units: "cm" "cm" "cm"',
    ]
    np.testing.assert_allclose(
        read_image(save_nrrd(tmp_path / "a.nrrd", *lines)).grid.to_patient_mm((1, 1, 1)), (20, 40, 60)
    )


def test_detached_voxels_are_read_and_count_among_the_cases_files(tmp_path):
    source = VolumeFile(save_mha(tmp_path / "a.mhd", "ElementSpacing = 1 2 3", data_file="a.raw"))
    with pytest.raises(NnsegError, match=r"a\.raw, is missing"):
        source.read_image()
    (tmp_path / "a.raw").write_bytes(VOXELS.tobytes())
    assert np.array_equal(source.read_image().voxels[0], VOXELS) and source.files == (source.path, tmp_path / "a.raw")


def test_a_header_may_not_name_a_file_outside_its_folder(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "other.raw").write_bytes(VOXELS.tobytes())
    for name in ("../other.raw", tmp_path / "other.raw"):
        nrrd = save_nrrd(tmp_path / "in/a.nrrd", "spacings: 1 1 1", f"data file: {name}")
        for path in (nrrd, save_mha(tmp_path / "in/a.mha", "ElementSpacing = 1 1 1", data_file=name)):
            with pytest.raises(NnsegError, match="in its own folder"):
                read_image(path)


@pytest.mark.skipif(os.uname().sysname != "Linux" if hasattr(os, "uname") else True, reason="only Linux has such names")
def test_a_path_in_an_old_encoding_fails_and_does_not_end_the_process(tmp_path):
    with pytest.raises(NnsegError, match="old encoding"):
        read_image(save_mha(tmp_path / os.fsdecode(b"l\xe4.mha"), "ElementSpacing = 1 1 1"))


def test_slicers_layers_become_one_named_label_map(tmp_path):
    layers = np.zeros((2, 4, 4, 2), np.int16)
    layers[0, :, :, 0], layers[1, :2, :, 0], layers[0, 0, 0, 1] = 1, 2, 1
    path = save_segments(tmp_path / "a.seg.nrrd", layers, [("liver", 0, 1), ("spleen", 0, 2), ("tumour: 1", 1, 1)])
    with pytest.raises(NnsegError, match="'liver' and 'tumour: 1' overlap"):
        read_mask(path)
    mask = read_mask(path, ReadOptions(structures=("liver", "spleen", "tumour*")))
    assert np.bincount(mask.labels.ravel()).tolist() == [8, 15, 8, 1] and mask.names[2] == "spleen"


def test_labels_that_are_nearly_whole_are_rounded_and_others_are_listed(tmp_path):
    near = np.array([[[0, 1.0, 0.9882, 2.0001]]], np.float32)
    assert read_mask(save_nifti(tmp_path / "a.nii", near)).labels.ravel().tolist() == [0, 1, 1, 2]
    with pytest.raises(NnsegError, match=r"0\.4, 10\.9"):
        read_mask(save_nifti(tmp_path / "a.nii", np.array([[[0], [0.4], [10.9]]], np.float32)))
    with pytest.raises(NnsegError, match="from -1 to 1"):
        read_mask(save_nifti(tmp_path / "a.nii", np.array([[[-1, 1]]], np.int8)))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_every_nifti_version_type_and_byte_order_is_read_past_its_extensions(tmp_path, kind, dtype, order):
    made = kind((VOXELS % 100).T.astype(dtype), AFFINE, kind.header_class(endianness=order), dtype=dtype)
    made.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"made up"))
    made.to_filename(tmp_path / "a.nii.gz")
    image = read_image(tmp_path / "a.nii.gz")
    assert image.voxels.dtype == dtype and image.grid.is_close(GRID, tolerance_mm=1e-3)
    write_image(image, tmp_path / "b.nii")
    np.testing.assert_array_equal(nib.load(tmp_path / "b.nii").dataobj, (VOXELS % 100).T)


def test_an_axis_too_long_for_nifti_1_is_written_as_nifti_2(tmp_path):
    long = np.arange(40_000, dtype=np.int32).reshape(1, 1, -1, 1)
    write_image(Image(long, Grid.from_affine(long.shape[1:], GRID.affine)), tmp_path / "a.nii")
    written = nib.load(tmp_path / "a.nii")
    assert isinstance(written, nib.Nifti2Image) and np.array_equal(written.dataobj, long[0].T)
    np.testing.assert_allclose(written.affine, AFFINE, atol=1e-5)


def test_quaternions_and_nearest_axes_are_nibabels(tmp_path):
    half_turns = Rotation.from_euler("xz", [(degrees, 180) for degrees in (0, 3, 17)], degrees=True)
    for index, turn in enumerate([*Rotation.random(60, 0).as_matrix(), *half_turns.as_matrix()]):
        affine = nib.affines.from_matvec(turn * (0.7, 0.9, 2.5 * (-1) ** index), (1, 2, 3))
        path = save_nifti(tmp_path / "a.nii", sform=None, qform=affine)
        grid = read_image(path).grid
        np.testing.assert_allclose(grid.affine @ REVERSE_AXES, nib.load(path).affine, atol=1e-5)
        upright = nib.as_closest_canonical(nib.load(path))
        np.testing.assert_array_equal(AxisOrder.to_ras(grid).apply(VOXELS).T, upright.dataobj)


def test_a_quaternion_that_was_rounded_past_one_is_a_half_turn(tmp_path):
    path = save_nifti(tmp_path / "a.nii", sform=None, quatern_b=0, quatern_c=0, quatern_d=1.00001)
    np.testing.assert_allclose(read_image(path).grid.affine[:3, 2::-1], np.diag([-0.7, -0.9, 2.5]), atol=1e-6)


@pytest.mark.parametrize(("slope", "intercept", "factor"), [(0, 7, 1), (np.nan, np.nan, 1), (2, np.nan, 2)])
def test_scaling_that_is_unset_is_not_applied(tmp_path, slope, intercept, factor):
    path = save_nifti(tmp_path / "a.nii", scl_slope=slope, scl_inter=intercept)
    np.testing.assert_array_equal(read_image(path).voxels[0], VOXELS * factor)


def test_compression_is_told_from_the_content_and_not_the_ending(tmp_path):
    plain = save_nifti(tmp_path / "unpacked.nii.gz")
    (tmp_path / "packed.nii").write_bytes(gzip.compress(plain.read_bytes()))
    assert all(np.array_equal(read_image(path).voxels[0], VOXELS) for path in tmp_path.iterdir())


def test_the_mask_of_a_two_dimensional_file_has_its_two_axes(tmp_path):
    image = read_image(save_nifti(tmp_path / "a.nii", VOXELS[0].T, sform=None, pixdim=[1, 0.7, 0.9, 0, 0, 0, 0, 0]))
    write_mask(Mask(np.ones(image.grid.shape, np.uint8), image.grid), tmp_path / "b.nii")
    assert nib.load(tmp_path / "b.nii").shape == (30, 20) and read_mask(tmp_path / "b.nii").grid == image.grid


def test_a_file_with_no_orientation_lies_as_in_itk_and_says_so(tmp_path):
    nifti = save_nifti(tmp_path / "a.nii", sform=None, qform=None)
    for path in (nifti, save_nrrd(tmp_path / "a.nrrd", "spacings: 0.7 0.9 2.5")):
        image, corner = read_image(path), sitk.ReadImage(path).TransformIndexToPhysicalPoint((1, 1, 1))
        np.testing.assert_allclose(image.grid.to_patient_mm((1, 1, 1)) * (-1, -1, 1), corner, atol=1e-5)
        assert "left and right" in image.notes[0]
    assert not read_image(save_nifti(nifti)).notes


@pytest.mark.parametrize("fields", [{"dim": [3, 1500, 1500, 1500, 1, 1, 1, 1]}, {"vox_offset": 1e12}])
def test_a_header_that_claims_more_than_its_file_can_hold_is_refused_unread(tmp_path, fields):
    path = save_nifti(tmp_path / "a.nii.gz", **fields)
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(NnsegError, match="too short for its voxels"):
        read_image(path)


@pytest.mark.parametrize("size", [VOXELS.nbytes // 2, 40_000_000])
def test_compressed_voxels_that_are_too_few_or_far_too_many_fail(tmp_path, size):
    nifti, nrrd = save_nifti(tmp_path / "a.nii.gz"), save_nrrd(tmp_path / "a.nrrd", "spacings: 1 1 1")
    meta = save_mha(tmp_path / "a.mha", "ElementSpacing = 1 1 1", "BinaryData = True", "CompressedData = True")
    headers = {path: path.read_bytes()[: -VOXELS.nbytes] for path in (nifti, nrrd, meta)}
    nifti.write_bytes(gzip.compress(headers[nifti] + bytes(size), 1))
    nrrd.write_bytes(headers[nrrd].replace(b"raw", b"gzip") + gzip.compress(bytes(size), 1))
    meta.write_bytes(headers[meta] + zlib.compress(bytes(size), 1))
    for path in headers:
        with pytest.raises(NnsegError, match="cut short or damaged"):
            read_image(path)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.nrrd", ["data file: ../other.raw", "data file:=own.raw"]),
        ("a.nrrd", ["data file: ../other.raw", "data file: own.raw"]),
        ("a.nrrd", ["# old line ends\rdata file: ../other.raw"]),
        ("a.nrrd", [" ", "data file: ../other.raw"]),
        ("a.nrrd", ["data file: LIST", "../other.raw"]),
        ("a.mha", ["elementdatafile = own.raw"]),
        ("a.mha", ["ElementDataFile\0 = ../other.raw", "ElementDataFile = own.raw"]),
        ("a.mha", ["a line with no sign", "ElementDataFile = own.raw"]),
    ],
)
def test_no_odd_line_hides_a_data_file_outside_the_folder(tmp_path, name, lines):
    path = tmp_path / "in" / name
    path.parent.mkdir()
    for raw in (tmp_path / "other.raw", path.with_name("own.raw")):
        raw.write_bytes(VOXELS.tobytes())
    if name == "a.nrrd":
        save_nrrd(path, "spacings: 1 1 1", *lines)
    else:
        save_mha(path, "ElementSpacing = 1 1 1", *lines, data_file="../other.raw")
    with pytest.raises(NnsegError, match=r"own folder|its header is"):
        read_image(path)


@pytest.mark.parametrize(("unit", "mm"), [("millimeters", 1), ("μm", 1e-3), ("nm", 1e-6), ("cm", 10), ("", 1)])
def test_units_are_obeyed_however_they_are_spelled_and_unknown_ones_fail(tmp_path, unit, mm):
    nrrd = save_nrrd(tmp_path / "a.nrrd", "spacings: 2 2 2", f'units: "{unit}" "{unit}" "{unit}"')
    meta = save_mha(tmp_path / "a.mha", "ElementSpacing = 2 2 2", f"DistanceUnits = {unit or '?'}")
    assert read_image(nrrd).grid.spacing_mm == read_image(meta).grid.spacing_mm == pytest.approx([2 * mm] * 3)
    with pytest.raises(NnsegError, match="are in inch"):
        read_image(save_nrrd(nrrd, "spacings: 2 2 2", 'units: "inch" "inch" "inch"'))


def test_a_value_that_no_slicer_segment_has_is_never_dropped(tmp_path):
    path = save_segments(tmp_path / "a.seg.nrrd", np.arange(4, dtype=np.int16).reshape(1, 2, 2, 1), [("a", 0, 1)])
    with pytest.raises(NnsegError, match="the value 2"):
        read_mask(path)


def test_nifti_is_found_read_and_written_without_nibabel_or_pydicom(tmp_path):
    save_nifti(tmp_path / "a.nii")
    (tmp_path / "notes.txt").write_text("No DICOM.")
    script = """
import sys, pathlib
from nnseg.datasets.finding import find_images
from nnseg.imaging import io, orientation
image = find_images(pathlib.Path()).cases[0].read_image()
orientation.AxisOrder.to_ras(image.grid), io.write_image(image, pathlib.Path("b.nii"))
assert not {"nibabel", "pydicom"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(nib.load(tmp_path / "b.nii").affine, AFFINE, atol=1e-5)


@pytest.mark.parametrize("ending", [".nii", ".nrrd", ".mha"])
def test_directions_that_are_each_a_hundredth_off_pass_in_every_format(tmp_path, ending):
    for turn in Rotation.random(10, 0).as_matrix():
        skewed = turn + 0.01 * np.sign(turn[:, [1, 0, 2]])
        grid = Grid.from_affine(VOXELS.shape, nib.affines.from_matvec(skewed * (2.5, 0.9, 0.7)))
        write_image(Image(VOXELS[None], grid), tmp_path / f"a{ending}")
        assert read_image(tmp_path / f"a{ending}").grid.is_close(grid, tolerance_mm=1e-3)


def test_text_headers_that_claim_too_many_voxels_are_refused_unread(tmp_path):
    for path in (
        save_nrrd(tmp_path / "a.nrrd", "spacings: 1 1 1"),
        save_mha(tmp_path / "a.mha", "ElementSize = 1 1 1"),
    ):
        path.write_bytes(path.read_bytes().replace(b"30 20 6", b"3000 2000 6000"))
        with pytest.raises(NnsegError, match="past the limit"):
            read_image(path)


def test_the_highest_label_is_kept_and_one_more_fails(tmp_path):
    labels = np.array([[[0, 2**31 - 1]]], np.uint32)
    assert read_mask(save_nifti(tmp_path / "a.nii", labels)).labels.max() == 2**31 - 1
    with pytest.raises(NnsegError, match="labels run from 0 to 2,147,483,647"):
        read_mask(save_nifti(tmp_path / "a.nii", labels + 1))


@pytest.mark.parametrize("ending", [".mha", ".nrrd"])
@pytest.mark.parametrize("comment", ["two\r\nlines", "1.2.3\0", "ä: b:=c"])
def test_dicom_text_that_itk_copied_into_a_header_is_harmless(tmp_path, ending, comment):
    made = to_itk(VOXELS[None], GRID)
    made.SetMetaData("0020|4000", comment), made.SetMetaData("0028|0002", "1")
    sitk.WriteImage(made, tmp_path / f"a{ending}")
    assert read_image(tmp_path / f"a{ending}").grid.is_close(GRID, tolerance_mm=1e-3)


def test_a_stray_line_never_makes_itk_skip_the_spacing(tmp_path):
    with pytest.raises(NnsegError, match="its header is"):
        read_image(save_mha(tmp_path / "a.mha", "# my scan", "ElementSpacing = 1 2 3"))
    assert read_image(save_mha(tmp_path / "a.mha", "Comment =", "ElementSpacing = 1 2 3")).grid.spacing_mm == (3, 2, 1)
