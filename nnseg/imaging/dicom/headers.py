"""What one DICOM file is, from its header alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

from pydicom import uid
from pydicom.datadict import keyword_dict

from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.planes import CLOCKS, TRAITS, Plane, planes_of
from nnseg.imaging.dicom.tags import FIRST_PIXEL_TAG, Body, NotDicomError, Tags, open_body
from nnseg.runtime.errors import NnsegError

LABEL_MAP_STORAGE: Final = "1.2.840.10008.5.1.4.1.1.66.7"

_WANTED: Final = frozenset(
    keyword_dict[keyword]
    for keyword in (
        *(
            "SpecificCharacterSet",
            "SOPClassUID",
            "SOPInstanceUID",
            "Modality",
            "PatientID",
            "PatientName",
            "StudyInstanceUID",
        ),
        *(
            "SeriesInstanceUID",
            "SeriesNumber",
            "FrameOfReferenceUID",
            "ImagePositionPatient",
            "ImageOrientationPatient",
        ),
        *("PixelSpacing", "SliceThickness", "SpacingBetweenSlices", "SamplesPerPixel", "PhotometricInterpretation"),
        *("NumberOfFrames", "Rows", "Columns", "BitsAllocated", "BitsStored", "PixelRepresentation", "Units"),
        *(
            "InstanceNumber",
            "SeriesTime",
            "LossyImageCompression",
            "RescaleSlope",
            "RescaleIntercept",
            "ModalityLUTSequence",
        ),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", *TRAITS, *CLOCKS),
    )
)
_MASK_CLASSES: Final = (uid.SegmentationStorage, LABEL_MAP_STORAGE, uid.RTStructureSetStorage)
_SCAN_MODALITIES: Final = ("CT", "MR", "PT")
_FIRST_CONTOUR_TAG: Final = 0x30060000


@dataclass(frozen=True, slots=True)
class Header:
    """A file that has `planes`, or is a mask, or is left out `as_what`, or has a `problem`. A DICOMDIR has none."""

    path: Path
    tags: Tags
    planes: tuple[Plane, ...] = ()
    is_mask: bool = False
    as_what: str = ""
    problem: str = ""


def read_header(path: Path) -> Header | None:
    """Return None for a file of another format."""
    tags = Tags({})
    try:
        with open_body(path) as body:
            tags = body.tags
            return _classify(body, path)
    except NotDicomError:
        return None
    except NnsegError as error:
        return Header(path, tags, problem=str(error))
    except OSError as error:
        return Header(path, tags, problem=f"{path}: {error.strerror}. Check the file and its permissions.")


def _classify(body: Body, path: Path) -> Header | None:
    # A mask's long sequences come later, and a scan of the tree has no need of them. Nor has it of a DICOMDIR's.
    tags = body.tags
    if tags.text("MediaStorageSOPClassUID") != uid.MediaStorageDirectoryStorage:
        body.read_until(_FIRST_CONTOUR_TAG, _WANTED)
    storage = tags.text("SOPClassUID") or tags.text("MediaStorageSOPClassUID")
    if storage == uid.MediaStorageDirectoryStorage:
        return Header(path, tags)
    if not (tags.elements or body.has_preamble):
        return None
    if storage in _MASK_CLASSES or tags.text("Modality") in ("SEG", "RTSTRUCT"):
        return Header(path, tags, is_mask=True)
    kind = uid.UID_dictionary.get(storage, ("Image",))[0]
    if "Image" not in kind or kind == "RT Image Storage":
        return Header(path, tags, as_what=f"not a scan ({kind.removesuffix(' Storage')})")
    if kind == "Image" and storage and not tags.number("Rows") and tags.text("SeriesInstanceUID"):
        return Header(path, tags, as_what="not a scan (a vendor's own data)")
    pixels = Pixels.at(body, body.read_until(FIRST_PIXEL_TAG, _WANTED), path)
    return _classify_image(planes_of(pixels, tags), tags, path, is_capture="Capture" in kind)


def _classify_image(planes: tuple[Plane, ...], tags: Tags, path: Path, *, is_capture: bool) -> Header:
    image_type = tags.text("ImageType")
    if "LOCALIZER" in image_type:
        return Header(path, tags, as_what="a localizer")
    if tags.number("SamplesPerPixel") > 1 or tags.text("PhotometricInterpretation") == "PALETTE COLOR":
        return Header(path, tags, as_what="a colour picture")
    if not all(plane.is_placed for plane in planes):
        if is_capture or "SCREEN SAVE" in image_type or tags.text("Modality") not in _SCAN_MODALITIES:
            return Header(path, tags, as_what="a picture with no place in the patient, such as a dose report")
        raise NnsegError(
            f"{path}: its position, orientation or pixel spacing is absent or not valid. "
            "Export the series again, keeping those tags when it is anonymised."
        )
    if "MOSAIC" in image_type or tags.items("ModalityLUTSequence"):
        what = "a mosaic of slices" if "MOSAIC" in image_type else "scaled by a modality look-up table"
        raise NnsegError(f"{path}: it is {what}, which nnseg does not read. Convert it to NIfTI with another tool.")
    return Header(path, tags, planes)
