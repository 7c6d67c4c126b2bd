"""How large the labelled structures are and where they lie, from a few masks. Training is sized by it."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nnseg.datasets.case import Case
from nnseg.imaging.grid import bounding_box
from nnseg.imaging.image import count_labels
from nnseg.plans.plan import Configuration, DataPlan
from nnseg.preprocessing.pipeline import axis_order
from nnseg.runtime.parallel import run_cases

_MOST_CASES: Final = 12
# From the centre of all labels and from that of the scan, as a share of the extent of each.
_LEAST_SIDE_OFFSETS: Final = np.array([[0.15], [0.05]])
_LEAST_AGREEMENT: Final = 0.8
_SLICES_PER_CHORD: Final = 2  # Slices that lie closer than this show much the same.


@dataclass(frozen=True, slots=True)
class Survey:
    """Tuples run over the network's three axes."""

    chord_mm: tuple[float, ...]  # The mean length of a straight path through the thinnest label.
    extent_mm: tuple[float, ...]  # Of all labels together.
    sided: tuple[bool, ...]  # Whether some label keeps to one side of the others or of the scan, as a left kidney does.
    read_s: float = 0  # For one case, with the others beside it.

    def patches_per_case(self, configuration: Configuration) -> float:
        """Return how many patches it takes to see a case's labels once."""
        if len(configuration.patch_size) == 2:
            return self._tiles(configuration) * _SLICES_PER_CHORD * self.extent_mm[0] / self.chord_mm[0]
        return self._tiles(configuration)

    def _tiles(self, configuration: Configuration) -> float:
        reach_mm = np.multiply(configuration.patch_size, configuration.spacing_mm)
        return math.prod(np.maximum(1, self.extent_mm[-len(reach_mm) :] / reach_mm).tolist())


@dataclass(frozen=True, slots=True)
class _Shapes:
    extent_mm: NDArray
    chords_mm: dict[int, NDArray]
    offsets: dict[int, NDArray]


def survey_labels(positives: Sequence[Case], data: DataPlan) -> Survey:
    picked = positives[:: -(-len(positives) // _MOST_CASES)]
    start_s = time.monotonic()
    measured = [shapes for shapes in run_cases(lambda case: _measure(case, data), picked, stage="")[0] if shapes]
    if not measured:
        return Survey((1e-3,) * 3, (1e-3,) * 3, (True,) * 3)
    chords_mm, offsets = defaultdict(list), defaultdict(list)
    for shapes in measured:
        for label in shapes.chords_mm:
            chords_mm[label].append(shapes.chords_mm[label])
            offsets[label].append(shapes.offsets[label])
    agreement = [np.mean(np.sign(each) * (np.abs(each) > _LEAST_SIDE_OFFSETS), axis=0) for each in offsets.values()]
    return Survey(
        tuple(np.min([np.median(each, axis=0) for each in chords_mm.values()], axis=0).tolist()),
        tuple(np.median([shapes.extent_mm for shapes in measured], axis=0).tolist()),
        tuple(bool(share >= _LEAST_AGREEMENT) for share in np.abs(agreement).max(axis=(0, 1))),
        (time.monotonic() - start_s) / len(picked),
    )


def _measure(case: Case, data: DataPlan) -> _Shapes | None:
    mask = case.read_mask(case.read_image().grid)
    labels = np.where(mask.labels == data.ignore_label, 0, mask.labels) if data.ignore_label else mask.labels
    order = axis_order(mask.grid, data)
    whole = order.apply(labels)
    box = bounding_box(whole)
    if box is None:
        return None
    labels, spacing_mm = np.pad(whole[box.slices], 1), np.array(mask.grid.spacing_mm)[list(order.source)]
    entries = [count_labels(labels * (labels != np.roll(labels, 1, axis))) for axis in range(3)]
    sizes = count_labels(labels)
    boxes = ndimage.find_objects(np.searchsorted([0, *sizes], labels))
    centres = np.array([[(part.start + part.stop) / 2 - 1 for part in own] for own in boxes])
    offsets = np.stack([centres / box.shape, (centres + box.start) / whole.shape], axis=1) - 0.5
    return _Shapes(
        spacing_mm * box.shape,
        {label: size * spacing_mm / [counts[label] for counts in entries] for label, size in sizes.items()},
        dict(zip(sizes, offsets, strict=True)),
    )
