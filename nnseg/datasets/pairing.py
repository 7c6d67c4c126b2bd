"""Pairing predicted masks with their references by case name, and reading both onto one grid."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nnseg.datasets.case import Case, Found
from nnseg.datasets.colouring import in_common_colours
from nnseg.imaging.alignment import TOLERANCE_VOXELS, GridMismatchError, align_mask
from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.sources import MaskSource
from nnseg.imaging.structures import name_key
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.limits import require_voxels_within_limit


@dataclass(frozen=True, slots=True)
class Pair:
    """`case` holds the reference. Where `prediction` is None, `problem` says why.

    Voxels that have `ignore_label` in the reference were labelled by nobody, and count for neither mask.
    """

    case: Case
    prediction: MaskSource | None
    problem: str = ""
    ignore_label: int | None = None

    @property
    def name(self) -> str:
        return self.case.name

    def read(self) -> tuple[Mask, Mask]:
        """Return the prediction and the reference on one grid. Raise NnsegError if either cannot be had."""
        prediction, _, reference = self.read_processed(lambda mask: mask)
        return prediction, reference

    def read_processed(self, process: Callable[[Mask], Mask], onto: Grid | None = None) -> tuple[Mask, Mask, Mask]:
        """Return the prediction, what `process` makes of the whole of it, and the reference."""
        if self.prediction is None:
            raise NnsegError(self.problem)
        raw, reference = (
            _read_onto(onto, self.prediction, self.case) if onto else _read_both(self.prediction, self.case)
        )
        raw = _numbered_like(raw, reference.names)
        processed = process(raw)
        counted = self._counted(raw, reference)
        return counted, counted if processed is raw else self._counted(processed, reference), self._checked(reference)

    def read_reference(self) -> Mask | None:
        """Return the reference alone, or None for a case that has only a status."""
        source = self.case.mask
        if source is None:
            return None
        needs_image = self.case.channels and _needs_grid(source)
        return self._checked(source.read_mask(_image_grid(self.case) if needs_image else None))

    def _counted(self, mask: Mask, reference: Mask) -> Mask:
        if self.ignore_label is None:
            return mask
        return replace(mask, labels=mask.labels * (reference.labels != self.ignore_label))

    def _checked(self, reference: Mask) -> Mask:
        reference, case = self._counted(reference, reference), self.case
        if case.mask and case.status and reference.labels.any() != (case.status == "positive"):
            state = "empty" if case.status == "positive" else "not empty"
            raise NnsegError(
                f"{case.mask.path}: the table calls this case {case.status}, but its mask is {state}. Correct either."
            )
        return reference


@dataclass(frozen=True, slots=True)
class Pairing:
    """One pair for each usable reference, even where its prediction is missing: reading that pair fails."""

    pairs: tuple[Pair, ...]
    failures: tuple[Failure, ...] = ()  # References that cannot be used.
    unreferenced: tuple[str, ...] = ()  # Predictions that have no reference.
    notes: tuple[str, ...] = ()


def pair_masks(predictions: Found, references: Found, *, ignore_label: int | None = None) -> Pairing:
    """Pair by name. Refuse two sets that have no name in common."""
    predictions, references = in_common_colours(predictions, references)
    sources = {case.name: case.mask for case in predictions.cases}
    problems = {failure.case: failure.message for failure in predictions.failures}
    known = {case.name for case in references.cases} | {failure.case for failure in references.failures}
    if known.isdisjoint([*sources, *problems]):
        raise NnsegError(
            f"No prediction has the name of a reference. The predictions are {list_some(sources, 3) or 'absent'}; "
            f"the references are {list_some(sorted(known), 3) or 'absent'}. Give each pair the same name."
        )
    missing = "{}: it has no prediction file. Predict it; where nothing was found, save an empty mask."
    pairs = tuple(
        Pair(case, sources.get(case.name), problems.get(case.name, missing.format(case.name)), ignore_label)
        for case in references.cases
    )
    unreferenced = tuple(name for name in (*sources, *problems) if name not in known)
    return Pairing(pairs, references.failures, unreferenced, predictions.notes + references.notes)


def _read_both(source: MaskSource, case: Case) -> tuple[Mask, Mask]:
    """Open the image only where the masks' own grids do not do: it takes far longer to read than they."""
    if case.channels and (_needs_grid(source) or _needs_grid(case.mask)):
        return _read_onto(_image_grid(case), source, case)
    if case.mask is None:
        prediction = source.read_mask()
        return prediction, case.read_mask(prediction.grid)
    if _needs_grid(source) != _needs_grid(case.mask):
        return _read_onto_file(source, case.mask)
    prediction, reference = source.read_mask(), case.mask.read_mask()
    if source.options.copy_geometry and prediction.grid.shape == reference.grid.shape:
        return replace(prediction, grid=reference.grid), reference
    try:
        grid = _grid_around(reference.grid, prediction.grid, source)
        return align_mask(prediction, grid, source.path), align_mask(reference, grid, case.mask.path)
    except GridMismatchError:
        if not case.channels:
            raise
        return _read_onto(_image_grid(case), source, case)


