"""The post-processing of a mask, as a value that can be stored in a model."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from nnseg.evaluation.lesions import Per, passes_cut, spell_volume
from nnseg.imaging.components import Components, find_components
from nnseg.imaging.grid import Grid, bounding_box
from nnseg.imaging.image import Mask
from nnseg.imaging.runs import find_runs
from nnseg.postprocessing.holes import fill_holes
from nnseg.postprocessing.hull import fill_hulls
from nnseg.postprocessing.slices import slice_axis
from nnseg.runtime.errors import list_some
from nnseg.runtime.limits import MAX_LABEL_VALUE
from nnseg.runtime.stored import Value

Label = Annotated[int, Field(ge=1, le=MAX_LABEL_VALUE, strict=True)]
Group = Annotated[tuple[Label, ...], Field(min_length=1)]
# True is every label, and False is none.
Labels = StrictBool | tuple[Label, ...]


class Steps(Value):
    """The steps run in the order of these fields. The default does nothing.

    Only the filter can empty a mask, and nothing fills an empty one, so no later step changes a case's call.

    Parameters
    ----------
    min_volume_mm3
        Volumes below this go, and an equal one stays.
    per
        Judge all labelled voxels of a case together, or each lesion by itself.
    keep_largest
        True keeps the largest component of each label. Groups such as `((1, 2), (1,))` are taken in order, and each
        keeps the largest component of its labels taken together.
    fill_holes
        The labels whose enclosed background is filled.
    convex_hull
        The labels whose components are filled out to their convex hulls.
    hull_by_slice
        Take the hulls in each acquired slice, and not in 3D.
    hull_min_solidity
        Fill only the components that take up at least this share of their hull. Touching objects take up less.
    """

    min_volume_mm3: Annotated[float, Field(ge=0, strict=True)] | None = None
    per: Per = "case"
    keep_largest: StrictBool | tuple[Group, ...] = False
    fill_holes: Labels = False
    convex_hull: Labels = False
    hull_by_slice: bool = False
    hull_min_solidity: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.0

    def apply(self, mask: Mask) -> Mask:
        """Return the processed mask on the same grid. `mask` is left as it is."""
        box = bounding_box(mask.labels) if self.describe() else None
        if box is None:
            return mask
        labels = mask.labels[box.slices].copy()
        self.apply_in_place(labels, mask.grid)
        whole = np.zeros(mask.labels.shape, labels.dtype)
        whole[box.slices] = labels
        return replace(mask, labels=whole)

    def apply_in_place(self, labels: NDArray, grid: Grid) -> None:
        """Process the `labels` of a mask on `grid`. Empty planes may be cut out, if one still parts their two sides."""
        if self.min_volume_mm3:
            _filter_volumes(labels, grid, self.min_volume_mm3, self.per)
        for chosen, together in _largest_passes(self.keep_largest):
            _keep_largest(labels, chosen, together)
        if self.fill_holes:
            _fill_holes(labels, grid, self.fill_holes)
        if self.convex_hull:
            _fill_hulls(labels, grid, self.convex_hull, self.hull_by_slice, self.hull_min_solidity)

    def describe(self) -> list[str]:
        """Return one phrase for each step, in order.

        >>> Steps(min_volume_mm3=1250, per="lesion", convex_hull=(2,)).describe()
        ['remove each lesion below 1,250 mm³', 'fill the 3D convex hull of each component of label 2']
        """
        phrases = []
        if self.min_volume_mm3:
            what = "remove each lesion" if self.per == "lesion" else "empty each mask whose total volume is"
            phrases.append(f"{what} below {spell_volume(self.min_volume_mm3)}")
        for labels, together in _largest_passes(self.keep_largest):
            phrases.append(f"keep the largest component of {_named(labels, together)}")
        if self.fill_holes:
            phrases.append(f"fill the holes of {_named(self.fill_holes)}")
        if self.convex_hull:
            kind = "slice-by-slice" if self.hull_by_slice else "3D"
            only = f" that takes up at least {100 * self.hull_min_solidity:g}% of it" if self.hull_min_solidity else ""
            phrases.append(f"fill the {kind} convex hull of each component of {_named(self.convex_hull)}{only}")
        return phrases


def _named(labels: Labels, together: bool = False) -> str:
    if isinstance(labels, bool):
        return "each label"
    if len(labels) == 1:
        return f"label {labels[0]}"
    return f"labels {list_some(labels)} taken together" if together else f"each of labels {list_some(labels)}"


def _among(values: NDArray, labels: Labels) -> NDArray[np.bool_]:
    return np.full(values.shape, labels) if isinstance(labels, bool) else np.isin(values, labels)


def _filter_volumes(labels: NDArray, grid: Grid, min_volume_mm3: float, per: Per) -> None:
    if per == "lesion":
        found = find_components(labels)
        found.erase(labels, ~passes_cut(found.sizes * grid.voxel_volume_mm3, min_volume_mm3))
    elif not passes_cut(np.count_nonzero(labels) * grid.voxel_volume_mm3, min_volume_mm3):
        labels[...] = 0


def _largest_passes(groups: bool | tuple[Group, ...]) -> list[tuple[Labels, bool]]:
    """Return the labels of each pass, and whether they are taken together. Single labels in a row share a pass."""
    if isinstance(groups, bool):
        return [(True, False)] if groups else []
    passes: list[tuple[Labels, bool]] = []
    for single, stretch in itertools.groupby(groups, key=lambda group: len(group) == 1):
        if single:
            passes.append((tuple(group[0] for group in stretch), False))
        else:
            passes += [(group, True) for group in stretch]
    return passes


def _keep_largest(labels: NDArray, chosen: Labels, together: bool) -> None:
    """Components of equal size all stay, as in nnU-Net: to pick one would depend on the axis layout."""
    runs, values = find_runs(labels)
    wanted = _among(values, chosen)
    found = Components.of_runs(runs[wanted], np.ones_like(values[wanted]) if together else values[wanted])
    present, ranks = np.unique(found.labels, return_inverse=True)
    largest = np.zeros(len(present), np.int64)
    np.maximum.at(largest, ranks, found.sizes)
    found.erase(labels, found.sizes < largest[ranks])


def _fill_holes(labels: NDArray, grid: Grid, chosen: Labels) -> None:
    flat = 1 in grid.shape
    with _axis_first(labels, slice_axis(grid) if flat else 0) as stack:
        runs, values = find_runs(stack)
        wanted = _among(values, chosen)
        fill_holes(stack, runs[wanted], values[wanted], flat=flat)


def _fill_hulls(labels: NDArray, grid: Grid, chosen: Labels, by_slice: bool, min_solidity: float) -> None:
    with _axis_first(labels, slice_axis(grid) if by_slice else 0) as stack:
        found = find_components(stack, by_slice=by_slice)
        fill_hulls(stack, found, _among(found.labels, chosen), min_solidity)


@contextmanager
def _axis_first(labels: NDArray, axis: int) -> Iterator[NDArray]:
    view = np.moveaxis(labels, axis, 0)
    stack = np.ascontiguousarray(view)
    yield stack
    if stack is not view:
        view[...] = stack
