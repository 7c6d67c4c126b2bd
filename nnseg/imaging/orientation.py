"""Reordering and flipping axes without moving any voxel in the patient."""

from dataclasses import dataclass
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import REVERSE_AXES, Grid

_CLEAR_COSINE: Final = 0.8  # Within 37 degrees of one axis, a direction is near no other.


@dataclass(frozen=True, slots=True)
class AxisOrder:
    """New axis `n` is old axis `source[n]`, reversed where `flipped[n]`."""

    source: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[bool, ...] = (False, False, False)

    @classmethod
    def to_ras(cls, grid: Grid) -> Self:
        """Return the order after which slices run superior, rows anterior and columns right."""
        targets = _nearest_axes(grid.affine @ REVERSE_AXES)[::-1]
        source = tuple(np.argsort(-targets[:, 0]).tolist())
        return cls(source, tuple(bool(targets[axis, 1] < 0) for axis in source))

    def then(self, other: "AxisOrder") -> "AxisOrder":
        return AxisOrder(
            tuple(self.source[axis] for axis in other.source),
            tuple(self.flipped[axis] != flip for axis, flip in zip(other.source, other.flipped, strict=True)),
        )

    def inverse(self) -> "AxisOrder":
        source = tuple(self.source.index(axis) for axis in range(3))
        return AxisOrder(source, tuple(self.flipped[axis] for axis in source))

    def apply(self, voxels: NDArray) -> NDArray:
        """Return a view with the last three axes reordered."""
        lead = voxels.ndim - 3
        moved = voxels.transpose(*range(lead), *(lead + axis for axis in self.source))
        return np.flip(moved, tuple(lead + axis for axis, flip in enumerate(self.flipped) if flip))

    def apply_to_grid(self, grid: Grid) -> Grid:
        new_to_old = np.diag([0.0, 0.0, 0.0, 1.0])
        for new, (old, flip) in enumerate(zip(self.source, self.flipped, strict=True)):
            new_to_old[old, new] = -1 if flip else 1
            new_to_old[old, 3] = grid.shape[old] - 1 if flip else 0
        return Grid.from_affine([grid.shape[axis] for axis in self.source], grid.affine @ new_to_old)


def _nearest_axes(affine: NDArray) -> NDArray:
    """Return each column's patient axis and sign. nibabel is slow to import, so it gets only the close calls."""
    cosines = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    columns, axes = np.nonzero(np.abs(cosines.T) > _CLEAR_COSINE)
    if len(set(axes)) == 3:
        return np.transpose([axes, np.sign(cosines[axes, columns])])
    import nibabel

    return nibabel.io_orientation(affine)
