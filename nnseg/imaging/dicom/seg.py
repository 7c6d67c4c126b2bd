"""Reading a DICOM Segmentation: binary, fractional or a label map."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.alignment import TOLERANCE_VOXELS
from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.placing import Canvas
from nnseg.imaging.dicom.planes import Plane, planes_of, read_stored
from nnseg.imaging.dicom.stack import Stack, nearest_whole
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import Grid
from nnseg.imaging.grouping import grouped
from nnseg.imaging.image import as_labels, count_labels
from nnseg.imaging.orientation import AxisOrder
from nnseg.imaging.structures import Patch, Structure, name_key
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_voxels_within_limit

_SOURCES_OF_FRAMES: Final = ("PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence")
_MOST_SLICES: Final = 2**16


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
        if not self.tags.has("SegmentSequence") or len({each.number for each in found}) < len(found):
            raise ValueError("Its segments are not described, or two share a number.")
        return tuple(found)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("Its fractions were cut at one half.",) if self._is_fractional else ()

    @cached_property
    def series_uids(self) -> set[str]:
        return self.tags.uids("ReferencedSeriesSequence", "SeriesInstanceUID")

    @cached_property
    def instance_uids(self) -> set[str]:
        listed = self.tags.uids("ReferencedSeriesSequence", "ReferencedInstanceSequence", "ReferencedSOPInstanceUID")
        return listed or self.tags.uids(*_SOURCES_OF_FRAMES, "ReferencedSOPInstanceUID")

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
        if math.isinf(gap_mm) or np.ptp(depths) > _MOST_SLICES * gap_mm:
            raise NnsegError(
                f"{self.path}: it states no usable slice spacing. Give the DICOM series that it was drawn on."
            )
        count = round(np.ptp(depths) / gap_mm) + 1
        even = np.linspace(origins[depths.argmin()], origins[depths.argmax()], count)
        grid = Stack(even, first.steps, first.pixels.shape, gap_mm).grid
        require_voxels_within_limit(math.prod(grid.shape), self.path)
        return grid

    def patches(self, structure: Structure, canvas: Canvas) -> list[Patch]:
        patches = [self._placed(patch, plane, canvas) for plane, patch in self._frames.get(structure.number, [])]
        # Frames that skip slices would come out striped, if the file says that each stands for more than one.
        gaps = np.diff(np.unique([patch.index for patch in patches]))
        stated_mm = abs(self._planes[0].tags.number("SpacingBetweenSlices"))
        if gaps.size and gaps.min() > 1 and stated_mm > 1.5 * np.diff(canvas.stack.places[:, 0]).max():
            raise canvas.mismatch(f"it was drawn on slices that are {stated_mm:.3g} mm apart")
        return patches

    @property
    def _is_label_map(self) -> bool:
        return self.tags.text("SegmentationType") == "LABELMAP"

    @property
    def _is_fractional(self) -> bool:
        return self.tags.text("SegmentationType") == "FRACTIONAL"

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
        found, highest = [], 0
        whole = self.tags.number("MaximumFractionalValue") if self._is_fractional else 1
        known = {each.number for each in self.structures}
        for plane, stored in zip(self._planes, read_stored(self._planes), strict=True):
            if self._is_label_map:
                present = {0, *count_labels(as_labels(stored[None], self.path))}
                parts = {number: stored == number for number in present & known}
                present -= {0, int(self.tags.number("PixelPaddingValue"))}
            else:
                parts = {int(plane.tags.number("ReferencedSegmentNumber")): stored >= math.ceil(whole / 2 or 1)}
                highest = max(highest, int(stored.max())) if self._is_fractional else 0
                present = set(parts)
            if not present <= known:
                raise NnsegError(
                    f"{self.path}: it does not describe its segment {min(present - known)}. Export it again."
                )
            patches = ((number, Patch(0, 0, 0, filled).cropped()) for number, filled in parts.items())
            found += [(number, plane, replace(patch, filled=patch.filled.copy())) for number, patch in patches if patch]
        # Some programs store 0 and 1 as fractions of 255, which the cut would silently empty.
        if (highest == 1 and whole > 2) or (highest > 1 and not whole):
            raise NnsegError(
                f"{self.path}: its fractions reach {highest}, but it gives a whole as {whole:g}. "
                "Export it again as a binary SEG."
            )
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
