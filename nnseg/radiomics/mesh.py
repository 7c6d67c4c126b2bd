"""The area, volume and diameters of a region's marching-cubes mesh, which is measured without being built."""

import itertools
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.runtime.kernels import kernel, unsigned

# The triangles of the corner patterns 1 to 127, each as three edge numbers in hexadecimal. Pattern 255 - n has those
# of n, turned over. Marching cubes leaves open how a bent polygon is cut and how an ambiguous face is joined. Of all
# the ways, these are the ones that give the area and volume that PyRadiomics reports for that one cube.
_PATTERNS: Final = """
210 340 321342 651 250265 340651 642634653 573 210573 540574 521742572 631673 230273267 140674164 642674 892
810891 340892 391389348 651892 850865896 340651892 453465496489 892573 810891573 540574892 591589548574
631673892 830673863896 140674164892 674864896 a84 210a84 3803a8 a21a823a1 651a84 250265a84 3803a8651
6823a8638653 573a84 210573a84 5805a857a 5215825a857a 631673a84 230273267a84 1801a817a167 7827a8672 4924a9
410a914a1 3203923a9 3913a9 6514924a9 4504654964a9 3203923a9651 953965a93 4924a9573 410a914a1573 520a925a257a
a915a157a 6316734924a9 730670960a904a0 920a907a0670160 7967a9 9b6 b10b612b029b 3409b6 b613b129b42b34b 9519b5
b502b029b 140534b549b4194 9429349539b5 9739b7593569 2302732b729b561 9409749b7590569 5617429729b7 9319739b7
2302732b729b 140b741b419b 7429729b7 8628b6 b10b618b0 3203623b638b348 3618b6386348 2518b5285 8508b5 1204538b5485
4538b5485 362356832b738b3 b30b738b0561 5205628748b7 5618748b7 2312732b728b b30b738b0 1208748b7 8748b7
684698a64ab6 4104614b64ab982 680698360ab63a6 a61ab63a1982 4514b54ab941984 b504b04ab982 180198a53ab5 982a53ab5
543584598569ab7 430561982ab7 580598569ab7 561982ab7 931943984ab7 430982ab7 180198ab7 982ab7 4624b64ab
4104614b64ab 320b623b23ab a61ab63a1 251ab52a524a b504b04ab 120a53ab5 a53ab5 462456435ab7 430561ab7 520562ab7
561ab7 231243ab7 430ab7 120ab7 ab7
"""


@dataclass(frozen=True, slots=True)
class Mesh:
    area_mm2: float
    volume_mm3: float
    diameter_mm: float
    plane_diameters_mm: tuple[float, ...]  # Within the planes across each array axis.


def _triangle_table() -> tuple[NDArray, NDArray, NDArray]:
    """Return each triangle's pattern, its outward normal (twice its area long) and its corners' determinant."""
    corners = np.array(list(itertools.product((0, 1), repeat=3)))
    edges = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
    words = dict(enumerate(_PATTERNS.split(), start=1))
    words |= {255 - pattern: word[::-1] for pattern, word in words.items()}
    patterns = np.repeat(list(words), [len(word) // 3 for word in words.values()])
    points = corners[edges].mean(axis=1)[[int(digit, 16) for digit in "".join(words.values())]].reshape(-1, 3, 3)
    return patterns, np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]), np.linalg.det(points)


_PATTERN_OF, _NORMALS, _DETERMINANTS = _triangle_table()
# A triangle moved by p has the determinant d + p . normal, so a pattern's count and summed places give its volume.
_VOLUME_TERMS: Final = np.zeros((256, 4))
np.add.at(_VOLUME_TERMS, _PATTERN_OF, np.column_stack([_DETERMINANTS, _NORMALS]) / 6)


def measure_mesh(inside: NDArray[np.bool_], *, spacing_mm: NDArray[np.float64]) -> Mesh:
    """`inside` is cropped tightly: where the mesh has a hole, at an ambiguous face, the origin affects the volume."""
    padded = np.zeros(np.add(inside.shape, 2), np.uint8)
    padded[1:-1, 1:-1, 1:-1] = inside
    tally = np.zeros((256, 4), np.int64)
    vertices = np.empty((6 * np.count_nonzero(inside) + 1, 3), np.int32)
    vertices = vertices[: _march(padded, tally, vertices)]
    voxel_mm3 = spacing_mm.prod()
    areas_mm2 = np.sqrt(_NORMALS**2 @ (voxel_mm3 / spacing_mm) ** 2) / 2
    *planes_mm, diameter_mm = _diameters_mm(vertices, padded.shape, spacing_mm / 2)
    volume_mm3 = (tally * _VOLUME_TERMS).sum() * voxel_mm3
    return Mesh(float(areas_mm2 @ tally[_PATTERN_OF, 0]), float(volume_mm3), diameter_mm, tuple(planes_mm))


