"""What one DICOM file is, from its header alone."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Final

from nnseg.imaging.dicom import dictionary
from nnseg.imaging.dicom.files import FIRST_PIXEL_TAG, Body, NotDicomError, open_body
from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.planes import CLOCKS, PRIVATE_TRAITS, TRAITS, Plane, planes_of
from nnseg.imaging.dicom.tags import Tags
from nnseg.runtime.errors import NnsegError

_WANTED: Final = (
    *("SpecificCharacterSet", "SOPClassUID", "SOPInstanceUID", "Modality", "PatientID", "PatientName"),
    *("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "FrameOfReferenceUID"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    *("SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames", "Rows", "Columns", "BitsAllocated"),
    *("BitsStored", "HighBit", "PixelRepresentation", "PixelPaddingValue", "PixelPaddingRangeLimit"),
    *("RescaleSlope", "RescaleIntercept", "RescaleType", "ModalityLUTSequence", "Units", "LossyImageCompression"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", *TRAITS, *CLOCKS, *PRIVATE_TRAITS),
)
_MASK_CLASSES: Final = (dictionary.SEG_STORAGE, dictionary.LABEL_MAP_STORAGE, dictionary.RTSTRUCT_STORAGE)
_SCAN_MODALITIES: Final = ("CT", "MR", "PT")
_MOSAICS: Final = ("MOSAIC", "VFRAME")  # Siemens' and United Imaging's image types.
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
    tags, has_preamble = Tags({}), True
    try:
        with open_body(path) as body:
            tags, has_preamble = body.tags, body.has_preamble
            return _classify(body, path)
    except NotDicomError:
        return None
    except NnsegError as error:
        # Raw voxels may begin as a file without a preamble does.
        return Header(path, tags, problem=str(error)) if has_preamble or tags.elements else None
    except OSError as error:
        return Header(path, tags, problem=f"{path}: {error.strerror}. Check the file and its permissions.")


@cache
def _wanted_tags() -> frozenset[int]:
    return frozenset(map(dictionary.tag_of, _WANTED))


def _classify(body: Body, path: Path) -> Header | None:
    # A mask's long sequences come later, and a scan of the tree has no need of them. Nor has it of a DICOMDIR's.
    tags = body.tags
    if tags.text("MediaStorageSOPClassUID") != dictionary.DIRECTORY_STORAGE:
        body.read_until(_FIRST_CONTOUR_TAG, _wanted_tags())
    storage = tags.text("SOPClassUID") or tags.text("MediaStorageSOPClassUID")
    if storage == dictionary.DIRECTORY_STORAGE:
        return Header(path, tags)
    if not (tags.elements or body.has_preamble):
        return None
    if storage in _MASK_CLASSES or tags.text("Modality") in ("SEG", "RTSTRUCT"):
        return Header(path, tags, is_mask=True)
    kind = dictionary.name_of(storage) or "Image"
    if "Image" not in kind or kind == "RT Image Storage":
        return Header(path, tags, as_what=f"not a scan ({kind.removesuffix(' Storage')})")
    if kind == "Image" and storage and not tags.number("Rows") and tags.text("SeriesInstanceUID"):
        return Header(path, tags, as_what="not a scan (a vendor's own data)")
    pixels = Pixels.at(body, body.read_until(FIRST_PIXEL_TAG, _wanted_tags()), path)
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
    is_mosaic = any(word in image_type for word in _MOSAICS)
    if is_mosaic or tags.items("ModalityLUTSequence"):
        what = "a mosaic of slices" if is_mosaic else "scaled by a modality look-up table"
        tool = "dcm2niix" if is_mosaic else "another tool"
        raise NnsegError(f"{path}: it is {what}, which nnseg does not read. Convert it to NIfTI with {tool}.")
    return Header(path, tags, planes)
