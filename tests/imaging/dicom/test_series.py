import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.fileset import FileSet

from nnseg.datasets.finding import find_images
from nnseg.imaging.alignment import align_channels
from nnseg.imaging.formats.itk import to_itk
from nnseg.imaging.io import read_image
from nnseg.imaging.opening import open_images
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError
from tests.imaging.dicom import making
from tests.imaging.dicom.making import (
    ENCODERS,
    PYDICOM_FILES,
    compressed,
    enhanced,
    noise,
    save,
    save_all,
    sibling,
    slices,
)


def read(path):
    (source,) = open_images(path)
    return source.read_image()


def volumes(path, **options):
    found = find_images(path, ReadOptions(**options))
    assert not found.failures
    return {case.name: case.read_image().voxels[0] for case in found.cases}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, voxels in expected.items():
        np.testing.assert_array_equal(found[name], voxels)


def test_an_oblique_series_lands_where_simpleitk_puts_it(tmp_path):
    turn = np.radians(25)
    folder = save_all(slices(orientation=(np.cos(turn), np.sin(turn), 0, -np.sin(turn), np.cos(turn), 0)), tmp_path)
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    image = read(folder)
    ours = to_itk(image.voxels, image.grid)
    np.testing.assert_array_equal(image.voxels[0], sitk.GetArrayFromImage(expected))
    for geometry in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(ours, geometry)(), getattr(expected, geometry)(), atol=1e-5)


def test_nested_shuffled_files_with_no_ending_and_a_copy_are_one_volume(tmp_path):
    series = slices()
    for each, number in zip(series, (4, 1, 6, 2, 5, 3), strict=True):
        each.InstanceNumber = number
        save(each, tmp_path / "disc" / "ct" / "ab"[number % 2] / f"IM{number}")
    shutil.copy(tmp_path / "disc/ct/a/IM2", tmp_path / "disc/ct/b/again")
    (tmp_path / "disc/ct/a/README").write_text("Not for diagnosis.")
    assert_same(volumes(tmp_path), {"disc_ct": noise()})
    assert "copy" in find_images(tmp_path).notes[0]


def test_a_disc_is_read_through_its_dicomdir(tmp_path):
    disc = FileSet()
    for each in slices(StudyDate="20200101", StudyTime="1200", StudyID="1"):
        disc.add(each)
    disc.write(tmp_path)
    assert_same(volumes(tmp_path / "DICOMDIR"), {"PT000000_ST000000_SE000000": noise()})


def test_files_without_a_preamble_are_found(tmp_path):
    for index, each in enumerate(slices()):
        del each.file_meta
        each.save_as(tmp_path / str(index), implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read(tmp_path).voxels[0], noise())


def test_a_whole_series_in_two_folders_is_two_cases(tmp_path):
    series = slices()
    save_all(series, tmp_path / "a"), save_all(series, tmp_path / "b")
    assert_same(volumes(tmp_path), {"a": noise(), "b": noise()})


def test_series_whose_uids_were_blanked_stay_in_their_folders(tmp_path):
    blank = dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID"), "")
    save_all(slices(**blank), tmp_path / "a"), save_all(slices(noise(seed=1), **blank), tmp_path / "b")
    assert_same(volumes(tmp_path), {"a": noise(), "b": noise(seed=1)})


@pytest.mark.parametrize("image_type", ["LOCALIZER", "AXIAL"])
def test_a_localizer_and_a_dose_report_are_left_out_and_named(tmp_path, image_type):
    series = slices()
    coronal = {"orientation": (1, 0, 0, 0, 0, -1), "ImageType": ["ORIGINAL", "PRIMARY", image_type]}
    unplaced = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagePositionPatient": None}
    save_all(series, tmp_path)
    save(sibling(series, noise()[:1], **coronal)[0], tmp_path / "scout")
    save(sibling(series, noise()[:1], same_series=False, **unplaced)[0], tmp_path / "dose")
    shutil.copy(PYDICOM_FILES / "test-SR.dcm", tmp_path / "report")
    image = read(tmp_path)
    np.testing.assert_array_equal(image.voxels[0], noise())
    assert all(name in " ".join(image.notes) for name in ("scout", "dose", "report"))


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [
        ({"EchoTime": 4}, {"EchoTime": 10}, "echo"),
        ({"AcquisitionNumber": 9}, {"AcquisitionNumber": 10}, "acquisition"),
        ({"TemporalPositionIdentifier": 1}, {"TemporalPositionIdentifier": 2}, "time"),
        ({"AcquisitionTime": "101500"}, {"AcquisitionTime": "101540"}, "time"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M"]}, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "type"),
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2, "depths": np.arange(1, 12, 2)}, "acquisition"),
    ],
)
def test_phases_of_one_series_are_a_case_each(tmp_path, first, second, word):
    series = slices(**first)
    save_all(sibling(series, noise(seed=1), **second) + series, tmp_path / "p")
    assert_same(volumes(tmp_path), {f"p_{word}1": noise(), f"p_{word}2": noise(seed=1)})