def _diameters_mm(vertices: NDArray, shape: tuple[int, ...], step_mm: NDArray) -> list[float]:
    """Return the three diameters within planes, then the one in space.

    The farthest pair lies on the convex hull, and a corner of that is a corner of the hull in each plane through it.
    """
    places_mm = np.ascontiguousarray(vertices.T) * step_mm[:, None]
    hull_counts = np.zeros(len(vertices), np.int8)
    diameters_mm = []
    for axis in range(3):
        ends = np.full((2 * shape[axis], 2, 2 * shape[(axis + 1) % 3]), -1, np.int32)
        corners, stops = np.empty(ends.size, np.int32), np.empty(len(ends), np.int64)
        _plane_hulls(vertices, axis, ends, corners, stops)
        corners = corners[: stops[-1]]
        hull_counts[corners] += 1
        diameters_mm.append(_farthest(places_mm.take(corners, axis=1), stops))
    candidates_mm = places_mm.take(np.flatnonzero(hull_counts == 3), axis=1)
    return [*diameters_mm, _farthest(candidates_mm, np.array(candidates_mm.shape[1:], np.int64))]


@kernel(lambda padded, *_: 700 * padded.size)
def _march(padded: NDArray, tally: NDArray, vertices: NDArray) -> int:
    """Count each corner pattern and sum its places. List the vertices, in half voxels, and return their number."""
    found = 0
    for z in range(padded.shape[0] - 1):
        for y in range(padded.shape[1] - 1):
            pattern = 0
            for x in range(padded.shape[2] - 1):
                upper = padded[z, y, x + 1] * 2 + padded[z, y + 1, x + 1] * 8
                lower = padded[z + 1, y, x + 1] * 32 + padded[z + 1, y + 1, x + 1] * 128
                pattern = (pattern >> 1 & 85) + int(upper + lower)
                if pattern == 0 or pattern == 255:
                    continue
                tally[pattern, 0] += 1
                tally[pattern, 1] += z
                tally[pattern, 2] += y
                tally[pattern, 3] += x
                for axis in range(3):
                    vertices[found, 0] = 2 * z
                    vertices[found, 1] = 2 * y
                    vertices[found, 2] = 2 * x
                    vertices[found, axis] += 1
                    found += (pattern ^ pattern >> (4 >> axis)) & 1
    return found


@kernel(lambda vertices, axis, ends, *_: 300 * (len(vertices) + ends.size))
def _plane_hulls(vertices: NDArray, axis: int, ends: NDArray, corners: NDArray, stops: NDArray) -> None:
    """List the corners of the hull in each plane across `axis`, by Andrew's monotone chain."""
    across, along = (axis + 1) % 3, (axis + 2) % 3
    for index in range(vertices.shape[0]):  # They come in rising order along every line.
        plane, line = vertices[index, axis], vertices[index, across]
        if ends[plane, 0, line] < 0:
            ends[plane, 0, line] = index
        ends[plane, 1, line] = index
    top = 0
    for plane in range(ends.shape[0]):
        for side in range(2):
            bottom = top
            for line in range(ends.shape[2]):
                new = ends[plane, side, line]
                if new < 0:
                    continue
                while top - bottom >= 2:
                    old, last = corners[top - 2], corners[top - 1]
                    turn = (vertices[last, across] - vertices[old, across]) * (
                        vertices[new, along] - vertices[old, along]
                    ) - (vertices[last, along] - vertices[old, along]) * (line - vertices[old, across])
                    if turn * (1 - 2 * side) > 0:
                        break
                    top -= 1
                corners[top] = new
                top += 1
        stops[plane] = top


@kernel(lambda places, stops: 200 * int((np.diff(stops, prepend=0) ** 2).sum()), fastmath=True)
def _farthest(places: NDArray, stops: NDArray) -> float:
    """Return the largest distance between two columns of `places` that share a group. Groups end at `stops`."""
    largest, start = 0.0, 0
    for group in range(stops.shape[0]):
        for first in range(start, stops[group]):
            for second in range(unsigned(start), unsigned(first)):
                dz = places[0, first] - places[0, second]
                dy = places[1, first] - places[1, second]
                dx = places[2, first] - places[2, second]
                squared = dz * dz + dy * dy + dx * dx
                if squared > largest:
                    largest = squared
        start = stops[group]
    return largest**0.5
