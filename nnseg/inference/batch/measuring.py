"""The volumes and lesions of a finished mask."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.lesions import Lesion, measure_lesions
from nnseg.imaging.image import Mask, count_labels

_MOST_LESIONS: Final = 1_000
# Finding lesions takes time and memory for each change of label along a row. A whole-body mask has them at under 1%
# of its voxels.
_MOST_CHANGES: Final = 2_000_000
_MOST_CHANGES_SHARE: Final = 0.04


@dataclass(frozen=True, slots=True)
class Measures:
    volumes_mm3: dict[int, float]
    lesion_count: int | None
    lesions: tuple[Lesion, ...]  # The largest.
    notes: tuple[str, ...]


def measure(mask: Mask) -> Measures:
    voxels, notes, lesions = dict.fromkeys(mask.names, 0), [], None
    if _is_speckled(mask.labels):
        voxels |= count_labels(mask.labels)
        notes.append("Its mask is speckled like noise, so no lesions are listed. Check that the model suits the scan.")
    else:
        lesions = measure_lesions(mask)
        for lesion in lesions:
            voxels[lesion.label] += lesion.voxels
        if len(lesions) > _MOST_LESIONS:
            notes.append(f"Only the largest {_MOST_LESIONS:,} of its {len(lesions):,} lesions are listed.")
    volumes_mm3 = {label: count * mask.grid.voxel_volume_mm3 for label, count in voxels.items()}
    listed = tuple(lesions or ())[:_MOST_LESIONS]
    return Measures(volumes_mm3, None if lesions is None else len(lesions), listed, tuple(notes))


def _is_speckled(labels: NDArray) -> bool:
    changes = sum(np.count_nonzero(plane[:, 1:] != plane[:, :-1]) for plane in labels)
    return int(changes) > max(_MOST_CHANGES, _MOST_CHANGES_SHARE * labels.size)
