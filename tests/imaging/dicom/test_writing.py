import re
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from skimage import draw

from nnseg.imaging.dicom.writing import write_rtstruct, write_seg
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.opening import open_images, open_mask
from nnseg.imaging.sources import VolumeFile
from nnseg.runtime.errors import NnsegError
from tests.imaging.dicom import making
from tests.imaging.dicom.making import enhanced, noise, save, save_all, slices

SHAPE = (6, 11, 9)  # A frame's bits do not fill whole bytes.
RANDOM = np.random.default_rng(0).choice(3, SHAPE, p=(0.2, 0.7, 0.1)).astype(np.uint16)
MASKS = {
    "random": RANDOM,
    "gapped": np.array([0, 205, 850], np.uint16)[RANDOM],
    "empty": np.zeros(SHAPE, np.uint8),
    "one voxel": (np.arange(RANDOM.size).reshape(SHAPE) == 250).astype(np.uint8),
}
SERIES = {"even": {}, "tilted and uneven": {"orientation": making.tilted(20), "depths": [0, 2, 4, 8, 12, 16]}}


def highdicom_labels(path, series):
    uids = [each.SOPInstanceUID for each in series]
    options = {"combine_segments": True, "assert_missing_frames_are_empty": True}
    return hd.seg.segread(path).get_pixels_by_source_instance(uids, **options)


def scikit_image_labels(path, series):
    labels = np.zeros(SHAPE, int)
    uids = [each.SOPInstanceUID for each in series]
    for region in pydicom.dcmread(path).ROIContourSequence:
        for contour in region.get("ContourSequence", []):
            index = uids.index(contour.ContourImageSequence[0].ReferencedSOPInstanceUID)
            offsets = (
                np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)) - series[index].ImagePositionPatient
            )
            along, down = np.reshape(series[index].ImageOrientationPatient, (2, 3))
            assert np.abs(offsets @ np.cross(along, down)).max() < 1e-3
            labels[index][draw.polygon2mask(SHAPE[1:], offsets @ np.transpose([down, along]) / making.SPACING)] = (
                region.ReferencedROINumber
            )
    return labels


@pytest.mark.parametrize("geometry", SERIES)
@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize(("write", "oracle"), [(write_seg, highdicom_labels), (write_rtstruct, scikit_image_labels)])
def test_written_masks_read_back_to_the_same_voxels(tmp_path, write, oracle, kind, geometry):
    series = slices(noise(SHAPE), **SERIES[geometry])
    (source,) = open_images(save_all(series, tmp_path / "ct"))
    mask = Mask(source.stack.labels_on_grid(MASKS[kind]), source.grid)
    write(mask, source, tmp_path / "out.dcm")
    np.testing.assert_array_equal(oracle(tmp_path / "out.dcm", series), MASKS[kind])
    np.testing.assert_array_equal(open_mask(tmp_path / "out.dcm").read_mask(source.grid).labels, mask.labels)


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_a_written_mask_joins_its_patient_and_study_and_keeps_its_names(tmp_path, write):
    series = slices(noise(SHAPE), SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    (source,) = open_images(save_all(series, tmp_path / "ct"))
    write(Mask(RANDOM, source.grid, {1: "肝臓", 2: "a\\b" + "c" * 99, 3: "absent"}), source, tmp_path / "out.dcm")
    written = pydicom.dcmread(tmp_path / "out.dcm")
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert written.get(keyword) == series[0].get(keyword)
    assert open_mask(tmp_path / "out.dcm").read_mask(source.grid).names == {1: "肝臓", 2: "a/b" + "c" * 61, 3: "absent"}


def test_a_seg_refers_to_the_frames_of_an_enhanced_file(tmp_path):
    order = [3, 0, 5, 1, 4, 2]
    made = enhanced(slices(noise(SHAPE)), order)
    (source,) = open_images(save(made, tmp_path / "ct.dcm"))
    write_seg(Mask(RANDOM, source.grid), source, tmp_path / "out.dcm")
    frames = hd.seg.segread(tmp_path / "out.dcm").get_pixels_by_source_frame(
        made.SOPInstanceUID, range(1, 7), combine_segments=True
    )
    np.testing.assert_array_equal(frames, RANDOM[order])


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_a_volume_file_cannot_be_referred_to(tmp_path, write):
    with pytest.raises(NnsegError, match=r"a\.nii\.gz.*DICOM series"):
        write(
            Mask(RANDOM, Grid.from_spacing(SHAPE, spacing_mm=(1, 1, 1))),
            VolumeFile(tmp_path / "a.nii.gz"),
            tmp_path / "o.dcm",
        )


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_a_real_mask_round_trips_on_a_series_stripped_of_its_uids(shared_data, tmp_path, write):
    (source,) = open_images(shared_data / "body_ct/example_ct_dicom")
    mask = open_mask(shared_data / "body_ct/example_seg_dicom.nii.gz").read_mask(source.grid)
    write(mask, source, tmp_path / "out.dcm")
    np.testing.assert_array_equal(open_mask(tmp_path / "out.dcm").read_mask(source.grid).labels, mask.labels)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, of dicom3tools")
@pytest.mark.parametrize("kind", ["random", "empty", "one voxel"])
@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_written_masks_conform_to_the_standard(tmp_path, write, kind):
    lossy = {
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": 8,
        "LossyImageCompressionMethod": "ISO_10918_1",
    }
    (source,) = open_images(save_all(slices(noise(SHAPE), BodyPartExamined="LIVER", **lossy), tmp_path / "ct"))
    write(Mask(MASKS[kind], source.grid), source, tmp_path / "out.dcm")
    said = subprocess.run(["dciodvfy", tmp_path / "out.dcm"], capture_output=True, text=True).stderr
    assert re.search("Segmentation|RTStructureSet", said) and not re.search("Error|not present in standard", said), said
