"""Filling the convex hull of each component, with the voxels of scikit-image's `convex_hull_image`.

That hull goes around the centres of the voxels' faces, and holds each voxel whose centre lies in it or on it. So even
one voxel has a solid hull, and a flat component gets its 2D hull from the same code. Coordinates are doubled here,
which makes the faces' centres whole numbers.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.components import Components
from nnseg.imaging.runs import Runs, paint_runs
from nnseg.postprocessing.quickhull import BURIED, COLUMNS, CORNERS, NORMAL, OFFSET, Integers, hull_triangles
from nnseg.runtime.kernels import helper, kernel
from nnseg.runtime.parallel import map_ahead

# The first four are the tetrahedron that the hull starts from.
_FACE_CENTRES: Final = ((-1, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, -1, 0), (0, 0, -1))
_ROW_STEPS: Final = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0))
_BATCH_ROWS: Final = 1 << 16
_FIRST_TRIANGLES: Final = 1 << 18  # The table is doubled for a hull that needs more. Unused rows take no memory.


def fill_hulls(labels: NDArray, found: Components, chosen: NDArray[np.bool_], min_solidity: float = 0) -> None:
    """Give the background inside each `chosen` component's hull its label. Where hulls overlap, the lowest wins.

    A component that takes up less than `min_solidity` of its hull stays as it is.
    """
    starts, stops = found.corners()
    sides = (stops - starts).astype(np.int64)
    # Two voxels, or a full box, are their own hull.
    hollow = np.flatnonzero(chosen & (found.sizes > 2) & (found.sizes < sides.prod(axis=1)))
    if not len(hollow):
        return
    hollow = hollow[np.argsort(found.labels[hollow], kind="stable")]
    boxes, row_counts = np.hstack([starts[:, :2], sides[:, :2]]), sides[:, 0] * sides[:, 1]

    def hull_runs(numbers: Integers) -> tuple[Runs, NDArray]:
        counts = row_counts[numbers]
        spans = _hull_spans(found, numbers, boxes, counts)
        volumes = np.add.reduceat((spans[:, 3] - spans[:, 2]).clip(0), counts.cumsum() - counts, dtype=np.int64)
        spans[np.repeat(found.sizes[numbers] / volumes < min_solidity, counts), 2:] = 0
        return spans, np.repeat(found.labels[numbers], counts)

    batches = np.split(hollow, np.flatnonzero(np.diff(row_counts[hollow].cumsum() // _BATCH_ROWS)) + 1)
    for runs, values in map_ahead(hull_runs, batches) if batches[1:] else map(hull_runs, batches):
        paint_runs(labels, runs, values, background_only=True)


def _hull_spans(found: Components, numbers: Integers, boxes: Integers, row_counts: Integers) -> Runs:
    """Return one run, which may be empty, for each row of the box of each of these components."""
    most_runs = (found.bounds[numbers + 1] - found.bounds[numbers]).max()
    most_points, triangles = 2 * len(_FACE_CENTRES) * min(row_counts.max(), most_runs), _FIRST_TRIANGLES
    points, scratch = np.empty((most_points, 3), np.int64), np.empty(4 * most_points, np.int64)
    while True:
        spans, faces = np.zeros((row_counts.sum(), 4), np.int32), np.empty((triangles, COLUMNS), np.int64)
        if _span_hulls(spans, found.runs, found.bounds, numbers, boxes, points, faces, scratch):
            return spans
        triangles *= 2


@kernel(lambda spans, *_: 80_000 * len(spans))
def _span_hulls(
    all_spans: Runs,
    runs: Runs,
    bounds: Integers,
    numbers: Integers,
    boxes: Integers,
    points: Integers,
    faces: Integers,
    scratch: Integers,
) -> bool:
    """Return False if `faces` is too short. Below here, slices and rows count from the corner of a component's box."""
    done = 0
    for number in numbers:
        front, top, depth, height = boxes[number, 0], boxes[number, 1], boxes[number, 2], boxes[number, 3]
        spans = all_spans[done : done + depth * height]
        done += len(spans)
        for row in range(len(spans)):
            spans[row, 0], spans[row, 1] = front + row // height, top + row % height
        for run in range(bounds[number], bounds[number + 1]):
            row = (runs[run, 0] - front) * height + runs[run, 1] - top
            if not spans[row, 3]:
                spans[row, 2] = runs[run, 2]
            spans[row, 3] = runs[run, 3]
        count = hull_triangles(points[: _outer_points(spans, depth, height, points)], faces, scratch)
        if not count:
            return False
        for face in range(count):
            if not faces[face, BURIED] and faces[face, NORMAL + 2]:
                _trace(faces, face, points, spans, height)
    return True


@helper
def _outer_points(spans: Runs, depth: int, height: int, points: Integers) -> int:
    """List the face centres that can be corners of the hull, and return their number."""
    count = 0
    for row in range(len(spans)):
        z, y = row // height, row % height
        for side in range(2):
            if not spans[row, 3] or not _juts_out(spans, depth, height, z, y, side):
                continue
            x = spans[row, 2 + side] - side
            for dz, dy, dx in _FACE_CENTRES:
                beside = row + dz * height + dy
                is_in_box = 0 <= z + dz < depth and 0 <= y + dy < height
                # A face against a voxel of the hull lies inside it.
                if count < 4 or not (is_in_box and spans[beside, 2] <= x + dx < spans[beside, 3]):
                    points[count, 0], points[count, 1], points[count, 2] = 2 * z + dz, 2 * y + dy, 2 * x + dx
                    count += 1
    return count


@helper
def _juts_out(spans: Runs, depth: int, height: int, z: int, y: int, side: int) -> bool:
    """Return whether this end of a row lies beyond the midpoint of the ends of each two rows on either side of it."""
    row = z * height + y
    for dz, dy in _ROW_STEPS:
        step = dz * height + dy
        if dz <= z < depth - dz and abs(dy) <= y < height - abs(dy) and spans[row - step, 3] and spans[row + step, 3]:
            bulge = 2 * spans[row, 2 + side] - spans[row - step, 2 + side] - spans[row + step, 2 + side]
            if (bulge if side else -bulge) <= 0:
                return False
    return True


@helper
def _trace(faces: Integers, face: int, points: Integers, spans: Runs, height: int) -> None:
    """Set one end of the span of every row that passes through this triangle."""
    a, b, c = faces[face, CORNERS], faces[face, CORNERS + 1], faces[face, CORNERS + 2]
    by_slice, by_row, across = faces[face, NORMAL], faces[face, NORMAL + 1], faces[face, NORMAL + 2]
    if across < 0:
        b, c = c, b
    lowest, highest = min(points[a, 0], points[b, 0], points[c, 0]), max(points[a, 0], points[b, 0], points[c, 0])
    for z in range((lowest + 1) // 2, highest // 2 + 1):
        first, last = 0, height - 1
        for start, end in ((a, b), (b, c), (c, a)):
            # The triangle lies to the left of each edge: rise * 2y >= limit.
            rise = points[end, 0] - points[start, 0]
            limit = rise * points[start, 1] + (points[end, 1] - points[start, 1]) * (2 * z - points[start, 0])
            if rise > 0:
                first = max(first, -(-limit // (2 * rise)))
            elif rise < 0:
                last = min(last, limit // (2 * rise))
        for y in range(first, last + 1):
            steps = (faces[face, OFFSET] - 2 * (z * by_slice + y * by_row)) // (2 * abs(across))
            if across > 0:
                spans[z * height + y, 3] = steps + 1
            else:
                spans[z * height + y, 2] = -steps
