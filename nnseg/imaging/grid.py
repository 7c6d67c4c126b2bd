"""Where an array's voxels lie in the patient.

Arrays are in C order, as files store them: (slice, row, column), the reverse of NIfTI's (i, j, k).
Patient space is RAS, in millimetres.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Shape = tuple[int, ...]

# A spacing or a position past these is a damaged number.
FINEST_MM: Final = 1e-7
FURTHEST_MM: Final = 1e7
# DICOM and ITK count towards the left and the back. The matrix is its own inverse.
LPS_TO_RAS: Final = np.diag([-1.0, -1.0, 1.0, 1.0])
# Multiplied from the right, turns an affine of (i, j, k) into one of array indices, and back.
REVERSE_AXES: Final = np.eye(4)[[2, 1, 0, 3]]


@dataclass(frozen=True, slots=True)
class Box:
    """A block of voxels; `stop` is exclusive."""

    start: Shape
    stop: Shape

    @property
    def shape(self) -> Shape:
        return tuple(stop - start for start, stop in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(start, stop) for start, stop in zip(self.start, self.stop, strict=True))

    def relative_to(self, outer: "Box") -> "Box":
        """Return this box in the indices of an array that fills `outer`."""
        start, stop = np.subtract([self.start, self.stop], outer.start).tolist()
        return Box(tuple(start), tuple(stop))

    def grown(self, margin: int | Sequence[int], *, within: Shape) -> "Box":
        return Box(
            tuple(np.maximum(np.subtract(self.start, margin), 0).tolist()),
            tuple(np.minimum(np.add(self.stop, margin), within).tolist()),
        )


def bounding_box(voxels: NDArray) -> Box | None:
    """Return the smallest box that holds every non-zero voxel, or None if there is none."""
    start, stop = [], []
    for _ in range(voxels.ndim):
        filled = np.flatnonzero(voxels.any(axis=tuple(range(1, voxels.ndim))))
        if not filled.size:
            return None
        start.append(int(filled[0]))
        stop.append(int(filled[-1]) + 1)
        voxels = np.asarray(voxels[start[-1] : stop[-1]].any(axis=0))
    return Box(tuple(start), tuple(stop))


@dataclass(frozen=True, slots=True)
class Grid:
    shape: Shape
    rows: tuple[tuple[float, ...], ...]
    # The geometry fields of the NIfTI header that this grid came from, so that a mask gets both of its forms back.
    nifti_fields: tuple[tuple[str, object], ...] = field(default=(), compare=False, repr=False)
    # The DICOM series that this grid came from, so that a SEG or RTSTRUCT is checked against it and put on its planes.
    series: object = field(default=None, compare=False, repr=False)
    # A picture has no spacing and no place in the patient: each of its "millimetres" is a pixel.
    is_picture: bool = field(default=False, compare=False)

    @classmethod
    def from_affine(cls, shape: Sequence[int], affine: ArrayLike) -> Self:
        """`affine` takes (slice, row, column, 1) to RAS millimetres."""
        return cls(tuple(map(int, shape)), tuple(map(tuple, np.asarray(affine, dtype=float)[:3].tolist())))

    @classmethod
    def from_spacing(cls, shape: Sequence[int], *, spacing_mm: Sequence[float]) -> Self:
        """Return a grid at the origin whose axes run superior, anterior and right."""
        return cls.from_affine(shape, REVERSE_AXES @ np.diag([*spacing_mm, 1.0]))

    @classmethod
    def of_picture(cls, rows: int, columns: int) -> Self:
        """Return the grid of an axial slice that is shown the way up that the picture is."""
        return replace(cls.from_affine((1, rows, columns), LPS_TO_RAS @ REVERSE_AXES), is_picture=True)

    @property
    def affine(self) -> NDArray[np.float64]:
        return np.array([*self.rows, (0.0, 0.0, 0.0, 1.0)])

    @property
    def spacing_mm(self) -> tuple[float, ...]:
        # Rounded, so that a rotated grid gives the very same resampled shape as an upright one.
        return tuple(round(math.hypot(*(row[axis] for row in self.rows)), 12) for axis in range(3))

    @property
    def voxel_volume_mm3(self) -> float:
        return math.prod(self.spacing_mm)

    def to_patient_mm(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Return the RAS positions of `indices`, whose last axis is (slice, row, column)."""
        affine = self.affine
        return np.asarray(indices, dtype=float) @ affine[:3, :3].T + affine[:3, 3]

    def corner_indices(self) -> NDArray[np.int64]:
        return np.array(list(itertools.product(*((0, size - 1) for size in self.shape))))

    def cropped(self, box: Box) -> "Grid":
        affine = self.affine
        affine[:3, 3] = self.to_patient_mm(box.start)
        return replace(Grid.from_affine(box.shape, affine), is_picture=self.is_picture)

    def is_close(self, other: "Grid", *, tolerance_mm: float) -> bool:
        corners = self.corner_indices()
        offsets_mm = np.linalg.norm(self.to_patient_mm(corners) - other.to_patient_mm(corners), axis=1)
        return self.shape == other.shape and bool(offsets_mm.max() <= tolerance_mm)

    def __str__(self) -> str:
        """Describe the grid in the order that viewers show: column, row, slice."""
        if self.is_picture:
            return f"{self.shape[2]} x {self.shape[1]} pixels"
        size = " x ".join(map(str, reversed(self.shape)))
        spacing = " x ".join(f"{step:.4g}" for step in reversed(self.spacing_mm))
        origin = ", ".join(f"{row[3]:.1f}" for row in self.rows)
        codes = "".join(
            ("LR", "PA", "IS")[np.abs(step).argmax()][int(step[np.abs(step).argmax()] > 0)]
            for step in self.affine[:3, 2::-1].T
        )
        return f"{size} voxels of {spacing} mm, {codes}, from ({origin})"
