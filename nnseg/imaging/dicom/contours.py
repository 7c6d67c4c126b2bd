"""From polygons to pixels and back. Points are (row, column), with whole numbers at pixel centres."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Shape
from nnseg.imaging.structures import Patch

_ON_CENTRE: Final = 0.01
# Outlines run just inside their pixels' edges. A reader that tests pixel centres and one that rounds each point to
# a pixel then find the same pixels, and the area is all but exact.
_REACH: Final = 0.48
_STEPS: Final = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])  # Clockwise, along a pixel's top, right, bottom and left.
_OUTWARD: Final = np.roll(_STEPS, 1, axis=0)


def fill(polygons: Sequence[NDArray], index: int, shape: Shape) -> Patch | None:
    """Return the pixels whose centres lie inside an odd number of one slice's polygons."""
    polygons = list({polygon.tobytes(): _snapped(polygon) for polygon in polygons}.values())  # A copy would cancel out.
    points = np.concatenate(polygons)
    start = np.clip(np.floor(points.min(axis=0)), 0, shape).astype(int)
    size = np.clip(np.ceil(points.max(axis=0)) + 1, 0, shape).astype(int) - start
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    filled = _inside(points - start, ends - start, size)
    marked = np.concatenate([_centres_on_edges(points, ends), *map(_pixels_of_tiny, polygons)]).astype(int) - start
    filled[*marked[((marked >= 0) & (marked < size)).all(axis=1)].T] = True
    return Patch(index, int(start[0]), int(start[1]), filled).cropped()


def trace(patch: Patch) -> Iterator[NDArray[np.float64]]:
    """Yield simple polygons around the patch's pixels. A hairline slit opens each hole, so none lies inside another."""
    filled = np.pad(patch.filled, 1)
    is_open = np.stack([filled & ~np.roll(filled, -outward, axis=(0, 1)) for outward in _OUTWARD], axis=-1)
    _slit_holes(filled, is_open)
    edges = np.flatnonzero(is_open)
    *place, sides = np.unravel_index(edges, is_open.shape)
    pixels = np.transpose(place)
    # From each edge: turn right around the same pixel, else go straight on, else turn left.
    right, left, ahead = (sides + 1) % 4, (sides - 1) % 4, pixels + _STEPS[sides]
    ways = [(*pixels.T, right), (*ahead.T, sides), (*(ahead + _OUTWARD[sides]).T, left)]
    way = np.argmax([is_open[each] for each in ways], axis=0)
    following = np.searchsorted(edges, np.choose(way, [np.ravel_multi_index(each, is_open.shape) for each in ways]))
    along = np.where(way == 0, _REACH, 1 - _REACH)[:, None]
    corners = pixels + _REACH * _OUTWARD[sides] + along * _STEPS[sides] + (patch.row - 1, patch.column - 1)
    for loop in _loops(following.tolist()):
        yield corners[loop[way[loop] != 1]]


def _snapped(points: NDArray) -> NDArray:
    whole = np.rint(points)
    return whole if np.abs(points - whole).max() < _ON_CENTRE else points


def _counted(counts: NDArray) -> tuple[NDArray, NDArray]:
    """Return each i `counts[i]` times, and beside it 0, 1, ..."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _inside(starts: NDArray, ends: NDArray, size: NDArray) -> NDArray[np.bool_]:
    first, stop = np.clip(np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)), 0, size[0]).astype(int)
    edges, counts = _counted(stop - first)
    rows, start, run = first[edges] + counts, starts[edges], (ends - starts)[edges]
    columns = np.clip(np.ceil(start[:, 1] + (rows - start[:, 0]) * run[:, 1] / run[:, 0]), 0, size[1]).astype(int)
    crossings = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _centres_on_edges(starts: NDArray, ends: NDArray) -> NDArray:
    """Some programs draw through the centres of a structure's outermost pixels."""
    on_centres = ((starts % 1 == 0) & (ends % 1 == 0)).all(axis=1)
    starts, runs = starts[on_centres].astype(int), (ends - starts)[on_centres].astype(int)
    counts = np.maximum(np.gcd(*runs.T), 1)
    edges, steps = _counted(counts + 1)
    return starts[edges] + runs[edges] // counts[edges, None] * steps[:, None]


def _pixels_of_tiny(polygon: NDArray) -> NDArray:
    """A point, a line or a speck within one pixel encloses no centre, yet somebody drew it."""
    if len(polygon) > 3 and (polygon[0] == polygon[-1]).all():
        polygon = polygon[:-1]
    pixels = np.rint(polygon)
    if (pixels == pixels[0]).all():
        return pixels[:1]
    if len(polygon) == 2 or (len(polygon) == 3 and (polygon[0] == polygon[2]).all()):
        return np.rint(np.linspace(pixels[0], pixels[1], int(np.abs(pixels[1] - pixels[0]).max()) + 1))
    return pixels[:0]


def _slit_holes(filled: NDArray, is_open: NDArray) -> None:
    from scipy import ndimage

    holes, _ = ndimage.label(~filled, np.ones((3, 3)))
    for number, (rows, columns) in enumerate(ndimage.find_objects(holes)[1:], start=2):
        row, column = rows.start - 1, columns.start + np.argmax(holes[rows.start, columns] == number)
        while filled[row, column - 1] and filled[row, column]:
            is_open[row, column - 1, 1] = is_open[row, column, 3] = True
            row -= 1


def _loops(following: list[int]) -> Iterator[NDArray[np.int64]]:
    for edge in range(len(following)):
        loop = []
        while (after := following[edge]) >= 0:
            loop.append(edge)
            following[edge] = -1
            edge = after
        if loop:
            yield np.array(loop)
