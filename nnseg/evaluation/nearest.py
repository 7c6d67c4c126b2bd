"""Exact distances from each of many points to the nearest of many others.

A k-d tree, like SciPy's, but each search starts from the answer to the one before. Boundary voxels come in raster
order, so that answer is nearly right and prunes almost the whole tree.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.kernels import helper, kernel, spares_numba

_LEAF_POINTS: Final = 32
# Each level halves one side of a box of voxels, and no side is longer than 2**32.
_MOST_DEPTH: Final = 128
_FIRST, _STOP, _CHILD = range(3)
_PAIRS_AT_ONCE: Final = 1 << 16


def nearest_distances(queries: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Both are (point, 3). `targets` holds at least one point.

    >>> nearest_distances(np.array([[0.0, 3, 4], [9, 9, 9]]), np.array([[0.0, 0, 0], [9, 9, 8]]))
    array([5., 1.])
    """
    if spares_numba(lambda: 2 * len(queries) * len(targets)):
        return _among_all_pairs(queries, targets)
    points, distances = np.array(targets, order="C"), np.empty(len(queries))
    # Only the rows that the tree needs, about one in ten, are ever touched and so take memory.
    boxes, nodes = np.empty((2 * len(points), 6)), np.empty((2 * len(points), 3), np.int64)
    _build(points, boxes, nodes)
    _search(np.ascontiguousarray(queries), points, boxes, nodes, np.empty(_MOST_DEPTH, np.int64), distances)
    return np.sqrt(distances, out=distances)


def _among_all_pairs(queries: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """|q - t|² is least where 2 q·t - |t|² is greatest, and that is one product of matrices."""
    near, far = queries - targets[0], targets - targets[0]
    left, right = np.column_stack([2 * near, -np.ones(len(near))]), np.vstack([far.T, np.vecdot(far, far)])
    parts = np.array_split(left, 1 + len(queries) * len(targets) // _PAIRS_AT_ONCE)
    nearest = np.concatenate([(part @ right).argmax(axis=1) for part in parts])
    return np.linalg.norm(queries - targets[nearest], axis=1)


@kernel()
def _build(points: NDArray, boxes: NDArray, nodes: NDArray) -> None:
    """Reorder `points` so that each node holds a range of them. A node's children are neighbours; a leaf has 0."""
    nodes[0, _FIRST], nodes[0, _STOP] = 0, len(points)
    node, count = 0, 1
    while node < count:
        first, stop = nodes[node, _FIRST], nodes[node, _STOP]
        widest = _fit_box(points, first, stop, boxes, node)
        nodes[node, _CHILD] = 0
        if stop - first > _LEAF_POINTS:
            split = _partition(points, first, stop, widest, (boxes[node, widest] + boxes[node, 3 + widest]) / 2)
            if first < split < stop:
                nodes[node, _CHILD] = count
                nodes[count, _FIRST], nodes[count, _STOP] = first, split
                nodes[count + 1, _FIRST], nodes[count + 1, _STOP] = split, stop
                count += 2
        node += 1


@helper
def _fit_box(points: NDArray, first: int, stop: int, boxes: NDArray, node: int) -> int:
    """Store the lowest and the highest corner, and return the longest axis."""
    z0 = y0 = x0 = np.inf
    z1 = y1 = x1 = -np.inf
    for index in range(first, stop):
        z, y, x = points[index, 0], points[index, 1], points[index, 2]
        z0, y0, x0, z1, y1, x1 = min(z0, z), min(y0, y), min(x0, x), max(z1, z), max(y1, y), max(x1, x)
    for column, value in enumerate((z0, y0, x0, z1, y1, x1)):
        boxes[node, column] = value
    return 0 if z1 - z0 >= max(y1 - y0, x1 - x0) else 1 if y1 - y0 >= x1 - x0 else 2


@helper
def _partition(points: NDArray, first: int, stop: int, axis: int, middle: float) -> int:
    split = first
    for index in range(first, stop):
        is_low = points[index, axis] <= middle
        for each in range(3):  # Swapping every time costs less than a branch that cannot be predicted.
            points[index, each], points[split, each] = points[split, each], points[index, each]
        split += is_low
    return split


@kernel()
def _search(queries: NDArray, points: NDArray, boxes: NDArray, nodes: NDArray, stack: NDArray, out: NDArray) -> None:
    nearest = 0
    for query in range(len(queries)):
        z, y, x = queries[query, 0], queries[query, 1], queries[query, 2]
        best = _squared_to_point(points, nearest, z, y, x)
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            reach = _squared_to_box(boxes, node, z, y, x)
            while reach < best and nodes[node, _CHILD]:
                child = nodes[node, _CHILD]
                left, right = _squared_to_box(boxes, child, z, y, x), _squared_to_box(boxes, child + 1, z, y, x)
                node, reach = child + (right < left), min(left, right)
                stack[depth] = child + (right >= left)
                depth += max(left, right) < best
            if reach < best:
                for index in range(nodes[node, _FIRST], nodes[node, _STOP]):
                    squared = _squared_to_point(points, index, z, y, x)
                    if squared < best:
                        best, nearest = squared, index
        out[query] = best


@helper
def _squared_to_point(points: NDArray, index: int, z: float, y: float, x: float) -> float:
    return (points[index, 0] - z) ** 2 + (points[index, 1] - y) ** 2 + (points[index, 2] - x) ** 2


@helper
def _squared_to_box(boxes: NDArray, node: int, z: float, y: float, x: float) -> float:
    dz = max(boxes[node, 0] - z, z - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dx = max(boxes[node, 2] - x, x - boxes[node, 5], 0.0)
    return dz * dz + dy * dy + dx * dx
