"""Everything that is measured on one case. No voxel is kept, so thousands of these fit in memory."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Final, Literal

import numpy as np

from nnseg.datasets.case import Case
from nnseg.evaluation.lesions import Lesion, Per, size_order
from nnseg.evaluation.matching import Candidate, LesionMap, match_lesions
from nnseg.evaluation.overlap import Overlap, overlap_by_label
from nnseg.evaluation.settings import Metrics
from nnseg.evaluation.surfaces import UNDEFINED, SurfaceScores, diagonal_mm, find_boundaries, score_surfaces
from nnseg.imaging.grid import Box, Grid, bounding_box
from nnseg.imaging.grouping import grouped
from nnseg.imaging.image import Mask
from nnseg.runtime.parallel import map_ahead

Structure = int | str  # A label's number, or a region's name.
Regions = Mapping[str, Sequence[int]]
Stage = Literal["raw", "processed"]  # Before and after post-processing.

ANY: Final = "any"  # In detection, all labels together.


@dataclass(frozen=True, slots=True)
class Finding:
    """What one prediction makes of one structure."""

    overlap: Overlap = field(default_factory=Overlap)
    candidates: Sequence[Candidate] = ()


@dataclass(frozen=True, slots=True)
class StructureScore:
    """`surfaces` is that of the processed prediction. With no post-processing, `processed` is `raw`."""

    reference_lesions: Sequence[Lesion] = ()
    raw: Finding = field(default_factory=Finding)
    processed: Finding = field(default_factory=Finding)
    surfaces: SurfaceScores = UNDEFINED

    def at(self, stage: Stage) -> Finding:
        return self.raw if stage == "raw" else self.processed


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseScore:
    """With a `problem`, the prediction could not be used: it is scored as empty, and its every call is wrong."""

    case: Case
    structures: Mapping[Structure, StructureScore] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # What the readers had to do.
    voxel_mm3: float = 0.0
    diagonal_mm: float = math.nan
    slice_mm: float = math.nan
    is_picture: bool | None = None  # None where no mask was read.
    problem: str = ""

    @property
    def patient(self) -> str:
        """A key that the cases of one patient share. Never write it out: it may come from a DICOM tag."""
        tag = next((channel.patient_key for channel in self.case.channels if channel.patient_key), None)
        keys = {"patient": self.case.patient, "tag": tag, "group": self.case.group, "case": self.case.name}
        return next(f"{kind} {key}" for kind, key in keys.items() if key)

    @property
    def is_outlined(self) -> bool:
        """False for a case that a table calls positive with no mask. It counts only in the calls on whole cases."""
        return self.case.mask is not None or self.case.status != "positive"

    def of(self, structure: Structure) -> StructureScore:
        return self.structures.get(structure, _ABSENT)

    def has(self, structure: Structure = ANY) -> bool:
        """The truth: whether the reference has it."""
        if not self.is_outlined:
            return structure == ANY
        return any(part.reference_lesions for part in self._parts(structure))

    def call(self, structure: Structure = ANY, stage: Stage = "processed") -> bool:
        if self.problem:
            return not self.has(structure)
        return any(part.at(stage).candidates for part in self._parts(structure))

    def volume_mm3(self, structure: Structure = ANY, stage: Stage = "processed", per: Per = "case") -> float:
        """The predicted volume, or that of the largest predicted lesion. NaN where the prediction failed."""
        sizes = [candidate.lesion.voxels for candidate in self.candidates(structure, stage)]
        return math.nan if self.problem else (sum(sizes) if per == "case" else max(sizes, default=0)) * self.voxel_mm3

    def rank(self, structure: Structure = ANY, stage: Stage = "raw", per: Per = "case") -> float:
        """The score for a ROC curve. A failed prediction is wrong at every cut."""
        if self.problem:
            return -math.inf if self.has(structure) else math.inf
        return self.volume_mm3(structure, stage, per)

    def candidates(self, structure: Structure = ANY, stage: Stage = "processed") -> list[Candidate]:
        return [candidate for part in self._parts(structure) for candidate in part.at(stage).candidates]

    def reference_lesions(self, structure: Structure = ANY) -> list[Lesion]:
        return [lesion for part in self._parts(structure) for lesion in part.reference_lesions]

    def _parts(self, structure: Structure) -> list[StructureScore]:
        if structure == ANY:
            return [part for key, part in self.structures.items() if isinstance(key, int)]
        return [self.of(structure)]


_ABSENT: Final = StructureScore()


def score_case(
    case: Case, raw: Mask, processed: Mask, reference: Mask, *, metrics: Metrics, regions: Regions, workers: int = 1
) -> CaseScore:
    """The three masks share one grid. Where nothing was post-processed, pass one object as `raw` and `processed`."""
    grid = reference.grid
    masks = [reference, raw] if processed is raw else [reference, raw, processed]
    structures: dict[Structure, StructureScore] = {}
    if box := _box_around(masks):
        masks = [Mask(np.ascontiguousarray(mask.labels[box.slices]), grid.cropped(box)) for mask in masks]
        structures.update(_score_labels(masks, grid, metrics, workers, case.name).items())
        for name, labels in regions.items():
            merged = [select(mask, labels) for mask in masks]
            structures[name] = _score_labels(merged, grid, metrics, workers, case.name).get(1, _ABSENT)
    return CaseScore(
        case=case,
        structures=structures,
        names={**raw.names, **reference.names},
        notes=raw.notes + reference.notes,
        voxel_mm3=grid.voxel_volume_mm3,
        diagonal_mm=diagonal_mm(grid),
        is_picture=grid.is_picture,
    )


def select(mask: Mask, labels: Iterable[int]) -> Mask:
    """Return a mask that is 1 wherever `mask` has one of `labels`."""
    chosen = reduce(np.logical_or, (mask.labels == label for label in labels))
    return Mask(chosen.view(np.uint8), mask.grid)


def _box_around(masks: Sequence[Mask]) -> Box | None:
    boxes = [box for mask in masks if (box := bounding_box(mask.labels))]
    starts, stops = (zip(*(getattr(box, end) for box in boxes), strict=True) for end in ("start", "stop"))
    return Box(tuple(map(min, starts)), tuple(map(max, stops))) if boxes else None


def _score_labels(
    masks: Sequence[Mask], image_grid: Grid, metrics: Metrics, workers: int, what: object
) -> dict[int, StructureScore]:
    reference, *predictions = masks
    overlaps = [overlap_by_label(prediction.labels, reference.labels, what) for prediction in predictions]
    true_map, *predicted_maps = map_ahead(lambda mask: LesionMap.of(mask, what), masks, workers=workers)
    true_lesions = grouped(sorted(true_map.lesions, key=size_order), lambda lesion: lesion.label)
    findings = []
    for overlap, lesion_map in zip(overlaps, predicted_maps, strict=True):
        matched = grouped(match_lesions(lesion_map, true_map, min_iou=metrics.lesion_iou), lambda c: c.lesion.label)
        findings.append(
            {label: Finding(overlap.get(label, Overlap()), matched.get(label, ())) for label in overlaps[0]}
        )
    surfaces = _surfaces_by_label(predictions[-1], reference, image_grid, metrics, workers)
    return {
        label: StructureScore(
            true_lesions.get(label, ()), findings[0][label], findings[-1][label], surfaces.get(label, UNDEFINED)
        )
        for label in overlaps[0]
    }


def _surfaces_by_label(
    prediction: Mask, reference: Mask, image_grid: Grid, metrics: Metrics, workers: int
) -> dict[int, SurfaceScores]:
    predicted, true = map_ahead(
        lambda mask: find_boundaries(mask.labels, image_shape=image_grid.shape),
        (prediction, reference),
        workers=workers,
    )

    def score(label: int) -> SurfaceScores:
        return score_surfaces(predicted.get(label), true[label], spacing_mm=image_grid.spacing_mm, metrics=metrics)

    # Largest first, so that no thread is left with a long one at the end.
    labels = sorted(true, key=lambda label: -len(true[label].indices))
    return dict(zip(labels, map_ahead(score, labels, workers=workers), strict=True))
