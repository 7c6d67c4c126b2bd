"""Writing a DICOM Segmentation (PS3.3, A.51)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict

from nnseg.imaging.dicom.authoring import Subject, colour, decimals, item, references, save
from nnseg.imaging.dicom.dictionary import EXPLICIT, LABEL_MAP_STORAGE, SEG_STORAGE
from nnseg.imaging.dicom.planes import Plane
from nnseg.imaging.image import Mask, count_labels
from nnseg.imaging.sources import ImageSource
from nnseg.runtime.errors import NnsegError

_HIGHEST_SEGMENT: Final = 2**16 - 1
_INHERITED: Final = ("BodyPartExamined", "Laterality", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
_TISSUE: Final = ("85756007", "SCT", "Tissue")
_BACKGROUND: Final = ("125040", "DCM", "Background")
_SPATIAL_CONCEPT: Final = ("309825002", "SCT", "Spatial and Relational Concept")
_SEGMENTATION: Final = ("113076", "DCM", "Segmentation")
_SOURCE_IMAGE: Final = ("121322", "DCM", "Source image for image processing operation")


def write_seg(mask: Mask, source: ImageSource, path: Path) -> None:
    """Write a binary SEG, which every viewer opens, or a label map if the labels are not 1, 2, ... without gaps."""
    subject = Subject.of(mask, source)
    if max(subject.names) > _HIGHEST_SEGMENT:
        raise NnsegError(f"{path}: a SEG holds labels up to {_HIGHEST_SEGMENT:,}. Write NIfTI, or renumber the labels.")
    is_binary = max(subject.names) == len(subject.names)
    dataset = subject.new_dataset(SEG_STORAGE if is_binary else LABEL_MAP_STORAGE, "SEG", inheriting=_INHERITED)
    # (segment, plane) of each frame. A label map's frames belong to no one segment, and a SEG needs one frame.
    present = [count_labels(plane[None]) for plane in subject.planes]
    frames = sorted({(number if is_binary else 0, index) for index, found in enumerate(present) for number in found})
    frames = frames or [(int(is_binary), 0)]
    instances = subject.file_references()
    dataset.update(_pixels(subject, frames, is_binary=is_binary))
    dataset.update(_geometry(subject, frames, is_binary=is_binary))
    dataset.update(
        item(
            ImageType=["DERIVED", "PRIMARY"],
            ContentDate=dataset.InstanceCreationDate,
            ContentTime=dataset.InstanceCreationTime,
            ContentLabel="NNSEG",
            ContentDescription="",
            ContentCreatorName="",
            SegmentationType="BINARY" if is_binary else "LABELMAP",
            SegmentsOverlap="NO",
            SegmentSequence=list(_segments(subject.names if is_binary else {0: "Background", **subject.names})),
            ReferencedSeriesSequence=[item(SeriesInstanceUID=subject.series.uid, ReferencedInstanceSequence=instances)]
            if instances
            else None,
        )
    )
    save(dataset, EXPLICIT, path)


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _segments(names: dict[int, str]) -> Iterator[Dataset]:
    from skimage.color import rgb2lab

    for number, name in names.items():
        lab = np.add(rgb2lab(np.array(colour(number))), [0, 128, 128]) / [100, 255, 255]  # PS3.3, C.10.7.1.1.
        yield item(
            SegmentNumber=number,
            SegmentLabel=name,
            SegmentAlgorithmType="AUTOMATIC",
            SegmentAlgorithmName="nnseg",
            SegmentedPropertyCategoryCodeSequence=_code(*(_TISSUE if number else _SPATIAL_CONCEPT)),
            SegmentedPropertyTypeCodeSequence=_code(*(_TISSUE if number else _BACKGROUND)),
            RecommendedDisplayCIELabValue=np.rint(lab * 0xFFFF).astype(int).tolist() if number else None,
        )


def _pixels(subject: Subject, frames: list[tuple[int, int]], *, is_binary: bool) -> Dataset:
    dtype = np.min_scalar_type(max(subject.names)).newbyteorder("<")
    if is_binary:
        data = b"".join(_packed(subject.planes[index] == number for number, index in frames))
    else:
        data = b"".join(subject.planes[index].astype(dtype).tobytes() for _, index in frames)
    bits = 1 if is_binary else 8 * dtype.itemsize
    is_lossy = subject.series.tags.text("LossyImageCompression") == "01"
    dataset = item(
        NumberOfFrames=len(frames),
        Rows=subject.planes[0].shape[0],
        Columns=subject.planes[0].shape[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        LossyImageCompression="01" if is_lossy else "00",
        PixelPaddingValue=None if is_binary else 0,
    )
    dataset.add_new("PixelData", "OW" if bits > 8 else "OB", data + b"\0" * (len(data) % 2))
    return dataset


def _packed(frames: Iterator[NDArray]) -> Iterator[bytes]:
    """A frame starts at the bit after the last one's end, not at the next byte (PS3.5, 8.1.1)."""
    rest = np.zeros(0, bool)
    for frame in frames:
        bits = np.concatenate([rest, frame.ravel()])
        whole, rest = np.split(bits, [len(bits) // 8 * 8])
        yield np.packbits(whole, bitorder="little").tobytes()
    yield np.packbits(rest, bitorder="little").tobytes()


def _geometry(subject: Subject, frames: list[tuple[int, int]], *, is_binary: bool) -> Dataset:
    planes, stack = subject.series.planes, subject.series.stack
    organization: dict[str, Any] = {"DimensionOrganizationUID": uid.generate_uid(None)}
    dimensions = [("ReferencedSegmentNumber", "SegmentIdentificationSequence")] if is_binary else []
    dimensions.append(("ImagePositionPatient", "PlanePositionSequence"))
    gap = decimals([stack.gap_mm])
    is_even = len(planes) == stack.grid.shape[0]
    measures = item(
        PixelSpacing=decimals(planes[0].spacing_mm), SliceThickness=gap, SpacingBetweenSlices=gap if is_even else None
    )
    orientation = item(ImageOrientationPatient=decimals(planes[0].orientation))
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in frames}), start=1)}
    places = {index: _place(planes[index]) for index in ranks}
    return item(
        DimensionOrganizationSequence=[item(**organization)],
        DimensionIndexSequence=[
            item(DimensionIndexPointer=keyword_dict[index], FunctionalGroupPointer=keyword_dict[group], **organization)
            for index, group in dimensions
        ],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])],
        PerFrameFunctionalGroupsSequence=[
            item(
                FrameContentSequence=[item(DimensionIndexValues=[number, ranks[index]] if is_binary else ranks[index])],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)] if is_binary else None,
                **places[index],
            )
            for number, index in frames
        ],
    )


def _place(plane: Plane) -> dict[str, Any]:
    sources = references(plane, PurposeOfReferenceCodeSequence=_code(*_SOURCE_IMAGE), SpatialLocationsPreserved="YES")
    derivation = item(DerivationCodeSequence=_code(*_SEGMENTATION), SourceImageSequence=sources)
    return {
        "PlanePositionSequence": [item(ImagePositionPatient=decimals(plane.position))],
        "DerivationImageSequence": [derivation] if sources else [],
    }
