"""One label's voxels, cut out of a mask, and small deliberate errors in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box, Grid, bounding_box
from nnseg.imaging.image import Mask, count_labels
from nnseg.runtime.limits import require_labels_within_limit

Perturbation = Literal["grown", "shrunk", "shifted"]
PERTURBATIONS: Final = get_args(Perturbation)


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """`inside` fills `box`, which is as small as it can be."""

    box: Box
    inside: NDArray[np.bool_]

    @staticmethod
    def cut(inside: NDArray[np.bool_], start: tuple[int, ...] = (0, 0, 0)) -> "Region | None":
        """Return the true voxels of an array that begins at `start`, or None if there are none."""
        box = bounding_box(inside)
        if box is None:
            return None
        first, stop = np.add([box.start, box.stop], start).tolist()
        return Region(Box(tuple(first), tuple(stop)), inside[box.slices])

    def filling(self, box: Box) -> NDArray[np.bool_]:
        """Return `inside` within a larger box."""
        filled = np.zeros(box.shape, bool)
        filled[self.box.relative_to(box).slices] = self.inside
        return filled

    def within(self, box: Box) -> "Region":
        """Return the part in a smaller box, every face of which the region touches."""
        return Region(box, self.inside[box.relative_to(self.box).slices])


def find_regions(mask: Mask, what: object, *, only: int | None = None) -> Iterator[tuple[int, Region]]:
    """Yield each label that is present, with its region."""
    box = bounding_box(mask.labels)
    if box is None:
        return
    labels = mask.labels[box.slices]
    present = list(count_labels(labels)) if only is None else [only]
    require_labels_within_limit(len(present), what)
    for label in present:
        if region := Region.cut(labels == label, box.start):
            yield label, region


def perturbed(region: Region, how: Perturbation, grid: Grid, *, distance_mm: float) -> Region | None:
    """Move the outline by `distance_mm`, and by at least one pixel. Return None if nothing is left.

    The shift goes to the patient's right, so that it does not depend on how the file orders its axes.
    """
    from scipy.ndimage import distance_transform_edt

    spacing_mm = np.array(grid.spacing_mm)
    reach_mm = max(distance_mm, np.median(spacing_mm)) * (1 + 1e-4)  # Headers round their spacings.
    margin = np.minimum(reach_mm / spacing_mm + 1, grid.shape).astype(int)
    box = region.box.grown(margin.tolist(), within=grid.shape)
    inside = region.filling(box)
    if how == "grown":
        return Region.cut(distance_transform_edt(~inside, spacing_mm) <= reach_mm, box.start)
    if how == "shrunk":  # Where the image ends there is no outline to move.
        return region if inside.all() else Region.cut(distance_transform_edt(inside, spacing_mm) > reach_mm, box.start)
    rightward = grid.affine[0, :3] / spacing_mm
    axis = int(np.abs(rightward).argmax())
    steps = min(max(1, round(reach_mm / spacing_mm[axis])), box.shape[axis])
    shifted = np.roll(inside, steps if rightward[axis] > 0 else -steps, axis)
    np.moveaxis(shifted, axis, 0)[slice(steps) if rightward[axis] > 0 else slice(-steps, None)] = False
    return Region.cut(shifted, box.start)
