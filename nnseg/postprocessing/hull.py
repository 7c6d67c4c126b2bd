"""Filling the convex hull of each component, with the voxels of scikit-image's `convex_hull_image`.

That hull goes around the centres of the voxels' faces, and holds each voxel whose centre lies in it or on it. So even
one voxel has a solid hull, and a flat component gets its 2D hull from the same code. Coordinates are doubled here,
which makes the faces' centres whole numbers.
"""

from typing import Final

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nnseg.imaging.components import Components
from nnseg.imaging.runs import Runs
from nnseg.postprocessing.quickhull import BURIED, CORNERS, NORMAL, OFFSET, Integers, hull_triangles

# The first four are the tetrahedron that the hull starts from.
_FACE_CENTRES: Final = np.array([[-1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, -1, 0], [0, 0, -1]])
_ROW_STEPS: Final = np.array([[0, 1], [1, 0], [1, 1], [1, -1], [0, 2], [2, 0]])


def fill_hulls(labels: NDArray, found: Components, chosen: NDArray[np.bool_], min_solidity: float = 0) -> None:
    """Give the background inside each `chosen` component's hull its label. Where hulls overlap, the lowest wins.

    A component that takes up less than `min_solidity` of its hull stays as it is.
    """
    starts, stops = found.corners()
    # Two voxels, or a full box, are their own hull.
    hollow = np.flatnonzero(chosen & (found.sizes > 2) & (found.sizes < np.prod(stops - starts, axis=1)))
    if len(hollow):
        hollow = hollow[np.argsort(found.labels[hollow], kind="stable")]
        boxes = np.hstack([starts, stops], dtype=np.int64)
        _fill(labels, found.runs, found.bounds, hollow, boxes, float(min_solidity))


@njit(cache=True, nogil=True)
def _fill(labels: NDArray, runs: Runs, bounds: Integers, numbers: Integers, boxes: Integers, solidity: float) -> None:
    for number in numbers:
        own, box = runs[bounds[number] : bounds[number + 1]], boxes[number]
        label = labels[own[0, 0], own[0, 1], own[0, 2]]
        spans = _hull_spans(own, box)
        if solidity and (own[:, 3] - own[:, 2]).sum() / np.maximum(spans[:, :, 1] - spans[:, :, 0], 0).sum() < solidity:
            continue
        for z in range(spans.shape[0]):
            for y in range(spans.shape[1]):
                line = labels[box[0] + z, box[1] + y, box[2] + spans[z, y, 0] : box[2] + spans[z, y, 1]]
                for x in range(len(line)):
                    line[x] = line[x] if line[x] else label


@njit(cache=True, nogil=True)
def _hull_spans(runs: Runs, box: Integers) -> Integers:
    """Return the start and stop of the hull in each (slice, row) of the box, counted from the box's corner."""
    spans = np.zeros((box[3] - box[0], box[4] - box[1], 2), np.int64)
    for run in range(len(runs)):
        z, y = runs[run, 0] - box[0], runs[run, 1] - box[1]
        if not spans[z, y, 1]:
            spans[z, y, 0] = runs[run, 2] - box[2]
        spans[z, y, 1] = runs[run, 3] - box[2]
    points = _outer_points(spans, min(2 * len(runs), spans.size))
    faces = hull_triangles(points)
    for face in range(len(faces)):
        if not faces[face, BURIED] and faces[face, NORMAL + 2]:
            _trace(faces[face], points, spans)
    return spans


@njit(cache=True, nogil=True)
def _outer_points(spans: Integers, most_voxels: int) -> Integers:
    """Return the face centres of the voxels that can be corners of the hull."""
    points = np.empty((6 * most_voxels, 3), np.int64)
    count = 0
    for z in range(spans.shape[0]):
        for y in range(spans.shape[1]):
            for side in range(2):
                if spans[z, y, 1] and _juts_out(spans, z, y, side):
                    for centre in range(6):
                        points[count, 0] = 2 * z + _FACE_CENTRES[centre, 0]
                        points[count, 1] = 2 * y + _FACE_CENTRES[centre, 1]
                        points[count, 2] = 2 * (spans[z, y, side] - side) + _FACE_CENTRES[centre, 2]
                        count += 1
    return points[:count]


@njit(cache=True, nogil=True)
def _juts_out(spans: Integers, z: int, y: int, side: int) -> bool:
    """Return whether this end of a row lies beyond the midpoint of the ends of each two rows on either side of it."""
    for pair in range(len(_ROW_STEPS)):
        dz, dy = _ROW_STEPS[pair, 0], _ROW_STEPS[pair, 1]
        inside = dz <= z < spans.shape[0] - dz and abs(dy) <= y < spans.shape[1] - abs(dy)
        if inside and spans[z - dz, y - dy, 1] and spans[z + dz, y + dy, 1]:
            bulge = 2 * spans[z, y, side] - spans[z - dz, y - dy, side] - spans[z + dz, y + dy, side]
            if (bulge if side else -bulge) <= 0:
                return False
    return True


@njit(cache=True, nogil=True)
def _trace(face: Integers, points: Integers, spans: Integers) -> None:
    """Set one end of the span of every row that passes through this triangle."""
    a, b, c = face[CORNERS], face[CORNERS + 1], face[CORNERS + 2]
    across = face[NORMAL + 2]
    if across < 0:
        b, c = c, b
    lowest, highest = min(points[a, 0], points[b, 0], points[c, 0]), max(points[a, 0], points[b, 0], points[c, 0])
    for z in range((lowest + 1) // 2, highest // 2 + 1):
        first, last = 0, spans.shape[1] - 1
        for start, end in ((a, b), (b, c), (c, a)):
            # The triangle lies to the left of each edge: rise * 2y >= limit.
            rise = points[end, 0] - points[start, 0]
            limit = rise * points[start, 1] + (points[end, 1] - points[start, 1]) * (2 * z - points[start, 0])
            if rise > 0:
                first = max(first, -(-limit // (2 * rise)))
            elif rise < 0:
                last = min(last, limit // (2 * rise))
        for y in range(first, last + 1):
            steps = (face[OFFSET] - 2 * (z * face[NORMAL] + y * face[NORMAL + 1])) // (2 * abs(across))
            if across > 0:
                spans[z, y, 1] = steps + 1
            else:
                spans[z, y, 0] = -steps
