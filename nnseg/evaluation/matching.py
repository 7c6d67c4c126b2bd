"""Which predicted lesion finds which reference lesion, and the FROC curve that follows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.evaluation.lesions import Lesion, measure_components, size_order
from nnseg.imaging.components import find_components
from nnseg.imaging.image import Mask
from nnseg.runtime.errors import NnsegError

MAX_LESIONS: Final = 500_000
# The rates over which the LUNA16 challenge averages sensitivity (Setio et al. 2017).
FROC_RATES: Final = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


@dataclass(frozen=True, slots=True, eq=False)
class LesionMap:
    """A mask's lesions, and its runs of voxels as rising flat indices, each with the lesion that owns it."""

    lesions: list[Lesion]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    owners: NDArray[np.int64]

    @classmethod
    def of(cls, mask: Mask, what: object) -> Self:
        found = find_components(mask.labels)
        if len(found) > MAX_LESIONS:
            raise NnsegError(
                f"{what}: a mask has {len(found):,} separate pieces, past the limit of {MAX_LESIONS:,}. "
                "Check that it is not an image, or remove its specks with `nnseg postprocess`."
            )
        starts = np.ravel_multi_index(tuple(found.runs.T[:3]), mask.grid.shape)
        order = np.argsort(starts, kind="stable")
        stops = starts + (found.runs[:, 3] - found.runs[:, 2])
        owners = found.for_runs(np.arange(len(found)))
        return cls(measure_components(found, mask.grid), starts[order], stops[order], owners[order])


@dataclass(frozen=True, slots=True)
class Candidate:
    """A predicted lesion, with the reference lesion that it finds, if any, and their intersection over union."""

    lesion: Lesion
    match: Lesion | None = None
    iou: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Froc:
    """What is found, and what is wrongly marked, if only lesions of at least each volume are kept. Largest first."""

    thresholds_mm3: NDArray[np.float64]
    false_positives_per_scan: NDArray[np.float64]
    sensitivities: NDArray[np.float64]

    @property
    def score(self) -> float:
        """The mean, over `FROC_RATES`, of the best sensitivity reached at no more than that rate."""
        reached = [self.sensitivities[self.false_positives_per_scan <= rate].max(initial=0) for rate in FROC_RATES]
        return float(np.mean(reached))


def match_lesions(prediction: LesionMap, reference: LesionMap, *, min_iou: float) -> list[Candidate]:
    """Match one to one, within each label. Predicted lesions choose largest first, each its best free overlap.

    In that order, dropping the small ones changes no other match, so one matching serves a whole FROC curve.
    """
    touching = defaultdict(list)
    for own, other, shared in _shared_voxels(prediction, reference):
        lesion, target = prediction.lesions[own], reference.lesions[other]
        iou = shared / (lesion.voxels + target.voxels - shared)
        if lesion.label == target.label and iou >= min_iou:
            touching[own].append((-iou, size_order(target), other))
    candidates, taken = [], set()
    for own, lesion in sorted(enumerate(prediction.lesions), key=lambda item: size_order(item[1])):
        best = min((option for option in touching.get(own, ()) if option[-1] not in taken), default=None)
        if best is None:
            candidates.append(Candidate(lesion))
        else:
            taken.add(best[-1])
            candidates.append(Candidate(lesion, reference.lesions[best[-1]], -best[0]))
    return candidates


def froc_curve(volumes_mm3: ArrayLike, matched: Sequence[bool], *, reference_count: int, scan_count: int) -> Froc:
    """Take the volume of each predicted lesion as its confidence, since a mask carries no other."""
    thresholds, rank = np.unique(np.asarray(volumes_mm3, dtype=float), return_inverse=True)
    hits = np.asarray(matched, dtype=bool)
    false, true = (np.bincount(rank[side], minlength=len(thresholds))[::-1].cumsum() for side in (~hits, hits))
    return Froc(thresholds[::-1], false / scan_count, true / reference_count)


def _shared_voxels(first: LesionMap, second: LesionMap) -> list[tuple[int, int, int]]:
    """Return each pair of lesions that overlap, with the number of voxels that they share."""
    lowest = np.searchsorted(second.stops, first.starts, "right")
    counts = np.searchsorted(second.starts, first.stops, "left") - lowest
    own = np.repeat(np.arange(len(counts)), counts)
    other = np.repeat(lowest - (counts.cumsum() - counts), counts) + np.arange(len(own))
    lengths = np.minimum(first.stops[own], second.stops[other]) - np.maximum(first.starts[own], second.starts[other])
    keys, inverse = np.unique(first.owners[own] << 32 | second.owners[other], return_inverse=True)
    totals = np.bincount(inverse, lengths).tolist()
    return [(key >> 32, key & 0xFFFFFFFF, int(total)) for key, total in zip(keys.tolist(), totals, strict=True)]
