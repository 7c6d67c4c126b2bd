"""Quickhull (Barber, Dobkin and Huhdanpaa 1996) on whole numbers, where every test of a side is exact.

A call of Qhull costs more than this takes for a small lesion, and a noisy mask has 100,000 of them.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.kernels import helper

Integers = NDArray[np.int64]

# The columns of a table of triangles. Edge `n` runs from corner `n` to the next, anticlockwise as seen from outside.
CORNERS: Final = 0
NORMAL: Final = 3  # Points outward.
OFFSET: Final = 6  # The normal times any point of the plane.
BURIED: Final = 7  # 1 once the hull has grown past the triangle.
_NEIGHBOURS: Final = 8  # Across each edge.
_OUTSIDE: Final = 11  # The head of a linked list of points above the triangle, or -1.
COLUMNS: Final = 12

_TETRAHEDRON: Final = ((0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3))
_TETRAHEDRON_NEIGHBOURS: Final = ((3, 2, 1), (0, 2, 3), (0, 3, 1), (0, 1, 2))


@helper
def hull_triangles(points: Integers, faces: Integers, scratch: Integers) -> int:
    """Fill the table of triangles and return their number, or 0 if the table is too short.

    Points 1, 2 and 3, as seen from point 0, must be a right-handed triple. `scratch` holds four numbers for each point.
    """
    size = len(points)
    # By Euler's formula, a hull has fewer than two triangles for each point.
    following, face_from, seen = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for point in range(size):
        following[point] = point - 1
    count = 0
    for corners in _TETRAHEDRON:
        _set_face(faces, count, points, corners[0], corners[1], corners[2])
        for edge in range(3):
            faces[count, _NEIGHBOURS + edge] = _TETRAHEDRON_NEIGHBOURS[count][edge]
        count += 1
    face = count - 4
    _share_out(faces, face, count, points, following, size - 1)
    while face < count:
        if not faces[face, BURIED] and faces[face, _OUTSIDE] >= 0:
            apex = _farthest(faces, face, points, following)
            buried = seen[: _bury_visible(faces, face, points, apex, seen)]
            if count + len(buried) + 2 > len(faces):
                return 0
            first, count = count, _add_cone(faces, count, buried, points, apex, face_from)
            for old in buried:
                _share_out(faces, first, count, points, following, faces[old, _OUTSIDE])
        face += 1
    return count


@helper
def _set_face(faces: Integers, face: int, points: Integers, a: int, b: int, c: int) -> None:
    faces[face, CORNERS], faces[face, CORNERS + 1], faces[face, CORNERS + 2] = a, b, c
    faces[face, OFFSET], faces[face, BURIED], faces[face, _OUTSIDE] = 0, 0, -1
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        normal = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
        normal -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
        faces[face, NORMAL + axis] = normal
        faces[face, OFFSET] += normal * points[a, axis]


@helper
def _height(faces: Integers, face: int, points: Integers, point: int) -> int:
    return (
        faces[face, NORMAL] * points[point, 0]
        + faces[face, NORMAL + 1] * points[point, 1]
        + faces[face, NORMAL + 2] * points[point, 2]
        - faces[face, OFFSET]
    )


@helper
def _share_out(faces: Integers, first: int, stop: int, points: Integers, following: Integers, point: int) -> None:
    """Move each point of a linked list to the first of these triangles that it lies above. The others are inside."""
    while point >= 0:
        after = following[point]
        for face in range(first, stop):
            if _height(faces, face, points, point) > 0:
                following[point] = faces[face, _OUTSIDE]
                faces[face, _OUTSIDE] = point
                break
        point = after


@helper
def _farthest(faces: Integers, face: int, points: Integers, following: Integers) -> int:
    point = farthest = faces[face, _OUTSIDE]
    most = 0
    while point >= 0:
        height = _height(faces, face, points, point)
        if height > most:
            farthest, most = point, height
        point = following[point]
    return farthest


@helper
def _bury_visible(faces: Integers, face: int, points: Integers, apex: int, seen: Integers) -> int:
    """Bury the triangles that `apex` lies above, list them in `seen`, and return their number."""
    seen[0], faces[face, BURIED] = face, 1
    done, count = 0, 1
    while done < count:
        for edge in range(3):
            other = faces[seen[done], _NEIGHBOURS + edge]
            if not faces[other, BURIED] and _height(faces, other, points, apex) > 0:
                seen[count], faces[other, BURIED] = other, 1
                count += 1
        done += 1
    return count


@helper
def _add_cone(faces: Integers, first: int, buried: Integers, points: Integers, apex: int, face_from: Integers) -> int:
    """Join `apex` to the rim of the buried triangles, and return the new number of triangles."""
    count = first
    for old in buried:
        for edge in range(3):
            kept = faces[old, _NEIGHBOURS + edge]
            if faces[kept, BURIED]:
                continue
            start, end = faces[old, CORNERS + edge], faces[old, CORNERS + (edge + 1) % 3]
            _set_face(faces, count, points, start, end, apex)
            faces[count, _NEIGHBOURS] = kept
            for kept_edge in range(3):
                if faces[kept, CORNERS + kept_edge] == end:
                    faces[kept, _NEIGHBOURS + kept_edge] = count
            face_from[start] = count
            count += 1
    for face in range(first, count):
        after = face_from[faces[face, CORNERS + 1]]
        faces[face, _NEIGHBOURS + 1], faces[after, _NEIGHBOURS + 2] = after, face
    return count
