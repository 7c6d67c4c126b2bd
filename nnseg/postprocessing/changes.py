"""What post-processing did to a mask."""

from dataclasses import dataclass
from typing import Literal

from nnseg.evaluation.overlap import overlap_by_label
from nnseg.imaging.components import find_components
from nnseg.imaging.image import Mask


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A voxel that lost one label and gained another counts as both removed and added."""

    call: Literal["positive", "negative"]
    volume_before_mm3: float
    volume_after_mm3: float
    removed_mm3: float
    added_mm3: float
    lesions_before: int
    lesions_after: int

    @property
    def changed(self) -> bool:
        return bool(self.removed_mm3 or self.added_mm3)


def measure_change(before: Mask, after: Mask) -> Change:
    overlaps = overlap_by_label(after.labels, before.labels).values()
    voxels_before, voxels_after = sum(each.reference for each in overlaps), sum(each.predicted for each in overlaps)
    same = sum(each.shared for each in overlaps)
    voxel_mm3 = before.grid.voxel_volume_mm3
    return Change(
        call="positive" if voxels_after else "negative",
        volume_before_mm3=voxels_before * voxel_mm3,
        volume_after_mm3=voxels_after * voxel_mm3,
        removed_mm3=(voxels_before - same) * voxel_mm3,
        added_mm3=(voxels_after - same) * voxel_mm3,
        lesions_before=len(find_components(before.labels)),
        lesions_after=len(find_components(after.labels)),
    )