def test_phases_that_no_tag_tells_apart_fail(tmp_path):
    series = slices()
    save_all(series + sibling(series, noise(seed=1)), tmp_path)
    with pytest.raises(NnsegError, match=r"000\.dcm and .*006\.dcm.*no tag"):
        read(tmp_path)


def test_mr_slices_that_were_acquired_odd_then_even_are_one_volume(tmp_path):
    series = slices(Modality="MR")
    for index, each in enumerate(series):
        each.AcquisitionNumber = index % 2
    np.testing.assert_array_equal(read(save_all(series, tmp_path)).voxels[0], noise())


@pytest.mark.parametrize("choice", ["7", "venous", "CT+7"])
def test_series_are_named_by_number_and_can_be_chosen(tmp_path, choice):
    series = slices(SeriesDescription="Arterial 0.7 mm")
    venous = sibling(series, noise(seed=1), same_series=False, SeriesNumber=7, SeriesDescription="Portal VENOUS")
    save_all(series + venous, tmp_path / "p")
    assert_same(volumes(tmp_path), {"p_s2": noise(), "p_s7": noise(seed=1)})
    assert_same(volumes(tmp_path, series=(choice,)), {"p": noise(seed=1)})
    assert "series 2 (CT, 6 slices)" in find_images(tmp_path, ReadOptions(series=(choice,))).notes[0]
    with pytest.raises(NnsegError, match="Left out by --series: series 2"):
        find_images(tmp_path, ReadOptions(series=("MR",)))


@pytest.mark.parametrize("degrees", [0, 20, -30])
@pytest.mark.parametrize(
    "depths", [np.arange(8) * 3, [0, 2.5, 5, 7.5, 12.5, 17.5, 22.5, 27.5], [0, 4, 8, 9.1, 16, 23, 30, 37]]
)
def test_markers_land_within_half_a_voxel_despite_tilt_and_uneven_gaps(tmp_path, degrees, depths):
    voxels = np.zeros((8, 12, 10), np.int16)
    for index in range(8):
        voxels[index, index + 2, index] = 1000
    series = slices(voxels, depths=depths, orientation=making.tilted(degrees))
    image = read(save_all(series, tmp_path))
    true = [[*making.ras_position(each, index + 2, index), 1] for index, each in enumerate(series)]
    expected = np.linalg.solve(image.grid.affine, np.transpose(true)).T[:, :3]
    assert np.abs(np.argwhere(image.voxels[0] == 1000) - expected).max() <= 0.51
    directions = image.grid.affine[:3, :3] / image.grid.spacing_mm
    np.testing.assert_allclose(directions.T @ directions, np.eye(3), atol=1e-6)


def test_slices_between_uneven_planes_are_linear(tmp_path):
    depths = np.array([0, 1, 2, 3, 5, 7, 9])
    voxels = np.broadcast_to(10 * depths[:, None, None], (7, 4, 4)).astype(np.int16)
    assert read(save_all(slices(voxels, depths=depths), tmp_path)).voxels[0, :, 0, 0].tolist() == list(range(0, 91, 10))


@pytest.mark.parametrize("missing", [[1], [5], [10], [4, 5], [4, 6]])
def test_a_missing_slice_fails_naming_the_gap(tmp_path, missing):
    series = slices(noise((12, 4, 4)))
    save_all([each for index, each in enumerate(series) if index not in missing], tmp_path)
    with pytest.raises(NnsegError, match=rf"{missing[0] - 1:03}\.dcm and .* gap of [46] mm"):
        read(tmp_path)


