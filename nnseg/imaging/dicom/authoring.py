"""What a written SEG and a written RTSTRUCT share: their patient, study, references and labels."""

import colorsys
import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final, Self

from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, config, uid
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement

from nnseg.imaging.alignment import align_mask
from nnseg.imaging.dicom.files import FIRST_PIXEL_TAG, open_body
from nnseg.imaging.dicom.planes import Plane
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.image import Mask, count_labels
from nnseg.imaging.sources import ImageSource
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path

# An archive files the object under its scan by these. Each must be present, if only empty.
_INHERITED: Final = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("ReferringPhysicianName", "AccessionNumber", "PositionReferenceIndicator"),
)
_INHERITED_IF_PRESENT: Final = ("IssuerOfPatientID", "StudyDescription")
_LONGEST_NAME_BYTES: Final = 64


@dataclass(frozen=True, slots=True)
class Subject:
    """A mask on the acquired planes of its series."""

    series: DicomSeries
    planes: list[NDArray]
    names: dict[int, str]  # Of every label that is named or present: at least one.

    @classmethod
    def of(cls, mask: Mask, source: ImageSource) -> Self:
        if not isinstance(source, DicomSeries):
            raise NnsegError(
                f"{source.path}: a SEG or RTSTRUCT refers to a DICOM series, and this is none. "
                "Give the series, or write NIfTI."
            )
        labels = align_mask(mask, source.grid, source.path).labels
        numbers = sorted({*mask.names, *count_labels(labels)} - {0}) or [1]
        names = {number: _fit(mask.names.get(number, "")) or f"label {number}" for number in numbers}
        return cls(source, source.stack.planes_from_grid(labels), names)

    def new_dataset(self, storage: str, modality: str, *, inheriting: Iterable[str] = ()) -> Dataset:
        """`inheriting` names more of the scan's tags to copy, where it has them."""
        with open_body(self.series.files[0]) as body:
            body.read_until(FIRST_PIXEL_TAG)
        tags = body.tags
        character_set = tags.text("SpecificCharacterSet")
        inherited = (*_INHERITED, *filter(tags.text, (*_INHERITED_IF_PRESENT, *inheriting)))
        now = datetime.datetime.now()
        return item(
            **{keyword: tags.name(keyword, character_set=character_set) for keyword in inherited},
            SpecificCharacterSet="ISO_IR 192",
            StudyInstanceUID=tags.text("StudyInstanceUID") or uid.generate_uid(None),
            FrameOfReferenceUID=tags.text("FrameOfReferenceUID") or uid.generate_uid(None),
            SOPClassUID=storage,
            SOPInstanceUID=uid.generate_uid(None),
            SeriesInstanceUID=uid.generate_uid(None),
            Modality=modality,
            SeriesNumber=1000 + (self.series.number or 0) % 1_000_000,
            SeriesDescription="nnseg, for research only",
            InstanceNumber=1,
            InstanceCreationDate=f"{now:%Y%m%d}",
            InstanceCreationTime=f"{now:%H%M%S}",
            Manufacturer="nnseg",
            ManufacturerModelName="nnseg",
            DeviceSerialNumber="1",
            SoftwareVersions=version("nnseg"),
        )

    def file_references(self) -> list[Dataset]:
        """Return none where an anonymiser has removed the UIDs."""
        firsts = {plane.pixels.path: plane for plane in self.series.planes}.values()
        return [each for plane in firsts for each in references(plane, to_frame=False)] if self.series.uid else []


def item(**values: Any) -> Dataset:
    """Return a data set of `values`, less those that are None. They are not validated, since some are a scanner's."""
    elements = (
        DataElement(keyword_dict[keyword], dictionary_VR(keyword)[:2], value, validation_mode=config.IGNORE)
        for keyword, value in values.items()
        if value is not None
    )
    return Dataset({element.tag: element for element in elements})


def references(plane: Plane, *, to_frame: bool = True, **values: Any) -> list[Dataset]:
    storage, instance = plane.tags.text("SOPClassUID"), plane.tags.text("SOPInstanceUID")
    frame = plane.frame + 1 if to_frame and plane.pixels.frame_count > 1 else None
    reference = item(
        ReferencedSOPClassUID=storage, ReferencedSOPInstanceUID=instance, ReferencedFrameNumber=frame, **values
    )
    return [reference] if storage and instance else []


def decimals(numbers: Iterable[float]) -> list[str]:
    """A decimal string holds 16 characters at most."""
    return [f"{number:.9g}" for number in numbers]


def colour(number: int) -> tuple[float, float, float]:
    """Return an RGB colour that is far from those of the neighbouring numbers."""
    return colorsys.hsv_to_rgb((number - 1) * 0.381966 % 1, 0.75, 0.95)


def save(dataset: Dataset, syntax: str, path: Path) -> None:
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    with atomic_path(path) as partial:
        dataset.save_as(partial, enforce_file_format=True)


def _fit(name: str) -> str:
    text = " ".join("".join(char if char.isprintable() else " " for char in name).replace("\\", "/").split())
    return text.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
