"""Reading a DICOM RT Structure Set."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.contours import fill
from nnseg.imaging.dicom.placing import Canvas
from nnseg.imaging.dicom.splitting import grouped
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import Grid
from nnseg.imaging.structures import Patch, Structure
from nnseg.runtime.errors import NnsegError, list_some

_SERIES: Final = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")
_FURTHEST_PIXEL: Final = 1e5


@dataclass(frozen=True)
class StructureSet:
    path: Path
    tags: Tags

    @cached_property
    def structures(self) -> tuple[Structure, ...]:
        return tuple(each for each in self._regions if self._is_volume(each))

    @property
    def notes(self) -> tuple[str, ...]:
        skipped = [each.name for each in self._regions if not self._is_volume(each)]
        return (f"Left out as points or lines, which have no volume: {list_some(skipped, 20)}.",) if skipped else ()

    @cached_property
    def series_uids(self) -> set[str]:
        return {item.text("SeriesInstanceUID") for item in self.tags.items(*_SERIES)} - {""}

    @cached_property
    def instance_uids(self) -> set[str]:
        return {item.text("ReferencedSOPInstanceUID") for item in self.tags.items(*_SERIES, "ContourImageSequence")} - {
            ""
        }

    @cached_property
    def frame_uids(self) -> set[str]:
        return {item.text("ReferencedFrameOfReferenceUID") for item in self.tags.items("StructureSetROISequence")} - {
            ""
        }

    @property
    def normal(self) -> NDArray | None:
        """That of the longest contour, or None if it encloses nothing."""
        contours = [contour for each in self.structures for contour in self._contours.get(each.number, [])]
        if not contours:
            return None
        points = self._points(max(contours, key=lambda contour: contour.number("NumberOfContourPoints")))
        area = np.cross(points - points[0], np.roll(points, -1, axis=0) - points[0]).sum(axis=0)
        return area if np.linalg.norm(area) > 1e-3 else None

    def own_grid(self) -> Grid:
        raise NnsegError(
            f"{self.path}: an RTSTRUCT has no grid of its own. Give the DICOM series that it was drawn on."
        )

    def patches(self, structure: Structure, canvas: Canvas) -> Iterator[Patch]:
        contours = [self._points(each) for each in self._contours.get(structure.number, []) if not _is_curve(each)]
        planes = grouped(map(canvas.locate, contours), lambda located: located[0])
        canvas.require_no_skipped_slices(list(planes))
        is_empty = bool(planes)
        for index, located in planes.items():
            polygons = [polygon for _, polygon in located]
            if max(np.abs(polygon).max() for polygon in polygons) > _FURTHEST_PIXEL:
                raise canvas.mismatch(f"'{structure.name}' lies far outside the image")
            is_empty &= not any(_touches(polygon, canvas.stack.plane_shape) for polygon in polygons)
            if patch := fill(polygons, index, canvas.stack.plane_shape):
                yield patch
        if is_empty:
            raise canvas.mismatch(f"'{structure.name}' lies outside the image")

    @cached_property
    def _regions(self) -> list[Structure]:
        character_set = self.tags.text("SpecificCharacterSet")
        items = {int(item.number("ROINumber")): item for item in self.tags.items("StructureSetROISequence")}
        if not self._contours.keys() <= items.keys():
            raise ValueError("It has contours of no structure.")
        return [
            Structure(number, item.name("ROIName", character_set=character_set) or f"structure {number}")
            for number, item in items.items()
        ]

    @cached_property
    def _contours(self) -> dict[int, list[Tags]]:
        # A file that is cut between two elements parses cleanly, and would pass for one with nothing drawn in it.
        if not self.tags.has("ROIContourSequence"):
            raise EOFError("It ends before its contours.")
        regions = grouped(self.tags.items("ROIContourSequence"), lambda item: int(item.number("ReferencedROINumber")))
        return {
            number: [each for item in same for each in item.items("ContourSequence") if each.text("ContourData")]
            for number, same in regions.items()
        }

    def _is_volume(self, structure: Structure) -> bool:
        contours = self._contours.get(structure.number, [])
        return not contours or any(each.text("ContourGeometricType").startswith("CLOSED") for each in contours)

    def _points(self, contour: Tags) -> NDArray[np.float64]:
        return np.reshape(contour.numbers("ContourData"), (-1, 3))


def _is_curve(contour: Tags) -> bool:
    return contour.text("ContourGeometricType").startswith("OPEN") and len(contour.numbers("ContourData")) > 6


def _touches(polygon: NDArray, shape: tuple[int, ...]) -> bool:
    return bool((polygon.max(axis=0) > -1).all() and (polygon.min(axis=0) < shape).all())