@pytest.mark.parametrize("index", [0, 3])
def test_a_slice_cut_anywhere_fails_its_own_case_by_name(tmp_path, index):
    save_all(slices(), tmp_path / "good")
    path = save_all(slices(), tmp_path / "bad") / f"{index:03}.dcm"
    whole = path.read_bytes()
    for size in range(index, len(whole), 47):
        path.write_bytes(whole[:size])
        found = find_images(tmp_path)
        assert found.cases[-1].name == "good" and len(found.cases) + len(found.failures) == 2, size
        with pytest.raises(NnsegError, match=path.name):
            read(path.parent)


def test_a_cut_slice_with_no_ending_fails_too(tmp_path):
    path = save_all(slices(), tmp_path, "IM{}") / "IM5"
    for size in (400, 140, 100, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(NnsegError, match="IM5"):
            read(tmp_path)


def test_a_stray_broken_file_fails_alone(tmp_path):
    (save_all(slices(), tmp_path / "p") / "junk.dcm").write_text("No DICOM here.")
    found = find_images(tmp_path)
    assert [case.name for case in found.cases] == ["p"] and [each.case for each in found.failures] == ["p_junk"]


def test_absent_positions_fail_without_naming_the_patient(tmp_path):
    (failure,) = find_images(save_all(slices(ImagePositionPatient=None), tmp_path / "p")).failures
    assert failure.case == "p" and "position" in failure.message
    assert making.PATIENT_ID not in failure.message and "Secret" not in failure.message


def test_rounded_positions_pass(tmp_path):
    image = read(save_all(slices(noise((40, 4, 4)), depths=np.round(0.625 * np.arange(40), 2)), tmp_path))
    assert image.grid.shape[0] == 40 and image.grid.spacing_mm[0] == pytest.approx(0.625, abs=1e-3) and not image.notes


@pytest.mark.parametrize(
    "scales", [[(1, -1024)] * 3, [(1, 0), (1, -1024), (1, 30000)], [(1, 0), (2.5, -7), (1e-4, 0.5)]]
)
def test_each_slice_is_rescaled_without_overflow(tmp_path, scales):
    stored = np.resize(np.array([0, 1, 4095, 33000], np.uint16), (3, 4, 4))
    series = slices(stored)
    for each, (slope, intercept) in zip(series, scales, strict=True):
        each.RescaleSlope, each.RescaleIntercept = slope, intercept
    expected = [
        plane.astype(float) * slope + intercept for plane, (slope, intercept) in zip(stored, scales, strict=True)
    ]
    np.testing.assert_allclose(read(save_all(series, tmp_path)).voxels[0], expected, rtol=1e-6)


def test_monochrome1_equals_its_twin_and_unused_bits_are_ignored(tmp_path):
    stored = (noise() + 1000).astype(np.uint16)
    twelve_bits = {"BitsStored": 12, "HighBit": 11, "RescaleSlope": 1, "RescaleIntercept": -1000}
    save_all(slices((4095 - stored) | 0x8000, PhotometricInterpretation="MONOCHROME1", **twelve_bits), tmp_path)
    np.testing.assert_array_equal(read(tmp_path).voxels[0], noise())


def test_enhanced_frames_are_sorted_rescaled_and_split_by_echo(tmp_path):
    series = slices(EchoTime=2) + slices(noise(seed=1), EchoTime=5, RescaleIntercept=100)
    save(enhanced(series, np.random.default_rng(0).permutation(12)), tmp_path / "p" / "all.dcm")
    assert_same(volumes(tmp_path), {"p_echo1": noise(), "p_echo2": noise(seed=1) + 100})


@pytest.mark.parametrize(
    "syntax", [*ENCODERS, uid.RLELossless, *uid.UncompressedTransferSyntaxes], ids=lambda s: s.keyword
)
def test_every_syntax_gives_the_same_voxels_and_fails_when_cut(tmp_path, syntax):
    voxels = noise((3, 33, 35))
    save_all(compressed(slices(voxels), syntax), tmp_path)
    np.testing.assert_array_equal(read(tmp_path).voxels[0], voxels)
    (tmp_path / "001.dcm").write_bytes((tmp_path / "001.dcm").read_bytes()[:-200])
    with pytest.raises(NnsegError, match=r"001\.dcm: .*cut short"):
        read(tmp_path)


@pytest.mark.parametrize(
    "name",
    ["JPGExtended", "JPEG2000", "693_J2KI", "J2K_pixelrep_mismatch", "MR_small_jpeg_ls_lossless", "MR_small_RLE"],
)
def test_other_programs_compressed_files_decode_as_in_simpleitk(tmp_path, name):
    made = pydicom.dcmread(PYDICOM_FILES / f"{name}.dcm")
    made.update(
        making.dataset(ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=list(making.AXIAL), PixelSpacing=[1, 1])
    )
    made.ImageType = ["ORIGINAL", "PRIMARY"]
    path = save(made, tmp_path / "one.dcm")
    np.testing.assert_allclose(read(path).voxels[0], sitk.GetArrayFromImage(sitk.ReadImage(path)), atol=1)


def test_a_syntax_that_cannot_be_decoded_fails_by_name(tmp_path):
    save_all([making.with_meta(each, uid.MPEG2MPML) for each in compressed(slices(), uid.RLELossless)], tmp_path)
    with pytest.raises(NnsegError, match="MPEG2"):
        read(tmp_path)


def test_patients_are_told_apart_unless_an_anonymiser_made_them_one(tmp_path):
    def key(name, **tags):
        return open_images(save_all(slices(**tags), tmp_path / name))[0].patient_key

    assert key("a") == key("b") != key("c", PatientID="other")
    assert making.PATIENT_ID not in key("a")
    nobody = {"PatientID": "ANONYMOUS", "PatientName": "Anonymized^^"}
    assert key("d", **nobody) != key("e", **nobody)


def test_pet_that_is_not_suv_says_so(tmp_path):
    (source,) = open_images(save_all(slices(Modality="PT", Units="BQML"), tmp_path))
    assert source.modality == "PT" and "BQML" in source.read_image().notes[0]


def test_public_series_land_where_their_expected_files_say(shared_data):
    vendors, sarcoma = shared_data / "dicom/vendors", shared_data / "dicom/rtstruct"
    pairs = [(path.with_name(path.name.split("_ground")[0]), path) for path in vendors.rglob("*_ground_truth.nii.gz")]
    pairs += [
        (sarcoma / f"STS_002/{kind}/image", sarcoma / f"STS_002_expected/{kind}_image.nii.gz")
        for kind in ("CT", "PET", "MR_T1")
    ]
    assert len(pairs) == 11
    for folder, path in pairs:
        image, expected = read(folder), read_image(path)
        assert image.voxels.size == expected.voxels.size
        np.testing.assert_allclose(
            align_channels(image.voxels, image.grid, expected.grid, folder), expected.voxels, atol=1e-3
        )


def test_a_real_tilted_uneven_series_keeps_every_plane_in_its_place(shared_data):
    folder = shared_data / "dicom/tilted_uneven_ct/GE"
    image = read(folder)
    for each in map(pydicom.dcmread, folder.iterdir()):
        corner = np.linalg.solve(image.grid.affine, [*np.multiply(each.ImagePositionPatient, (-1, -1, 1)), 1])
        index, row, _ = np.floor(corner[:3] + 0.501).astype(int)
        np.testing.assert_array_equal(image.voxels[0, index, row : row + 512], each.pixel_array)


@pytest.mark.parametrize(
    ("tag", "vr", "values", "word"),
    [
        (0x0019100C, "IS", (50, 400), "diffusion"),
        (0x00431039, "IS", ([0, 8, 0, 0], [1000, 8, 0, 0]), "diffusion"),
        (0x20011003, "FL", (0, 800), "diffusion"),
        (0x0043102F, "SS", (0, 1), "type"),
        (0x00209128, "UL", (1, 256), "time"),
    ],
)
def test_volumes_that_only_a_vendors_or_a_binary_tag_tells_apart_are_a_case_each(tmp_path, tag, vr, values, word):
    first = slices(Modality="MR")
    second = sibling(first, noise(seed=1), Modality="MR")
    for series, value in zip((first, second), values, strict=True):
        for each in series:
            each.add_new(tag, vr, value)
    save_all(second + first, tmp_path / "p")
    assert_same(volumes(tmp_path), {f"p_{word}1": noise(), f"p_{word}2": noise(seed=1)})


def test_enhanced_frames_that_only_their_dimensions_tell_apart_are_a_case_each(tmp_path):
    order = np.random.default_rng(0).permutation(12).tolist()
    made = enhanced(slices() + slices(noise(seed=1)), order)
    for frame, index in zip(made.PerFrameFunctionalGroupsSequence, order, strict=True):
        frame.FrameContentSequence = [making.dataset(DimensionIndexValues=[1, index % 6 + 1, index // 6 + 1])]
    save(made, tmp_path / "p" / "all.dcm")
    assert_same(volumes(tmp_path), {"p_time1": noise(), "p_time2": noise(seed=1)})


def test_odd_and_even_mr_slices_are_one_volume_though_their_timing_differs(tmp_path):
    series = slices(Modality="MR")
    for index, each in enumerate(series):
        each.EchoTime = (102.1, 102.3)[index % 2]
    np.testing.assert_array_equal(read(save_all(series, tmp_path)).voxels[0], noise())


def test_one_frame_may_keep_all_its_geometry_in_the_shared_groups(tmp_path):
    made = enhanced(slices(RescaleIntercept=5), [2])
    made.SharedFunctionalGroupsSequence[0].update(made.PerFrameFunctionalGroupsSequence[0])
    del made.PerFrameFunctionalGroupsSequence, made.RescaleIntercept
    np.testing.assert_array_equal(read(save(made, tmp_path / "one.dcm")).voxels[0], noise()[2:3] + 5)


@pytest.mark.parametrize(
    ("dtype", "padding", "stored", "expected"),
    [("i2", [-2000], -2000, -2000), ("u2", [63536], 63536, 24), ("i2", [32000, 32767], 32100, 24), ("u2", [0], 0, 0)],
)
def test_padding_never_passes_for_metal_and_dark_padding_is_kept(tmp_path, dtype, padding, stored, expected):
    series = slices(np.resize(np.array([stored, 24, 1000, 4000], dtype), (3, 2, 2)), RescaleIntercept=-1024)
    for each in series:
        for keyword, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), padding, strict=False):
            each.add_new(keyword, "SS" if dtype == "i2" else "US", value)
    assert read(save_all(series, tmp_path)).voxels[0, 1].ravel().tolist() == [expected - 1024, -1000, -24, 2976]


@pytest.mark.parametrize(("high_bit", "shift"), [(15, 4), (13, 2), (15, 0), (11, 0)])
def test_stored_bits_are_found_at_the_top_or_the_bottom(tmp_path, high_bit, shift):
    save_all(slices(noise() << shift, BitsStored=12, HighBit=high_bit), tmp_path)
    np.testing.assert_array_equal(read(tmp_path).voxels[0], noise())


def test_a_ct_in_other_units_says_so(tmp_path):
    assert "MGML" in read(save_all(slices(RescaleType="MGML"), tmp_path / "iodine")).notes[0]
    assert not read(save_all(slices(RescaleType="HU"), tmp_path / "plain")).notes


@pytest.mark.parametrize("word", ["MOSAIC", "VFRAME"])
def test_a_mosaic_is_never_taken_for_one_slice(tmp_path, word):
    with pytest.raises(NnsegError, match=r"mosaic.*dcm2niix"):
        read(save_all(slices(Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", word]), tmp_path))


@pytest.mark.parametrize("syntax", [*ENCODERS, uid.ExplicitVRLittleEndian], ids=lambda s: s.keyword)
@pytest.mark.parametrize("size", [(16, 35), (66, 35)])
def test_pixels_of_another_size_than_the_headers_fail(tmp_path, syntax, size):
    (made,) = compressed(slices(noise((1, 33, 35))), syntax)
    made.Rows, made.Columns = size
    with pytest.raises(NnsegError, match=r"one\.dcm"):
        read(save(made, tmp_path / "one.dcm"))


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda s: s.keyword)
def test_half_a_frame_in_a_whole_file_is_never_padded(tmp_path, syntax):
    (made,) = compressed(slices(noise((1, 33, 35))), syntax)
    frame = bytes(ENCODERS[syntax](noise((33, 35))))
    made.PixelData = pydicom.encaps.encapsulate([frame[: len(frame) // 2]])
    with pytest.raises(NnsegError, match="cut short"):
        read(save(made, tmp_path / "one.dcm"))


def test_slices_that_would_span_a_huge_grid_fail(tmp_path):
    beside = slices(noise((2, 4, 4)))
    beside[1].ImagePositionPatient = [9000, 9000, 32]
    apart = slices(noise((11, 4, 4)), depths=[*range(7), *range(1000, 5000, 1000)])
    for name, series, cause in (("beside", beside, "to the side"), ("apart", apart, "missing or mixed")):
        with pytest.raises(NnsegError, match=cause):
            read(save_all(series, tmp_path / name))
