import numpy as np
import pytest

from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_mask
from nnseg.imaging.opening import open_images
from nnseg.workflows.evaluate import evaluate
from tests.imaging.dicom import making


@pytest.fixture
def series(tmp_path):
    made = making.slices()
    making.save_all(made, tmp_path / "images" / "a")
    return made


def square(slices, label=1, first=2, last=5):
    labels = np.zeros((6, 12, 10), np.uint8)
    labels[slices, first : last + 1, first : last + 1] = label
    return labels


def save_seg(series, labels, names, folder):
    making.save(making.segmentation(series, labels, names), folder / "a.dcm")


def dice(root, **options):
    result = evaluate(root / "predictions", root / "references", root / "out", **options)
    assert not result.failures
    (score,) = result.results.scores
    return {label: part.processed.overlap.dice for label, part in score.structures.items()}


@pytest.mark.parametrize("with_images", [False, True])
@pytest.mark.parametrize("kind", ["seg", "rtstruct"])
def test_a_dicom_prediction_is_scored_against_a_volume_file(series, tmp_path, kind, with_images):
    grid = open_images(tmp_path / "images" / "a")[0].read_image().grid
    write_mask(Mask(square([1, 2]), grid), tmp_path / "references" / "a.nii.gz")
    if kind == "seg":
        save_seg(series, square([2, 3]), {1: "tumour"}, tmp_path / "predictions")
    else:
        contours = {(1, "tumour"): [(index, making.square(2, 5)) for index in (2, 3)]}
        making.save(making.structure_set(series, contours), tmp_path / "predictions" / "a.dcm")
    assert dice(tmp_path, images=tmp_path / "images" if with_images else None) == {1: 0.5}


@pytest.mark.parametrize(("slices", "expected"), [([1, 2], 0.5), ([4, 5], 0)])
def test_two_seg_objects_that_mark_other_slices_need_no_image(series, tmp_path, slices, expected):
    save_seg(series, square([0, 1]), {1: "tumour"}, tmp_path / "references")
    save_seg(series, square(slices), {1: "tumour"}, tmp_path / "predictions")
    assert dice(tmp_path) == {1: expected}


def test_named_structures_are_paired_by_name_and_not_by_number(series, tmp_path):
    save_seg(series, square([1], 1) + square([2, 3], 2), {1: "Liver", 2: "Tumour"}, tmp_path / "references")
    save_seg(series, square([2, 3], 1) + square([1], 2), {1: "tumour", 2: "liver"}, tmp_path / "predictions")
    assert dice(tmp_path, images=tmp_path / "images") == {1: 1, 2: 1}
    assert str(series[0].PatientID) not in "".join(path.read_text() for path in (tmp_path / "out").glob("*.*"))
