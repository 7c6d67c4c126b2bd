"""Pairing voxels of two files by their place in the patient, never by their index."""

from dataclasses import replace
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.runtime.errors import NnsegError

TOLERANCE_VOXELS: Final = 0.1


class GridMismatchError(NnsegError):
    """Two files of one case do not share their voxel centres."""


def align_mask(mask: Mask, onto: Grid, what: object) -> Mask:
    """Return `mask` on `onto`. It may be in another axis order, or cropped, but must share the voxel centres."""
    labels, box = _reordered(mask.labels, mask.grid, onto, what)
    if box == Box((0, 0, 0), onto.shape):
        return replace(mask, labels=np.ascontiguousarray(labels), grid=onto)
    shared = box.grown(0, within=onto.shape)
    # A whole-sized mask that is moved by whole voxels has a wrong origin: it is no crop.
    if box.shape == onto.shape or min(shared.shape) <= 0:
        raise _mismatch(mask.grid, onto, what)
    inside = labels[shared.relative_to(box).slices]
    if np.count_nonzero(inside) != np.count_nonzero(labels):
        raise _mismatch(mask.grid, onto, what)
    placed = np.zeros(onto.shape, labels.dtype)
    placed[shared.slices] = inside
    return replace(mask, labels=placed, grid=onto)


def align_channels(voxels: NDArray, grid: Grid, onto: Grid, what: object) -> NDArray:
    """Return (channel, ...) `voxels` on `onto`, all of which they must cover: no intensity can be made up."""
    voxels, box = _reordered(voxels, grid, onto, what)
    whole = Box((0, 0, 0), onto.shape)
    if box.grown(0, within=onto.shape) != whole:
        raise _mismatch(grid, onto, what)
    return voxels[:, *whole.relative_to(box).slices]


def _reordered(voxels: NDArray, grid: Grid, onto: Grid, what: object) -> tuple[NDArray, Box]:
    """Return `voxels` in the axis order of `onto`, and the box of its indices that they fill."""
    if (grid.is_picture or onto.is_picture) and grid.shape != onto.shape:
        turned = " An EXIF tag may turn only one of the two." if sorted(grid.shape) == sorted(onto.shape) else ""
        raise GridMismatchError(
            f"{what}: it has {grid}, but what it belongs on has {onto}.{turned} Export it again at that size."
        )
    steps = np.linalg.solve(onto.affine, grid.affine)[:3, :3]
    source = tuple(np.abs(steps).argmax(axis=1).tolist())
    if sorted(source) != [0, 1, 2]:
        raise _mismatch(grid, onto, what)
    order = AxisOrder(source, tuple(bool(steps[new, old] < 0) for new, old in enumerate(source)))
    reordered = order.apply_to_grid(grid)
    to_indices = np.linalg.solve(onto.affine, reordered.affine)
    corners = reordered.corner_indices()
    start = np.rint(to_indices[:3, 3]).astype(int)
    if np.abs(corners @ to_indices[:3, :3].T + to_indices[:3, 3] - corners - start).max() > TOLERANCE_VOXELS:
        raise _mismatch(grid, onto, what)
    return order.apply(voxels), Box(tuple(start.tolist()), tuple((start + reordered.shape).tolist()))


def _mismatch(grid: Grid, onto: Grid, what: object) -> GridMismatchError:
    own, wanted = (each.to_patient_mm(each.corner_indices()) for each in (grid, onto))
    offset_mm = np.linalg.norm(own[:, None] - wanted, axis=-1).min(axis=1).max()
    by_index = " If only its header is wrong, pass --copy-geometry." if grid.shape == onto.shape else ""
    return GridMismatchError(
        f"{what}: it lies up to {offset_mm:.3g} mm off the grid that it belongs on. It has {grid}; "
        f"that grid has {onto}. Export it again on that grid.{by_index}"
    )
