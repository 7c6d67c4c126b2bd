"""Distances between the boundaries of two masks, as MONAI and Metrics Reloaded define them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.nearest import nearest_distances
from nnseg.evaluation.settings import Metrics
from nnseg.imaging.grid import Grid

_SLAB_VOXELS: Final = 1 << 20


@dataclass(frozen=True, slots=True)
class SurfaceScores:
    hd95_mm: float
    surface_dice: float
    mean_surface_distance_mm: float


MISSED: Final = SurfaceScores(math.inf, 0.0, math.inf)
UNDEFINED: Final = SurfaceScores(math.nan, math.nan, math.nan)


@dataclass(frozen=True, slots=True, eq=False)
class Boundary:
    """The flat indices, rising, of the voxels that have a face against another label or the edge of the image."""

    indices: NDArray[np.int64]
    shape: tuple[int, ...]

    def positions_mm(self, spacing_mm: Sequence[float]) -> NDArray[np.float64]:
        return np.column_stack(np.unravel_index(self.indices, self.shape)) * np.asarray(spacing_mm, dtype=float)


def find_boundaries(labels: NDArray, *, image_shape: Sequence[int]) -> dict[int, Boundary]:
    """Return the boundary of every label, in one pass. `labels` may be a crop that holds all of them.

    An image of one slice is a picture: its boundaries are contours.
    """
    axes = [axis for axis, size in enumerate(image_shape) if size > 1] or [0]
    plane_size = labels[0].size
    step = max(4, _SLAB_VOXELS // plane_size)
    parts = defaultdict(list)
    for start in range(0, len(labels), step):
        slab = labels[start : start + step]
        if slab.any():
            before = min(start, 1)
            edges = _edges(labels[start - before : start + step + 1], axes)[before : before + step]
            indices = np.flatnonzero(edges)
            for label, group in _grouped(indices + start * plane_size, slab.reshape(-1)[indices]):
                parts[label].append(group)
    return {label: Boundary(np.concatenate(groups), labels.shape) for label, groups in parts.items()}


def score_surfaces(
    prediction: Boundary | None, reference: Boundary | None, *, spacing_mm: Sequence[float], metrics: Metrics
) -> SurfaceScores:
    """None stands for an empty mask."""
    if reference is None:
        return UNDEFINED
    if prediction is None:
        return MISSED
    forward_mm, backward_mm = _distances_mm(prediction, reference, spacing_mm)
    pooled_mm = np.concatenate([forward_mm, backward_mm])
    # Pooling, as in MedPy, lets the many small distances of one direction hide the large ones of the other.
    directions = [pooled_mm] if metrics.hd95 == "pooled" else [forward_mm, backward_mm]
    return SurfaceScores(
        hd95_mm=max(float(np.percentile(distances_mm, 95)) for distances_mm in directions),
        # In single precision, as in MONAI, so that rounding cannot push a distance equal to the tolerance past it.
        surface_dice=float(np.mean(pooled_mm.astype(np.float32) <= np.float32(metrics.tolerance_mm))),
        mean_surface_distance_mm=float(pooled_mm.mean()),
    )


def diagonal_mm(grid: Grid) -> float:
    """Return the distance that stands for a miss in a mean."""
    return math.hypot(*(size * step for size, step in zip(grid.shape, grid.spacing_mm, strict=True) if size > 1))


def _edges(labels: NDArray, axes: Sequence[int]) -> NDArray[np.bool_]:
    edges = np.zeros(labels.shape, bool)
    for axis in axes:
        along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(edges, axis, 0)
        differs = along[1:] != along[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
        marks[0] = marks[-1] = True
    edges &= labels != 0
    return edges


def _grouped(indices: NDArray, labels: NDArray) -> list[tuple[int, NDArray]]:
    order = np.argsort(labels, kind="stable")
    labels = labels[order]
    cuts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    return list(zip(labels[:1].tolist() + labels[cuts].tolist(), np.split(indices[order], cuts), strict=False))


def _distances_mm(first: Boundary, second: Boundary, spacing_mm: Sequence[float]) -> list[NDArray[np.float64]]:
    """Return the distances from each boundary to the other. Voxels on both need no search."""
    points = first.positions_mm(spacing_mm), second.positions_mm(spacing_mm)
    directions = []
    for own, other, queries, targets in ((first, second, *points), (second, first, *points[::-1])):
        apart = other.indices.take(np.searchsorted(other.indices, own.indices), mode="clip") != own.indices
        distances_mm = np.zeros(len(queries))
        if apart.any():
            distances_mm[apart] = nearest_distances(queries[apart], targets)
        directions.append(distances_mm)
    return directions
