"""Which labels come in several pieces in the references, so that keeping the largest would delete real ones."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Final, Protocol

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.components import Components, find_components
from nnseg.imaging.image import Mask
from nnseg.runtime.parallel import run_cases

TOGETHER: Final = 0  # Stands for all labels taken together.

# A second piece below both limits is taken for a slip of the pen.
_LEAST_SHARE: Final = 0.05
_LEAST_VOXELS: Final = 50
_MOST_FURTHER: Final = 50  # A label that is scattered in one case in 17 shows in this many with 95% chance.


class Reference(Protocol):
    @property
    def name(self) -> str: ...

    def read_reference(self) -> Mask | None: ...


def scattered_labels(labels: NDArray) -> frozenset[int]:
    """Return the labels that have a second sizeable component, and TOGETHER if their union has.

    >>> sorted(scattered_labels(np.array([[[1, 2, 1]]], np.uint8))), sorted(scattered_labels(np.array([[[1, 0, 2]]])))
    ([1], [0])
    """
    found = find_components(labels)
    scattered = {int(label) for label in np.unique(found.labels) if _has_second(found.sizes[found.labels == label])}
    if len(found) > 1:
        runs = found.runs[np.argsort(found.order)]
        scattered |= {TOGETHER} if _has_second(Components.of_runs(runs, np.ones(len(runs), np.uint8)).sizes) else set()
    return frozenset(scattered)


def _has_second(sizes: NDArray) -> bool:
    ordered = np.sort(sizes)
    return len(sizes) > 1 and bool(ordered[-2] >= min(_LEAST_VOXELS, _LEAST_SHARE * ordered[-1]))


class Scatter:
    """`known` holds the scattered labels of each case. `further` references are read only if those do not decide."""

    def __init__(self, known: Mapping[str, frozenset[int]], further: Sequence[Reference]) -> None:
        self._known, self._further = known, further

    def witness(self, label: int) -> str | None:
        """Return a case whose reference has `label` in several pieces."""
        return _first_with(label, self._known) or _first_with(label, self._read_further)

    @cached_property
    def _read_further(self) -> dict[str, frozenset[int]]:
        def read(reference: Reference) -> tuple[str, frozenset[int]]:
            mask = reference.read_reference()
            return reference.name, scattered_labels(mask.labels) if mask else frozenset()

        spread = self._further[:: 1 + max(0, len(self._further) - 1) // _MOST_FURTHER]
        return dict(run_cases(read, spread, stage="Reading references")[0])


def _first_with(label: int, cases: Mapping[str, frozenset[int]]) -> str | None:
    return next((name for name, labels in cases.items() if label in labels), None)
