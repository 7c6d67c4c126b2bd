"""The connected components of every label of a label map, found in one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.runs import Runs, find_runs, paint_runs
from nnseg.runtime.kernels import helper, kernel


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
        order, bounds = np.empty(len(runs), np.int64), np.zeros(len(runs) + 2, np.int64)
        bounds = bounds[: _sort_by_root(_parents(runs, values, diagonal, by_slice), order, bounds) + 1].copy()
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


def _parents(runs: Runs, values: NDArray, diagonal: bool, by_slice: bool) -> NDArray[np.int64]:
    """Return, for each run, an earlier run of its component, or itself for the first."""
    # The runs are laid along one line, with an empty row after each slice and two empty columns after each row.
    height, width = (int(runs[:, column].max(initial=0)) + 2 for column in (1, 3))
    offsets = (runs[:, 0] * np.int64(height) + runs[:, 1]) * width
    rows_back = [1] if by_slice else [1, height, height - 1, height + 1] if diagonal else [1, height]
    parents, steps = np.arange(len(runs)), np.array(rows_back) * width
    _join(offsets + runs[:, 2], offsets + runs[:, 3], values.astype(np.uint32), steps, int(diagonal), parents)
    return parents


@kernel(lambda starts, stops, values, steps, *_: 700 * len(starts) * len(steps))
def _join(starts: NDArray, stops: NDArray, values: NDArray, steps: NDArray, reach: int, parents: NDArray) -> None:
    for run in range(1, len(starts)):
        if stops[run - 1] == starts[run] and values[run - 1] == values[run]:
            parents[run] = parents[run - 1]
    for step in steps:
        first = 0
        for run in range(len(starts)):
            low, high = starts[run] - step - reach, stops[run] - step + reach
            while stops[first] <= low:
                first += 1
            other = first
            while starts[other] < high:
                if values[other] == values[run] and parents[other] != parents[run]:
                    one, two = _root(parents, run), _root(parents, other)
                    parents[one] = parents[two] = one if one < two else two
                other += 1


@helper
def _root(parents: NDArray[np.int64], run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel(lambda parents, *_: 500 * len(parents))
def _sort_by_root(parents: NDArray[np.int64], order: NDArray[np.int64], bounds: NDArray[np.int64]) -> int:
    """Fill in the order that sorts the runs by component, and where each starts in it. Return their number."""
    numbers, count = parents, 0
    for run in range(len(parents)):
        if parents[run] == run:
            numbers[run] = count
            count += 1
        else:
            numbers[run] = numbers[parents[run]]
        bounds[numbers[run] + 2] += 1
    for number in range(count):
        bounds[number + 2] += bounds[number + 1]
    for run in range(len(numbers)):
        order[bounds[numbers[run] + 1]] = run
        bounds[numbers[run] + 1] += 1
    return count
