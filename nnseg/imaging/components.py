"""The connected components of every label of a label map, found in one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nnseg.imaging.runs import Runs, find_runs, paint_runs


@dataclass(frozen=True, slots=True, eq=False)
class Components:
    """Component `n` has the label `labels[n]`, `sizes[n]` voxels, and the runs `runs[bounds[n] : bounds[n + 1]]`."""

    runs: Runs
    bounds: NDArray[np.int64]
    labels: NDArray
    sizes: NDArray[np.int64]
    order: NDArray[np.int64]  # Where each run stood before the runs were sorted by component.

    @classmethod
    def of_runs(cls, runs: Runs, values: NDArray, *, diagonal: bool = True, by_slice: bool = False) -> Self:
        """Join the runs of equal value that touch. They must be in the array's order."""
        order, bounds = _grouped(_roots(runs, values.astype(np.uint32), int(diagonal), by_slice))
        runs = runs.take(order, axis=0)
        sizes = np.add.reduceat(runs[:, 3] - runs[:, 2], bounds[:-1], dtype=np.int64)
        return cls(runs, bounds, values[order[bounds[:-1]]], sizes, order)

    def __len__(self) -> int:
        return len(self.sizes)

    def for_runs(self, values: NDArray) -> NDArray:
        """Repeat each component's value for each of its runs."""
        return np.repeat(values, np.diff(self.bounds))

    def corners(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the start and the stop of each component's box, as two arrays of (component, axis)."""
        lowest, highest = (end.reduceat(self.runs, self.bounds[:-1]) for end in (np.minimum, np.maximum))
        return lowest[:, :3], highest[:, [0, 1, 3]] + np.array([1, 1, 0], np.int32)

    def erase(self, labels: NDArray, chosen: NDArray[np.bool_]) -> None:
        """Turn the `chosen` components into background in `labels`."""
        paint_runs(labels, self.runs[self.for_runs(chosen)], 0)


def find_components(labels: NDArray, *, by_slice: bool = False) -> Components:
    """Return the components of each label. Voxels that share a face, an edge or a corner are connected.

    >>> found = find_components(np.array([[[1, 0, 0, 1], [0, 1, 2, 0]]], dtype=np.uint8))
    >>> found.labels.tolist(), found.sizes.tolist()
    ([1, 1, 2], [2, 1, 1])
    """
    return Components.of_runs(*find_runs(labels), by_slice=by_slice)


@njit(cache=True, nogil=True)
def _roots(runs: Runs, values: NDArray, reach: int, by_slice: bool) -> NDArray[np.int64]:
    """Return, for each run, an earlier run of its component, or itself for the first."""
    parents = np.arange(len(runs))
    for run in range(1, len(runs)):
        abutting = _row_key(runs, run - 1) == _row_key(runs, run) and runs[run - 1, 3] == runs[run, 2]
        if abutting and values[run - 1] == values[run]:
            parents[run] = parents[run - 1]
    for slice_step, row_step in ((0, -1), (-1, 0), (-1, -1), (-1, 1)):
        if (slice_step and by_slice) or (slice_step and row_step and not reach):
            continue
        first = 0
        for run in range(len(runs)):
            row = _row_key(runs, run) + (slice_step << 32) + row_step
            while _row_key(runs, first) < row or (
                _row_key(runs, first) == row and runs[first, 3] + reach <= runs[run, 2]
            ):
                first += 1
            other = first
            while _row_key(runs, other) == row and runs[other, 2] < runs[run, 3] + reach:
                if values[other] == values[run]:
                    one, two = _root(parents, run), _root(parents, other)
                    parents[max(one, two)] = min(one, two)
                other += 1
    return parents


@njit(cache=True, nogil=True)
def _row_key(runs: Runs, run: int) -> int:
    return (runs[run, 0] << 32) + runs[run, 1]


@njit(cache=True, nogil=True)
def _root(parents: NDArray[np.int64], run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@njit(cache=True, nogil=True)
def _grouped(parents: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the order that sorts the runs by component, and where each component starts in it."""
    numbers, count = parents, 0
    for run in range(len(parents)):
        if parents[run] == run:
            numbers[run] = count
            count += 1
        else:
            numbers[run] = numbers[parents[run]]
    bounds = np.zeros(count + 2, np.int64)
    for number in numbers:
        bounds[number + 2] += 1
    for number in range(count):
        bounds[number + 2] += bounds[number + 1]
    order = np.empty(len(numbers), np.int64)
    for run in range(len(numbers)):
        order[bounds[numbers[run] + 1]] = run
        bounds[numbers[run] + 1] += 1
    return order, bounds[:-1]
