"""Synthetic DICOM files, written by pydicom and highdicom and so independently of nnseg."""

import copy
from pathlib import Path

import highdicom as hd
import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.sr.coding import Code

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
PATIENT_NAME, PATIENT_ID = "Secret^Sam", "MRN90210"
AXIAL = (1, 0, 0, 0, 1, 0)
ORIGIN, SPACING = np.array([-10.0, -20.0, 30.0]), (0.8, 0.5)


def dataset(**values):
    made = Dataset()
    for keyword, value in values.items():
        if value is not None:
            setattr(made, keyword, value)
    return made


def noise(shape=(6, 12, 10), seed=0):
    return np.random.default_rng(seed).integers(-1000, 2000, shape).astype(np.int16)


def slices(voxels=None, *, depths=None, orientation=AXIAL, **tags):
    """Return a CT series whose table moves along z, 2 mm a slice unless `depths` are given."""
    voxels = noise() if voxels is None else voxels
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), ""),
        **{keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")},
        "SeriesNumber": 2,
        "ImageOrientationPatient": [round(float(cosine), 7) for cosine in orientation],
        "PixelSpacing": list(SPACING),
        "SliceThickness": 2,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": voxels.shape[1],
        "Columns": voxels.shape[2],
        "BitsAllocated": 8 * voxels.itemsize,
        "BitsStored": 8 * voxels.itemsize,
        "HighBit": 8 * voxels.itemsize - 1,
        "PixelRepresentation": int(voxels.dtype.kind == "i"),
    }
    made = []
    for index, depth in enumerate(2.0 * np.arange(len(voxels)) if depths is None else depths):
        own = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": index + 1,
            "ImagePositionPatient": np.round(np.add(ORIGIN, (0, 0, depth)), 6).tolist(),
            "PixelData": voxels[index].tobytes(),
        }
        made.append(with_meta(dataset(**(shared | own | tags))))
    return made


def sibling(series, voxels, *, same_series=True, **tags):
    """Return more slices of the same study."""
    kept = ["StudyInstanceUID", "FrameOfReferenceUID", *(["SeriesInstanceUID"] if same_series else [])]
    return slices(voxels, **{keyword: series[0].get(keyword) for keyword in kept} | tags)


def with_meta(made, syntax=uid.ExplicitVRLittleEndian):
    made.file_meta = FileMetaDataset(dataset(TransferSyntaxUID=syntax))
    return made


def save(made, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(path, enforce_file_format=True)
    return path


def save_all(series, folder, name="{:03}.dcm"):
    for index, each in enumerate(series):
        save(each, folder / name.format(index))
    return folder


ENCODERS = {
    uid.JPEGLosslessSV1: lambda plane: imagecodecs.ljpeg_encode(plane.view(np.uint16), bitspersample=16),
    uid.JPEGLSLossless: lambda plane: imagecodecs.jpegls_encode(plane.view(np.uint16)),
    uid.JPEG2000Lossless: lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k", reversible=True),
}


def compressed(series, syntax):
    for each in series:
        plane = each.pixel_array
        if syntax == uid.RLELossless:
            each.compress(syntax, generate_instance_uid=False)
        elif syntax in ENCODERS:
            each.PixelData = encapsulate([bytes(ENCODERS[syntax](plane))], fragments_per_frame=2)
        elif syntax == uid.ExplicitVRBigEndian:
            each.PixelData = plane.byteswap().tobytes()
        with_meta(each, syntax)
    return series


def enhanced(series, order):
    """Return `series` as one multi-frame file, with its frames in `order`."""
    made = copy.deepcopy(series[0])
    made.SOPClassUID, made.NumberOfFrames = uid.EnhancedCTImageStorage, len(order)
    made.SharedFunctionalGroupsSequence = [
        dataset(
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=made.ImageOrientationPatient)],
            PixelMeasuresSequence=[dataset(PixelSpacing=made.PixelSpacing, SliceThickness=2)],
        )
    ]
    made.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=each.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                dataset(RescaleSlope=1, RescaleIntercept=each.get("RescaleIntercept", 0))
            ],
            MREchoSequence=[dataset(EffectiveEchoTime=float(each.get("EchoTime", 0)))],
        )
        for each in (series[index] for index in order)
    ]
    made.PixelData = b"".join(series[index].PixelData for index in order)
    del made.ImagePositionPatient, made.ImageOrientationPatient, made.PixelSpacing
    return made


def segmentation(series, pixels, names, kind="BINARY", **options):
    """`pixels` is a label map, or (slice, row, column, segment). `names` are by segment number."""
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [hd.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL") for number, name in names.items()]
    return hd.seg.Segmentation(series, pixels, kind, segments, hd.UID(), 9, hd.UID(), 1, "a", "b", "1", "1", **options)


def structure_set(series, structures):
    """`structures` maps (number, name) to contours, each (slice, [(row, column), ...]) or with its type added."""

    def contour(index, points, kind="CLOSED_PLANAR"):
        along, down = np.reshape(series[index].ImageOrientationPatient, (2, 3))
        steps = np.array([down * SPACING[0], along * SPACING[1]])
        data = np.array(series[index].ImagePositionPatient) + np.array(points) @ steps
        return dataset(
            ContourGeometricType=kind, NumberOfContourPoints=len(data), ContourData=data.round(5).ravel().tolist()
        )

    frame = series[0].FrameOfReferenceUID
    study = dataset(RTReferencedSeriesSequence=[dataset(SeriesInstanceUID=series[0].SeriesInstanceUID)])
    made = dataset(
        SpecificCharacterSet="ISO_IR 100",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        PatientName=PATIENT_NAME,
        ReferencedFrameOfReferenceSequence=[dataset(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame) for number, name in structures
        ],
        ROIContourSequence=[
            dataset(ReferencedROINumber=number, ContourSequence=[contour(*each) for each in contours])
            for (number, _), contours in structures.items()
        ],
    )
    return with_meta(made, uid.ImplicitVRLittleEndian)


def square(first, last):
    """Return the outline around the pixels from (first, first) to (last, last)."""
    low, high = first - 0.5, last + 0.5
    return [(low, low), (low, high), (high, high), (high, low)]


def tilted(degrees):
    return (1, 0, 0, 0, np.cos(np.radians(degrees)), -np.sin(np.radians(degrees)))


def ras_position(each, row, column):
    along, down = np.reshape(each.ImageOrientationPatient, (2, 3))
    return (np.array(each.ImagePositionPatient) + row * SPACING[0] * down + column * SPACING[1] * along) * (-1, -1, 1)
