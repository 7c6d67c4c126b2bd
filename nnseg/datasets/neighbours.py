"""Finding neighbouring slices of one scan from their pixels, where nothing names the patient.

Two slices are alike if their edges lie in the same places. How alike strangers get differs with the kind of image, so
it is measured: a picture's best match in another class is nearly always another patient's.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.grouping import Groups

THUMBNAIL_PX: Final = 64
MOST_COMPARED: Final = 200_000  # Time grows with the square of the count.

_BLUR_PX: Final = (0.8, 3.0)
_BLOCK_VALUES: Final = 2**24
_NEAREST: Final = 16
_ROUNDS: Final = 3
_STRANGER_PERCENT: Final = 95
_STRANGER_DEVIATIONS: Final = 3  # Bounds the above where many patients have pictures in two classes.
_LIKENESS_BOUNDS: Final = (0.3, 0.7)
_SURE_MARGIN: Final = 0.15
# Shares of a class: what doubtful links may gather, what counts as all of it, and the parts that it is then cut into.
_DOUBTFUL_SHARE: Final = 0.2
_SWALLOWED_SHARE: Final = 0.7
_PART_SHARE: Final = 0.1

Link = tuple[float, int, int]  # Likeness, and the two pictures.


@dataclass(frozen=True, slots=True)
class Neighbours:
    """`swallowed` are the classes whose pictures are nearly all alike, so that they had to be cut into parts."""

    groups: NDArray[np.intp]
    least_likeness: float
    swallowed: tuple[int, ...]


def signatures(thumbnails: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return a unit vector for each (row, column) thumbnail. The product of two is their likeness, from -1 to 1."""
    fine, coarse = (_blur_matrix(sigma) for sigma in _BLUR_PX)
    vectors = np.empty((len(thumbnails), len(fine) ** 2), np.float32)
    for first in range(0, len(thumbnails), 1024):
        block = thumbnails[first : first + 1024].astype(np.float32)
        edges = fine @ block @ fine.T - coarse @ block @ coarse.T
        # The root keeps one bright outline, such as the skull, from deciding alone.
        vectors[first : first + 1024] = (np.sign(edges) * np.sqrt(np.abs(edges).round(2))).reshape(len(block), -1)
    _to_unit_length(vectors)
    vectors -= vectors.mean(axis=0)  # What all pictures share, such as a frame or a caption.
    return _to_unit_length(vectors)


def find_neighbours(vectors: NDArray[np.float32], classes: NDArray[np.intp], known: NDArray[np.intp]) -> Neighbours:
    """Join pictures that are more alike than strangers, and chains of them. `known` are groups to start from."""
    least = _stranger_likeness(vectors, classes)
    links: list[Link] = []
    groups, open_rows = known, np.arange(len(vectors))
    for _ in range(_ROUNDS):  # A long series fills a picture's list, and hides the series next to it.
        found, open_rows = _nearest(vectors, open_rows, groups, least)
        links = sorted([*links, *found], reverse=True)
        groups = _join(links, classes, known, least + _SURE_MARGIN, swallowed=())
        if not len(open_rows):
            break
    sizes, pairs = np.bincount(classes), Counter(zip(groups.tolist(), classes.tolist(), strict=True))
    swallowed = tuple(
        sorted({kind for (_, kind), count in pairs.items() if count > max(1, _SWALLOWED_SHARE * sizes[kind])})
    )
    if swallowed:
        groups = _join(links, classes, known, least + _SURE_MARGIN, swallowed=swallowed)
    return Neighbours(groups, least, swallowed)


def count_matched(vectors: NDArray[np.float32], others: NDArray[np.float32], least_likeness: float) -> int:
    """Count the `vectors` that have a sure neighbour among `others`."""
    best = (np.max(vectors[rows] @ others.T, axis=1) for rows in _blocks(np.arange(len(vectors)), len(others)))
    return sum(int((likeness >= least_likeness + _SURE_MARGIN).sum()) for likeness in best)


def _blur_matrix(sigma_px: float) -> NDArray[np.float32]:
    """Blurs one axis and halves it. Its centres lie evenly about the middle, so mirroring commutes with it."""
    distances = np.arange(THUMBNAIL_PX) - (np.arange(0, THUMBNAIL_PX, 2)[:, None] + 0.5)
    weights = np.exp(-0.5 * (distances / sigma_px) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _to_unit_length(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-3)[:, None]
    return vectors


def _blocks(rows: NDArray[np.intp], width: int) -> list[NDArray[np.intp]]:
    return np.array_split(rows, 1 + len(rows) * width // _BLOCK_VALUES)


def _stranger_likeness(vectors: NDArray[np.float32], classes: NDArray[np.intp]) -> float:
    sample = np.random.default_rng(0).permutation(len(vectors))[:2000]
    best = np.concatenate(
        [
            np.max(vectors[rows] @ vectors.T, axis=1, where=classes[rows, None] != classes, initial=-1)
            for rows in _blocks(sample, len(vectors))
        ]
    )
    low, middle, high = np.percentile(best, [16, 50, _STRANGER_PERCENT])
    return float(np.clip(min(high, middle + _STRANGER_DEVIATIONS * (middle - low)), *_LIKENESS_BOUNDS))


def _nearest(
    vectors: NDArray[np.float32], rows: NDArray[np.intp], groups: NDArray[np.intp], least: float
) -> tuple[list[Link], NDArray[np.intp]]:
    """Return the best links of `rows` to other groups, and the rows that have more than were taken."""
    links: list[Link] = []
    crowded = []
    for block in _blocks(rows, len(vectors)):
        for row, likeness in zip(block.tolist(), vectors[block] @ vectors.T, strict=True):
            near = np.flatnonzero(likeness >= least)
            near = near[groups[near] != groups[row]]
            if len(near) > _NEAREST:
                near = near[np.argpartition(-likeness[near], _NEAREST)[:_NEAREST]]
                crowded.append(row)
            links += zip(likeness[near].tolist(), [row] * len(near), near.tolist(), strict=True)
    return links, np.array(crowded, np.intp)


def _join(
    links: list[Link], classes: NDArray[np.intp], known: NDArray[np.intp], sure: float, *, swallowed: tuple[int, ...]
) -> NDArray[np.intp]:
    """Take the best links first, so that a limit on a group's size cuts only the worst."""
    groups, firsts = Groups(range(len(classes))), {}  # type: ignore[var-annotated]
    for index, number in enumerate(known.tolist()):
        groups.join(firsts.setdefault(number, index), index)
    kinds, sizes = classes.tolist(), np.bincount(classes).tolist()
    for likeness, one, other in links:
        kind = min(kinds[one], kinds[other], key=sizes.__getitem__)
        if kinds[one] in swallowed or kinds[other] in swallowed:
            groups.join(one, other, most=_PART_SHARE * sizes[kind])
        else:
            groups.join(one, other, most=len(kinds) if likeness >= sure else _DOUBTFUL_SHARE * sizes[kind])
    return np.array(list(groups.numbers().values()), np.intp)
