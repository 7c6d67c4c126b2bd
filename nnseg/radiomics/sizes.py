"""Features of the three matrices that count things by grey level and size: runs, zones and dependences."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.families import FAMILIES, Values
from nnseg.radiomics.kernels import count_runs, measure_zones
from nnseg.radiomics.lattice import Lattice
from nnseg.radiomics.levels import entropy_bits

# The families share their formulas, and differ in the words that fill these names.
_TEMPLATES: Final = (
    *("{small}LowGrayLevelEmphasis", "LowGrayLevel{thing}Emphasis", "{large}LowGrayLevelEmphasis"),
    *("{small}Emphasis", "", "{large}Emphasis"),
    *("{small}HighGrayLevelEmphasis", "HighGrayLevel{thing}Emphasis", "{large}HighGrayLevelEmphasis"),
    *("GrayLevelNonUniformity", "GrayLevelNonUniformityNormalized", "GrayLevelVariance"),
    *("{size}NonUniformity", "{size}NonUniformityNormalized", "{kind}Variance", "{kind}Entropy", "{kind}Percentage"),
)
_WORDS: Final = {
    "glrlm": {"small": "ShortRun", "large": "LongRun", "thing": "Run", "size": "RunLength", "kind": "Run"},
    "glszm": {"small": "SmallArea", "large": "LargeArea", "thing": "Zone", "size": "SizeZone", "kind": "Zone"},
    "gldm": {
        "small": "SmallDependence",
        "large": "LargeDependence",
        "thing": "",
        "size": "Dependence",
        "kind": "Dependence",
    },
}
_NAMES: Final = {family: [name.format(**words) for name in _TEMPLATES] for family, words in _WORDS.items()}
_POWERS: Final = np.array([[-2.0], [0.0], [2.0]])


def glrlm_features(lattice: Lattice) -> Values:
    steps = lattice.steps()
    reaching = np.zeros((len(steps), len(lattice.levels.values) + 1, max(lattice.shape)), np.uint32)
    count_runs(lattice.ranks, lattice.places, steps, np.zeros(lattice.ranks.shape, np.uint32), reaching)
    totals = reaching.sum(axis=1)
    # PyRadiomics leaves out a direction in which no line meets the region twice, such as across a single slice.
    kept = [
        bool(joined) or _meets_twice(lattice, direction)
        for joined, direction in zip(totals[:, 1], lattice.directions(), strict=True)
    ]
    if not any(kept):
        return dict.fromkeys(FAMILIES["glrlm"], "no two voxels of the region lie on one line")
    longest = np.count_nonzero(totals.any(axis=0))
    reaching = reaching[kept, 1:, : longest + 1]
    return _features("glrlm", reaching[..., :-1] - reaching[..., 1:], np.arange(1, longest + 1), lattice)


def glszm_features(lattice: Lattice) -> Values:
    count = len(lattice.places)
    zones, queue = np.empty((2, count), np.int64), np.empty(count, np.int64)
    ranks, sizes = zones[:, : measure_zones(lattice.ranks.copy(), lattice.places, lattice.steps_around(), queue, zones)]
    occurs = np.bincount(sizes) > 0
    distinct = np.flatnonzero(occurs)
    shape = (1, len(lattice.levels.values), len(distinct))
    counts = np.bincount((ranks - 1) * shape[2] + occurs.cumsum()[sizes] - 1, minlength=shape[1] * shape[2])
    return _features("glszm", counts.reshape(shape), distinct, lattice)


def gldm_features(lattice: Lattice, dependent: NDArray) -> Values:
    """`dependent[rank, n]` counts the voxels with n dependent neighbours. A voxel also depends on itself."""
    return _features("gldm", dependent[None], np.arange(1, dependent.shape[1] + 1), lattice)


def _meets_twice(lattice: Lattice, direction: NDArray) -> bool:
    if direction[np.equal(lattice.sides, 1)].any():  # It leaves the one slice, as most do in a picture.
        return False
    voxels = np.array(np.unravel_index(lattice.places, lattice.shape))
    axis = np.flatnonzero(direction)[0]
    lines = voxels - direction[:, None] * voxels[axis]  # Slid along the direction, to where that axis is 0.
    side = 3 * max(lattice.shape)
    return len(np.unique(np.array([side * side, side, 1]) @ lines)) < len(lattice.places)


def _features(family: str, counts: NDArray, sizes: NDArray, lattice: Lattice) -> Values:
    """Average the features of `counts[direction, rank, size]` over the directions."""
    totals = counts.sum(axis=(1, 2))
    shares, greys = counts / totals[:, None, None], lattice.levels.values
    grey_weights, size_weights = greys**_POWERS, (sizes**_POWERS).T
    by_size = grey_weights @ shares  # The middle power is 0, so that row is the plain sum.
    others = [
        *_spread(shares @ size_weights[:, 1], greys, totals),
        *_spread(by_size[:, 1], sizes, totals),
        entropy_bits(shares.reshape(len(shares), -1)),
        totals / len(lattice.places),
    ]
    by_direction = np.concatenate([(by_size @ size_weights).reshape(-1, 9).T, others])
    return dict(zip(_NAMES[family], (by_direction.sum(axis=1) / len(shares)).tolist(), strict=True))


def _spread(shares: NDArray, values: NDArray, totals: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the non-uniformity, its normalised form, and the variance."""
    uniformity = np.vecdot(shares, shares)
    return uniformity * totals, uniformity, np.vecdot(shares, (values - (shares @ values)[:, None]) ** 2)
