"""Reading a DICOM Segmentation: binary, fractional or a label map."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.alignment import TOLERANCE_VOXELS
from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.placing import Canvas
from nnseg.imaging.dicom.planes import Plane, planes_of, read_stored
from nnseg.imaging.dicom.splitting import grouped
from nnseg.imaging.dicom.stack import Stack, nearest_whole
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import count_labels
from nnseg.imaging.orientation import AxisOrder
from nnseg.imaging.structures import Patch, Structure, name_key
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_voxels_within_limit


@dataclass(frozen=True)
class Segmentation:
    path: Path
    tags: Tags
    pixels: Pixels

    @cached_property
    def structures(self) -> tuple[Structure, ...]:
        character_set = self.tags.text("SpecificCharacterSet")
        found = []
        for item in self.tags.items("SegmentSequence"):
            number = int(item.number("SegmentNumber"))
            name = item.name("SegmentLabel", character_set=character_set) or f"segment {number}"
            is_padding = self._is_label_map and number == self.tags.number("PixelPaddingValue")
            if not is_padding and (number or name_key(name) != "background"):
                found.append(Structure(number, name))
        return tuple(found)

    @property
    def notes(self) -> tuple[str, ...]:
        is_fractional = self.tags.text("SegmentationType") == "FRACTIONAL"
        return ("Its fractions were cut at one half.",) if is_fractional else ()

    @cached_property
    def series_uids(self) -> set[str]:
        return {item.text("SeriesInstanceUID") for item in self.tags.items("ReferencedSeriesSequence")} - {""}

    @cached_property
    def instance_uids(self) -> set[str]:
        items = self.tags.items("ReferencedSeriesSequence", "ReferencedInstanceSequence")
        return {item.text("ReferencedSOPInstanceUID") for item in items} - {""}

    @cached_property
    def frame_uids(self) -> set[str]:
        return {self.tags.text("FrameOfReferenceUID")} - {""}

    @property
    def normal(self) -> NDArray:
        return self._planes[0].steps[0]

    def own_grid(self) -> Grid:
        """Return the grid from its first frame to its last. Empty slices beyond those leave no trace in the file."""
        first = self._planes[0]
        origins = np.array([plane.position for plane in self._planes])
        depths = origins @ self.normal
        gaps = np.diff(np.unique(depths.round(2)))
        gap_mm = min([first.stated_gap_mm or math.inf, *gaps[gaps > 0.02]])
        if gaps.size and not first.tags.number("SpacingBetweenSlices") and abs(gaps.min() / gap_mm % 1 - 0.5) < 0.45:
            gap_mm = gaps.min()  # A thickness that does not divide the gap is no spacing.
        if math.isinf(gap_mm):
            raise NnsegError(f"{self.path}: it states no slice spacing. Give the DICOM series that it was drawn on.")
        count = round(np.ptp(depths) / gap_mm) + 1
        require_voxels_within_limit(count * math.prod(first.pixels.shape), self.path)
        even = np.linspace(origins[depths.argmin()], origins[depths.argmax()], count)
        return Stack(even, first.steps, first.pixels.shape, gap_mm).grid

    def patches(self, structure: Structure, canvas: Canvas) -> Iterator[Patch]:
        for plane, patch in self._frames.get(structure.number, []):
            yield self._placed(patch, plane, canvas)

    @property
    def _is_label_map(self) -> bool:
        return self.tags.text("SegmentationType") == "LABELMAP"

    @cached_property
    def _planes(self) -> tuple[Plane, ...]:
        planes = planes_of(self.pixels, self.tags)
        if not all(plane.is_placed for plane in planes):
            raise NnsegError(f"{self.path}: its frames do not say where they lie. Export it again with positions.")
        return planes

    @cached_property
    def _is_tilted(self) -> bool:
        origins = np.array([plane.position for plane in self._planes]) @ np.linalg.inv(self._planes[0].steps)
        return bool(np.ptp(origins[:, 1:], axis=0).max() > TOLERANCE_VOXELS)

    @cached_property
    def _frames(self) -> dict[int, list[tuple[Plane, Patch]]]:
        """Each segment's pixels, cropped within their frames."""
        found = []
        half = self.tags.number("MaximumFractionalValue", 1) / 2
        known = {each.number for each in self.structures}
        for plane, stored in zip(self._planes, read_stored(self._planes), strict=True):
            if self._is_label_map:
                present = {0, *count_labels(stored[None])}
                parts = {number: stored == number for number in present & known}
                present -= {0, int(self.tags.number("PixelPaddingValue"))}
            else:
                parts = {int(plane.tags.number("ReferencedSegmentNumber")): stored >= math.ceil(half or 1)}
                present = set(parts)
            if not present <= known:
                raise NnsegError(
                    f"{self.path}: it does not describe its segment {min(present - known)}. Export it again."
                )
            patches = ((number, Patch(0, 0, 0, filled).cropped()) for number, filled in parts.items())
            found += [(number, plane, replace(patch, filled=patch.filled.copy())) for number, patch in patches if patch]
        return {number: [item[1:] for item in same] for number, same in grouped(found, lambda item: item[0]).items()}

    def _placed(self, patch: Patch, plane: Plane, canvas: Canvas) -> Patch:
        rows, columns = np.subtract(patch.filled.shape, 1)
        steps = plane.steps[1:]
        corners = np.array([(0, 0), (rows, 0), (0, columns), (rows, columns)])
        index, places = canvas.locate(plane.position + np.add(corners, (patch.row, patch.column)) @ steps)
        turn = np.rint(steps @ np.linalg.inv(canvas.stack.steps))[:, 1:].astype(int)
        wanted = nearest_whole(places[0]) + corners @ turn
        # On a grid alone, a tilted frame moves by part of a pixel, just as its image's slice did.
        tolerance = 0.51 if self._is_tilted and not canvas.is_acquired else TOLERANCE_VOXELS
        spacing = np.abs(turn) @ np.linalg.norm(canvas.stack.steps[1:], axis=1)
        if not np.array_equal(turn @ turn.T, np.eye(2)) or not np.allclose(spacing, plane.spacing_mm, rtol=0.01):
            raise canvas.mismatch(f"its pixels measure {plane.spacing_mm[1]:.4g} x {plane.spacing_mm[0]:.4g} mm")
        if (off := np.abs(places - wanted).max()) > tolerance:
            raise canvas.mismatch(f"its pixels lie {off:.2g} of a pixel from the image's")
        if wanted.min() < 0 or (wanted >= canvas.stack.plane_shape).any():
            raise canvas.mismatch("part of it lies outside the image")
        source = np.abs(turn).argmax(axis=0)
        order = AxisOrder((0, *(source + 1).tolist()), (False, *(turn.sum(axis=0) < 0).tolist()))
        row, column = wanted.min(axis=0).tolist()
        return Patch(index, row, column, order.apply(patch.filled[None])[0])
