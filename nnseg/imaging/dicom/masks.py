"""A SEG or RTSTRUCT file as a source of a mask."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from nnseg.imaging.alignment import align_mask
from nnseg.imaging.dicom.files import FIRST_PIXEL_TAG, open_body
from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.placing import Canvas, is_striped
from nnseg.imaging.dicom.rtstruct import StructureSet
from nnseg.imaging.dicom.seg import Segmentation
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.structures import Label, Patch, Structure, chosen_labels, own_labels, paint
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import require_memory

Drawing = Segmentation | StructureSet


@dataclass(frozen=True, slots=True)
class DicomMask:
    needs_grid: ClassVar[bool] = True

    path: Path
    options: ReadOptions = DEFAULT_READING
    series: DicomSeries | None = None  # The one that it was drawn on, where that is known.
    numbers: Mapping[str, int] = field(default_factory=dict, hash=False)  # By `name_key`, where cases disagree.

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def read_structures(self) -> tuple[Structure, ...]:
        with self._opened() as drawing:
            return drawing.structures

    def drawn_on(self, candidates: Sequence[DicomSeries]) -> list[DicomSeries]:
        """Return the candidates that it refers to. Of a series' phases, these are the ones whose slices it names."""
        with self._opened() as drawing:
            named = [series for series in candidates if _is_drawn_on(drawing, series)]
            if not named and self.options.any_series:
                named = [each for each in candidates if each.tags.text("FrameOfReferenceUID") in drawing.frame_uids]
            named = [series for series in named if series.uid in drawing.series_uids] or named
            return [series for series in named if drawing.instance_uids & series.instance_uids] or named

    def nearest_series(self, candidates: Sequence[DicomSeries]) -> DicomSeries | None:
        """Return the series that it was drawn on; of several copies, the one that shares the most folders with it."""
        folders = set(self.path.absolute().parents)
        series = self.drawn_on(candidates)
        return max(series, key=lambda each: len(folders & set(each.files[0].absolute().parents)), default=None)

    def read_mask(self, onto: Grid | None = None) -> Mask:
        with self._opened() as drawing:
            return self._painted(drawing, self._labels(drawing), onto)

    def read_each(self) -> Iterator[Mask]:
        """Yield a mask for each label, which keeps structures that overlap whole."""
        with self._opened() as drawing:
            for label in self._labels(drawing):
                yield self._painted(drawing, [label], None)

    @contextmanager
    def _opened(self) -> Iterator[Drawing]:
        """Values are parsed when they are used, so damage may show anywhere inside the block."""
        with open_body(self.path) as body:
            pixels, tags = body.read_until(FIRST_PIXEL_TAG), body.tags
            if tags.text("Modality") == "RTSTRUCT" or tags.has("StructureSetROISequence"):
                yield StructureSet(self.path, tags)
            elif tags.text("Modality") in ("SEG", ""):
                yield Segmentation(self.path, tags, Pixels.at(body, pixels, self.path))
            else:
                raise NnsegError(f"{self.path}: this DICOM file is no SEG or RTSTRUCT. Give the mask's file.")

    def _labels(self, drawing: Drawing) -> list[Label]:
        if self.options.structures:
            return chosen_labels(drawing.structures, self.options.structures, self.path)
        return own_labels(drawing.structures, self.numbers, self.path)

    def _painted(self, drawing: Drawing, labels: Sequence[Label], onto: Grid | None) -> Mask:
        series = onto.series if onto and isinstance(onto.series, DicomSeries) and not self.series else self.series
        if series and not self.options.any_series:
            _require_drawn_on(drawing, labels, series)
        grid = series.grid if series else onto or drawing.own_grid()
        canvas = Canvas.facing(drawing.normal, grid, series, self.path)
        require_memory(math.prod(grid.shape), self.path)
        notes = list(drawing.notes)

        def patches(structure: Structure) -> list[Patch]:
            found = list(drawing.patches(structure, canvas))
            if isinstance(drawing, StructureSet) and is_striped([patch.index for patch in found]):
                notes.append(f"'{structure.name}' skips slices, which stay empty. It may not have been interpolated.")
            return found

        planes = paint(labels, patches, canvas.stack.shape, ordered=bool(self.options.structures), what=self.path)
        names = {label.number: label.name for label in labels}
        mask = Mask(canvas.stack.labels_on_grid(planes), canvas.stack.grid, names, tuple(notes))
        return replace(align_mask(mask, onto or grid, self.path), grid=onto or grid)


def _is_drawn_on(drawing: Drawing, series: DicomSeries) -> bool:
    if drawing.series_uids and series.uid:
        return series.uid in drawing.series_uids or bool(drawing.instance_uids & series.instance_uids)
    frame_uid = series.tags.text("FrameOfReferenceUID")
    return not (frame_uid and drawing.frame_uids) or frame_uid in drawing.frame_uids


def _require_drawn_on(drawing: Drawing, labels: Sequence[Label], series: DicomSeries) -> None:
    if not _is_drawn_on(drawing, series):
        needed = f"series {list_some(sorted(drawing.series_uids))}" if drawing.series_uids else "another scan"
        raise NnsegError(
            f"{drawing.path}: it was drawn on {needed}, but its image, {series.path}, is another series. Give the "
            "one that it was drawn on. If the two are registered, or only their UIDs were changed, pass --any-series."
        )
    if isinstance(drawing, StructureSet) and len(drawing.frame_uids) > 1:
        elsewhere = drawing.in_other_frames(series.tags.text("FrameOfReferenceUID"))
        if names := [each.name for label in labels for each in label.structures if each.number in elsewhere]:
            raise NnsegError(
                f"{drawing.path}: some of its structures were drawn on another scan than {series.path}: "
                f"{list_some(names)}. Name the others with --structures."
            )
