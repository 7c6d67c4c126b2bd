"""One volume of a DICOM series, as a source of an image."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.imaging.dicom.planes import Plane, read_stored
from nnseg.imaging.dicom.stack import Stack
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.limits import require_memory, require_voxels_within_limit

_PLAIN_CT_UNITS: Final = ("HU", "US", "", "HOUNSFIELD UNIT")  # Converters often write US, for "unspecified".
# What anonymisers write for everybody. It would make one patient of a whole cohort.
_NOBODY: Final = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|removed|patient|name|id|x+|0+|\W|_)*", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class DicomSeries:
    files: tuple[Path, ...]
    words: tuple[str, ...] = ()  # Such as "echo2", where its series holds several volumes.
    options: ReadOptions = DEFAULT_READING
    problem: str = ""  # Why it cannot be read.
    notes: tuple[str, ...] = ()
    planes: tuple[Plane, ...] = field(default=(), compare=False, repr=False)
    tags: Tags = field(compare=False, repr=False)

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.commonpath(list({os.path.dirname(path) for path in self.files})))  # noqa: PTH120

    @property
    def path(self) -> Path:
        return self.files[0] if len(self.files) == 1 else self.folder

    @property
    def uid(self) -> str:
        return self.tags.text("SeriesInstanceUID")

    @cached_property
    def instance_uids(self) -> set[str]:
        return {plane.tags.text("SOPInstanceUID") for plane in self.planes}

    @property
    def number(self) -> int | None:
        digits = self.tags.text("SeriesNumber")
        return int(digits) if re.fullmatch(r"[0-9]{1,12}", digits) else None

    @property
    def modality(self) -> str | None:
        code = self.tags.text("Modality")
        return code if code.isalpha() else None

    @property
    def patient_key(self) -> str | None:
        known = (self.tags.text(keyword) for keyword in ("PatientID", "PatientName", "StudyInstanceUID"))
        return next((hash_text(text) for text in known if not _NOBODY.fullmatch(text)), None)

    @cached_property
    def stack(self) -> Stack:
        if self.problem:
            raise NnsegError(self.problem)
        first = self.planes[0]
        origins = np.array([plane.position for plane in self.planes])
        stack = Stack(origins, first.steps, first.pixels.shape, first.stated_gap_mm or 1.0)
        require_voxels_within_limit(math.prod(stack.grid.shape), self.path)
        return stack

    @property
    def grid(self) -> Grid:
        return replace(self.stack.grid, series=self)

    def is_chosen(self) -> bool:
        if not self.options.series:
            return True
        description = self.tags.name("SeriesDescription", character_set=self.tags.text("SpecificCharacterSet"))
        exact = {str(self.number), self.uid, (self.modality or "").casefold(), *self.words}

        def matches(term: str) -> bool:
            is_code = re.fullmatch(r"[\d.]+|ct|mr|pt", term)
            return term in exact or (not is_code and term in description.casefold())

        choices = [choice.casefold().split("+") for choice in self.options.series]
        return any(all(matches(term.strip()) for term in terms) for terms in choices)

    def read_image(self) -> Image:
        grid = self.grid
        voxels = None
        for index, (plane, stored) in enumerate(zip(self.planes, read_stored(self.planes), strict=True)):
            values = plane.rescale(stored)
            if voxels is None:
                require_memory(math.prod(grid.shape) * values.itemsize, self.path)
                voxels = np.empty(self.stack.shape, values.dtype)
            elif not np.can_cast(values.dtype, voxels.dtype):
                voxels = voxels.astype(np.result_type(voxels, values, np.float32))
            voxels[index] = values
        assert voxels is not None
        return Image(self.stack.image_on_grid(voxels)[None], grid, (*self.notes, *self._reading_notes()))

    def _reading_notes(self) -> Iterator[str]:
        stack = self.stack
        if stack.tilt_degrees:
            yield f"The slices are tilted by {stack.tilt_degrees:.1f} degrees; each was shifted onto a square grid."
        if stack.grid.shape[0] != len(self.planes):
            gaps = np.diff(stack.places[:, 0])
            yield (
                f"The slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
                f"slices were interpolated between them to give an even {stack.gap_mm:.3g} mm."
            )
        if len(self.planes) == 1 and not self.planes[0].stated_gap_mm:
            yield "Its one slice states no thickness, so volumes are given for a thickness of 1 mm."
        if self.modality == "PT" and self.tags.text("Units") != "GML":
            yield f"PET values are as stored ({self.tags.text('Units') or 'no unit is stated'}), not SUV."
        if self.modality == "CT" and (unit := self.tags.text("RescaleType")).upper() not in _PLAIN_CT_UNITS:
            yield f"Its values are in {unit}, which may not be Hounsfield units."

    def __str__(self) -> str:
        """Its description is free text, which may name the patient, so it is left out."""
        details = filter(None, (self.modality, *self.words, f"{len(self.planes)} slices"))
        return f"series {'with no number' if self.number is None else self.number} ({', '.join(details)})"
