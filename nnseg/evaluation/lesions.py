"""Lesions, which are the fully connected components of each label, with their place and size."""

from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.components import Components, find_components
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask

Per = Literal["case", "lesion"]

# Headers hold each of three spacings in 24 bits, so 1,000 voxels of 0.7 mm come to 342.99998 mm³ and not 343.
VOLUME_TOLERANCE: Final = 2.5e-7


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesion:
    """The three sizes are the sides of the smallest box along the patient's axes that holds every voxel whole."""

    label: int
    voxels: int
    volume_mm3: float
    centre_mm: tuple[float, ...]  # The centre of mass: right, anterior, superior.
    length_mm: float  # Head to foot.
    width_mm: float  # Left to right.
    height_mm: float  # Front to back.


def measure_lesions(mask: Mask) -> list[Lesion]:
    """Return the lesions, largest first."""
    return sorted(measure_components(find_components(mask.labels), mask.grid), key=size_order)


def size_order(lesion: Lesion) -> tuple[float, ...]:
    """A key that sorts the largest first, whatever the file's axis layout."""
    return -lesion.voxels, lesion.label, *(round(mm, 3) for mm in lesion.centre_mm)


def measure_components(found: Components, grid: Grid) -> list[Lesion]:
    """Return one lesion for each component, in their order."""
    columns = (found.labels, found.sizes, _centres_mm(found, grid), _extents_mm(found, grid))
    voxel_mm3 = grid.voxel_volume_mm3
    return [
        Lesion(
            label=int(label),
            voxels=size,
            volume_mm3=size * voxel_mm3,
            centre_mm=tuple(centre),
            length_mm=length,
            width_mm=width,
            height_mm=height,
        )
        for label, size, centre, (width, height, length) in zip(*(each.tolist() for each in columns), strict=True)
    ]


def case_score_mm3(mask: Mask, per: Per = "case") -> float:
    """Return the volume that the filter judges a case by: that of all its labelled voxels, or of its largest lesion."""
    voxels = np.count_nonzero(mask.labels) if per == "case" else find_components(mask.labels).sizes.max(initial=0)
    return int(voxels) * mask.grid.voxel_volume_mm3


def passes_cut(volume_mm3: NDArray | float, min_volume_mm3: float | None) -> NDArray[np.bool_]:
    """Return whether the filter leaves something of this volume, which makes a case positive. An equal volume stays.

    >>> passes_cut(np.array([0, 342.9, 342.99998, 343]), 343).tolist(), bool(passes_cut(0.0, None))
    ([False, False, True, True], False)
    """
    return np.greater(volume_mm3, (min_volume_mm3 or 0) * (1 - VOLUME_TOLERANCE))


def spell_volume(volume_mm3: float) -> str:
    """Round a volume for a sentence. Files keep every digit.

    >>> [spell_volume(each) for each in (0.12345, 203.0, 342.99998, 1250.5123, 123456.78)]
    ['0.1235 mm³', '203 mm³', '343 mm³', '1,251 mm³', '123,457 mm³']
    """
    return f"{volume_mm3:,{'.0f' if volume_mm3 >= 1000 else '.4g'}} mm³"


def _centres_mm(found: Components, grid: Grid) -> NDArray[np.float64]:
    slices, rows, starts, stops = found.runs.T
    weights = (stops - starts).astype(float)
    sums = [np.add.reduceat(index * weights, found.bounds[:-1]) for index in (slices, rows, (starts + stops - 1) / 2)]
    return grid.to_patient_mm(np.transpose(sums) / found.sizes[:, None])


def _extents_mm(found: Components, grid: Grid) -> NDArray[np.float64]:
    slices, rows, starts, stops = found.runs.T
    extents = []
    for steps in grid.affine[:3, :3]:
        line = slices * steps[0] + rows * steps[1]
        ends = line + starts * steps[2], line + (stops - 1) * steps[2]
        lowest = np.minimum.reduceat(np.minimum(*ends), found.bounds[:-1])
        highest = np.maximum.reduceat(np.maximum(*ends), found.bounds[:-1])
        extents.append(highest - lowest + np.abs(steps).sum())
    return np.transpose(extents)
