import contextlib
import warnings

import numpy as np
import pydicom
import pytest

from nnseg.datasets.finding import find_images
from nnseg.imaging.dicom.files import FIRST_PIXEL_TAG, open_body
from nnseg.runtime.errors import NnsegError
from tests.imaging.dicom.making import PYDICOM_FILES, enhanced, save, slices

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


@pytest.mark.filterwarnings("ignore")
def test_damage_to_a_header_never_escapes_its_own_case(tmp_path):
    random = np.random.default_rng(0)
    series = slices(np.zeros((3, 4, 4), np.int16), RescaleSlope=1, RescaleIntercept=0, AcquisitionNumber=1)
    paths = [save(each, tmp_path / "bad" / str(index)) for index, each in enumerate(series)]
    paths.append(save(enhanced(slices(), range(6)), tmp_path / "frames" / "all"))
    save(enhanced(slices(), range(6)), tmp_path / "good" / "all")
    for path in paths[1::2] * 100:
        whole = path.read_bytes()
        damaged = bytearray(whole)
        damaged[random.integers(132, len(whole))] = random.choice([0, 255, *b"9e-x\\"])
        path.write_bytes(damaged)
        cases = find_images(tmp_path).cases
        assert cases[-1].name == "good"
        for case in cases[:-1]:
            with contextlib.suppress(NnsegError):
                case.read_image()
        path.write_bytes(whole)