def _needs_grid(source: MaskSource | None) -> bool:
    return getattr(source, "needs_grid", False)


def _image_grid(case: Case) -> Grid:
    return case.channels[0].read_image().grid


def _read_onto(grid: Grid, prediction: MaskSource, case: Case) -> tuple[Mask, Mask]:
    return prediction.read_mask(grid), case.read_mask(grid)


def _read_onto_file(prediction: MaskSource, reference: MaskSource) -> tuple[Mask, Mask]:
    """SEG and RTSTRUCT objects describe only the slices that they mark, so the volume file gives the grid."""
    if _needs_grid(prediction):
        mask = reference.read_mask()
        return prediction.read_mask(mask.grid), mask
    mask = prediction.read_mask()
    return mask, reference.read_mask(mask.grid)


def _grid_around(reference: Grid, prediction: Grid, source: MaskSource) -> Grid:
    """Return the reference's grid, grown to hold the prediction's, since either mask may be a crop."""
    if reference.is_picture or prediction.is_picture:  # Nothing says where a cropped picture lay.
        return reference
    corners = prediction.to_patient_mm(prediction.corner_indices()) - reference.affine[:3, 3]
    indices = np.linalg.solve(reference.affine[:3, :3], corners.T).T
    start, stop = np.rint(indices.min(axis=0)).astype(int), np.rint(indices.max(axis=0)).astype(int) + 1
    shares_centres = (
        sorted(stop - start) == sorted(prediction.shape)
        and np.abs(indices - np.rint(indices)).max() <= TOLERANCE_VOXELS
    )
    # Two files of one size, or that do not touch, have a wrong origin. Two SEG objects just mark other slices.
    is_touching = (np.minimum(stop, reference.shape) > np.maximum(start, 0)).all()
    is_crop = _needs_grid(source) or (is_touching and sorted(prediction.shape) != sorted(reference.shape))
    around = Box(tuple(np.minimum(start, 0).tolist()), tuple(np.maximum(stop, reference.shape).tolist()))
    if not shares_centres or not is_crop or around.shape == reference.shape:
        return reference
    require_voxels_within_limit(math.prod(around.shape), source.path)
    return reference.cropped(around)


def _numbered_like(prediction: Mask, names: Mapping[int, str]) -> Mask:
    """Where both files name their structures, the names pair them: SEG and RTSTRUCT number them as they come."""
    wanted = {name_key(name): number for number, name in names.items()}
    numbers = {number: wanted[name_key(name)] for number, name in prediction.names.items() if name_key(name) in wanted}
    if all(old == new for old, new in numbers.items()):
        return prediction
    spare = itertools.count(max(*names, *prediction.names) + 1)
    numbers |= {number: next(spare) for number in sorted(prediction.names) if number not in numbers}
    labels = np.zeros(prediction.grid.shape, np.min_scalar_type(max(numbers.values())))
    for old, new in numbers.items():
        labels[prediction.labels == old] = new
    return replace(prediction, labels=labels, names={numbers[old]: name for old, name in prediction.names.items()})
