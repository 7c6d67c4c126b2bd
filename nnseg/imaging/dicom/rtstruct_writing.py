"""Writing a DICOM RT Structure Set (PS3.3, A.19)."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from nnseg.imaging.dicom.authoring import Subject, colour, item, references, save
from nnseg.imaging.dicom.contours import trace
from nnseg.imaging.dicom.dictionary import IMPLICIT, RTSTRUCT_STORAGE
from nnseg.imaging.dicom.planes import Plane
from nnseg.imaging.image import Mask, count_labels
from nnseg.imaging.sources import ImageSource
from nnseg.imaging.structures import Patch

_STUDY_CLASS: Final = "1.2.840.10008.3.1.2.3.1"  # Retired, yet what planning systems expect here.


def write_rtstruct(mask: Mask, source: ImageSource, path: Path) -> None:
    """Write one structure for each label, numbered as the label is."""
    subject = Subject.of(mask, source)
    dataset = subject.new_dataset(RTSTRUCT_STORAGE, "RTSTRUCT")
    contours: dict[int, list[Dataset]] = defaultdict(list)
    for index, (labels, plane) in enumerate(zip(subject.planes, subject.series.planes, strict=True)):
        for number in count_labels(labels[None]):
            if patch := Patch(index, 0, 0, labels == number).cropped():
                contours[number] += _contours(patch, plane, subject.series.stack.steps)
    regions = subject.names.items()
    frame: dict[str, str] = {"ReferencedFrameOfReferenceUID": dataset.FrameOfReferenceUID}
    dataset.update(
        item(
            OperatorsName="",
            StructureSetLabel="nnseg",
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(subject, dataset)],
            StructureSetROISequence=[
                item(ROINumber=number, ROIName=name, ROIGenerationAlgorithm="AUTOMATIC", **frame)
                for number, name in regions
            ],
            ROIContourSequence=[
                item(
                    ReferencedROINumber=number,
                    ROIDisplayColor=[round(255 * share) for share in colour(number)],
                    ContourSequence=contours.get(number),
                )
                for number, _ in regions
            ],
            RTROIObservationsSequence=[
                item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
                for number, _ in regions
            ],
        )
    )
    # An explicit encoding allows a contour only 64 kB.
    save(dataset, IMPLICIT, path)


def _frame_of_reference(subject: Subject, dataset: Dataset) -> Dataset:
    images = subject.file_references()
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[item(SeriesInstanceUID=subject.series.uid, ContourImageSequence=images)],
    )
    return item(FrameOfReferenceUID=dataset.FrameOfReferenceUID, RTReferencedStudySequence=[study] if images else None)


def _contours(patch: Patch, plane: Plane, steps: NDArray) -> Iterator[Dataset]:
    image = references(plane) or None
    for polygon in trace(patch):
        contour = item(
            ContourImageSequence=image, ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(polygon)
        )
        numbers = (plane.position + polygon @ steps[1:]).ravel().tolist()
        data = (b"%.4f\\" * len(numbers) % tuple(numbers))[:-1]
        data += b" " * (len(data) % 2)
        # As bytes that pydicom takes to be already encoded, or it would make an object of every coordinate.
        contour["ContourData"] = RawDataElement(Tag("ContourData"), "DS", len(data), data, 0, True, True)
        contour.set_original_encoding(True, True, "iso8859")
        yield contour
