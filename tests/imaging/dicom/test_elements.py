import warnings

import numpy as np
import pydicom
import pytest

from nnseg.datasets.finding import find_images
from nnseg.imaging.dicom import files
from nnseg.imaging.dicom.files import FIRST_PIXEL_TAG, open_body
from tests.imaging.dicom.making import PYDICOM_FILES, enhanced, save, slices, with_meta

NAMES = """CT_small MR_small_bigendian MR_small_implicit image_dfl rtstruct rtplan liver_1frame liver_expb_1frame
test-SR nested_priv_SQ priv_SQ UN_sequence ExplVR_LitEndNoMeta no_meta_group_length JPEG2000 SC_rgb_jpeg
examples_overlay"""


def assert_same_elements(tags, expected):
    before_pixels = [element for element in expected if element.tag < FIRST_PIXEL_TAG]
    assert [tag for tag in tags.elements if 2 != tag >> 16 < 0x7FE0] == [element.tag for element in before_pixels]
    for element in (each for each in before_pixels if each.keyword in pydicom.datadict.keyword_dict and each.keyword):
        if element.VR == "SQ":
            for item, expected_item in zip(tags.items(element.keyword), element.value, strict=True):
                assert_same_elements(item, expected_item)
        elif element.VM and element.VR in ("DS", "IS", "US", "UL", "FD"):
            assert tags.numbers(element.keyword) == tuple(np.ravel(element.value).astype(float))
        elif element.VR == "UI" and element.VM == 1:
            assert tags.text(element.keyword) == element.value


@pytest.mark.parametrize("name", NAMES.split())
def test_elements_are_those_that_pydicom_finds(name):
    path = PYDICOM_FILES / f"{name}.dcm"
    with open_body(path) as body, warnings.catch_warnings(action="ignore"):
        body.read_until(FIRST_PIXEL_TAG)
        assert_same_elements(body.tags, pydicom.dcmread(path, force=True))


def test_a_header_longer_than_the_first_read_is_read_whole(tmp_path):
    series = slices(np.zeros((300, 2, 2), np.int16))
    (case,) = find_images(save(enhanced(series, range(300)), tmp_path / "long.dcm")).cases
    assert case.read_image().grid.shape == (300, 2, 2)


@pytest.mark.parametrize("name", ["Fren", "Greek", "H31", "H32", "I2", "Russ", "X1", "X2", "Arab"])
def test_names_in_every_character_set_are_pydicoms(name):
    path = PYDICOM_FILES.with_name("charset_files") / f"chr{name}.dcm"
    with open_body(path) as body:
        body.read_until(FIRST_PIXEL_TAG)
    ours = body.tags.name("PatientName", character_set=body.tags.text("SpecificCharacterSet"))
    assert ours.rstrip("=") == str(pydicom.dcmread(path).PatientName)


def test_zeros_end_the_reading_at_once(tmp_path):
    path = save(slices()[0], tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes().partition(b"\x28\0\x02\0US")[0] + bytes(1 << 22))
    with open_body(path) as body:
        assert body.read_until(FIRST_PIXEL_TAG).tag == 0 and body.stream.tell() < 1 << 16


def test_raw_voxels_that_begin_like_dicom_are_no_case(tmp_path):
    save(enhanced(slices(), range(6)), tmp_path / "a.dcm")
    (tmp_path / "voxels.raw").write_bytes(np.array([8, 9, 900, 900], "<i2").tobytes())
    assert not find_images(tmp_path).failures


def test_a_deflated_file_is_inflated_no_further_than_its_pixels_or_the_limit(tmp_path, monkeypatch):
    made = with_meta(slices()[0], pydicom.uid.DeflatedExplicitVRLittleEndian)
    made.add_new(0xFFFCFFFC, "OB", bytes(1 << 26))
    with open_body(save(made, tmp_path / "a.dcm")) as body:
        body.read_until(FIRST_PIXEL_TAG)
        assert body.stream.seek(0, 2) < 1 << 25
    made[0xFFFCFFFC].value = b""
    made.add_new(0x00091001, "OB", bytes(1 << 21))
    monkeypatch.setattr(files, "MAX_HEADER_BYTES", 1 << 20)
    assert "past the limit of 1 MB" in find_images(save(made, tmp_path / "a.dcm")).failures[0].message


def test_sequences_that_nest_without_end_fail(tmp_path):
    path = save(slices()[0], tmp_path / "a.dcm")
    opening = b"\x09\0\x01\x10SQ\0\0\xff\xff\xff\xff" + b"\xfe\xff\0\xe0\xff\xff\xff\xff"
    path.write_bytes(path.read_bytes().partition(b"\x28\0\x02\0US")[0] + opening * 5000)
    assert "damaged" in find_images(path).failures[0].message
