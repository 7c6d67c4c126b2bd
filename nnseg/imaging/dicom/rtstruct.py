"""Reading a DICOM RT Structure Set."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.contours import fill
from nnseg.imaging.dicom.placing import Canvas
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import FURTHEST_MM, Grid
from nnseg.imaging.grouping import grouped
from nnseg.imaging.structures import Patch, Structure
from nnseg.runtime.errors import NnsegError, list_some

_SERIES: Final = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")
_IMAGES: Final = ("ContourImageSequence", "ReferencedSOPInstanceUID")
_FURTHEST_PIXEL: Final = 1e5


@dataclass(frozen=True)
class StructureSet:
    path: Path
    tags: Tags

    @cached_property
    def structures(self) -> tuple[Structure, ...]:
        if not self.tags.has("ROIContourSequence"):  # A file that is cut between two elements parses cleanly.
            raise EOFError("It ends before its contours.")
        return tuple(filter(self._is_volume, self._regions))

    @property
    def notes(self) -> tuple[str, ...]:
        skipped = [each.name for each in self._regions if not self._is_volume(each)]
        return (f"Left out as points or lines, which have no volume: {list_some(skipped, 20)}.",) if skipped else ()

    @cached_property
    def series_uids(self) -> set[str]:
        return self.tags.uids(*_SERIES, "SeriesInstanceUID")

    @cached_property
    def instance_uids(self) -> set[str]:
        return self.tags.uids(*_SERIES, *_IMAGES) or self.tags.uids("ROIContourSequence", "ContourSequence", *_IMAGES)

    @cached_property
    def frame_uids(self) -> set[str]:
        return self.tags.uids("StructureSetROISequence", "ReferencedFrameOfReferenceUID")

    @property
    def normal(self) -> NDArray | None:
        """That of the longest contour, or None if it encloses nothing."""
        contours = [contour for each in self.structures for contour in self._contours.get(each.number, [])]
        if not contours:
            return None
        points = self._points(max(contours, key=lambda contour: contour.number("NumberOfContourPoints")))
        area = np.cross(points - points[0], np.roll(points, -1, axis=0) - points[0]).sum(axis=0)
        return area if np.linalg.norm(area) > 1e-3 else None

    def in_other_frames(self, frame_uid: str) -> set[int]:
        """Return the labels that were drawn on another scan, of a file that spans several frames of reference."""
        frames = [item.text("ReferencedFrameOfReferenceUID") for item in self.tags.items("StructureSetROISequence")]
        pairs = zip(self._labels.values(), frames, strict=True)
        return {label for label, frame in pairs if frame not in ("", frame_uid)} if frame_uid in frames else set()

    def own_grid(self) -> Grid:
        raise NnsegError(
            f"{self.path}: an RTSTRUCT has no grid of its own. Give the DICOM series that it was drawn on."
        )

    def patches(self, structure: Structure, canvas: Canvas) -> Iterator[Patch]:
        canvas, shape = replace(canvas, part=f"'{structure.name}'"), canvas.stack.plane_shape
        contours = [self._points(each) for each in self._contours.get(structure.number, []) if not _is_curve(each)]
        planes = grouped(map(canvas.locate, contours), lambda located: located[0])
        canvas.require_no_skipped_slices(list(planes))
        is_outside = bool(planes)
        for index, located in planes.items():
            polygons = [polygon for _, polygon in located]
            if not _is_within_reach(polygons, shape):
                raise canvas.mismatch(f"{canvas.part} runs far outside the image")
            is_outside &= not any(_touches(polygon, shape) for polygon in polygons)
            if patch := fill(polygons, index, shape):
                yield patch
        if is_outside:
            raise canvas.mismatch(f"{canvas.part} lies outside the image")

    @cached_property
    def _labels(self) -> dict[int, int]:
        """The label of each ROI number. Some planning systems count from 0, which is the background."""
        numbers = [int(item.number("ROINumber")) for item in self.tags.items("StructureSetROISequence")]
        if len(set(numbers)) < len(numbers):
            raise ValueError("Two of its structures share a number.")
        spare = itertools.count(max([0, *numbers]) + 1)
        return {number: number if number > 0 else next(spare) for number in numbers}

    @cached_property
    def _regions(self) -> list[Structure]:
        character_set = self.tags.text("SpecificCharacterSet")
        return [
            Structure(label, item.name("ROIName", character_set=character_set) or f"structure {label}")
            for label, item in zip(self._labels.values(), self.tags.items("StructureSetROISequence"), strict=True)
        ]

    @cached_property
    def _contours(self) -> dict[int, list[Tags]]:
        items = self.tags.items("ROIContourSequence")
        regions = grouped(items, lambda item: self._labels[int(item.number("ReferencedROINumber"))])
        return {
            label: [each for item in same for each in item.items("ContourSequence") if each.text("ContourData")]
            for label, same in regions.items()
        }

    def _is_volume(self, structure: Structure) -> bool:
        contours = self._contours.get(structure.number, [])
        return not contours or any(each.text("ContourGeometricType").startswith("CLOSED") for each in contours)

    def _points(self, contour: Tags) -> NDArray[np.float64]:
        points = np.reshape(contour.numbers("ContourData"), (-1, 3))
        if not (np.abs(points) < FURTHEST_MM).all():
            raise ValueError("A point is no number.")
        return points


def _is_curve(contour: Tags) -> bool:
    return contour.text("ContourGeometricType").startswith("OPEN") and len(contour.numbers("ContourData")) > 6


def _is_within_reach(polygons: Sequence[NDArray], shape: tuple[int, ...]) -> bool:
    """Filling takes memory for each pixel of outline. The longest real one goes around every pixel of the slice."""
    length = sum(np.abs(np.diff(polygon, axis=0, append=polygon[:1])).sum() for polygon in polygons)
    furthest = max(np.abs(polygon).max() for polygon in polygons)
    return bool(furthest <= _FURTHEST_PIXEL and length <= 4 * math.prod(shape) + _FURTHEST_PIXEL)


def _touches(polygon: NDArray, shape: tuple[int, ...]) -> bool:
    return bool((polygon.max(axis=0) > -1).all() and (polygon.min(axis=0) < shape).all())
