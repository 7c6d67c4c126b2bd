"""What surrounds each voxel, and the features of the neighbouring grey tone difference matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.families import FAMILIES, NO_NEIGHBOURS, ONE_LEVEL, Values
from nnseg.radiomics.kernels import survey_neighbours
from nnseg.radiomics.lattice import Lattice

_STRETCH = 256


class Surroundings(NamedTuple):
    dependent: NDArray  # Voxels by grey level, and by how many neighbours are alike.
    gaps: NDArray  # For each grey level, its voxels' summed distance from their neighbours' mean.


def survey(lattice: Lattice, *, distances: tuple[int, ...], alike: int) -> Surroundings:
    levels, steps = lattice.levels, lattice.steps_around(distances)
    greys = np.zeros(lattice.ranks.shape, np.int32)
    greys[lattice.places] = levels.values.astype(np.int32).take(levels.ranks - 1)
    found = Surroundings(np.zeros((len(levels.values), len(steps) + 1), np.int64), np.zeros(len(levels.values)))
    survey_neighbours(greys, lattice.places, levels.ranks, steps, alike, np.empty(_STRETCH, np.int64), *found)
    return found


def ngtdm_features(lattice: Lattice, gaps: NDArray, *, distances: tuple[int, ...]) -> Values:
    count, greys = len(lattice.places), lattice.levels.values
    if not gaps.any() and not any(lattice.ranks[lattice.places + step].any() for step in lattice.steps(distances)):
        return dict.fromkeys(FAMILIES["ngtdm"], NO_NEIGHBOURS)
    shares = lattice.levels.counts / count
    weighted, masses = shares * gaps, shares * greys
    apart = np.abs(greys[:, None] - greys)
    squared, both = apart * apart, shares[:, None] + shares
    total_gap, weighted_gap = float(gaps.sum()), float(weighted.sum())
    unevenness = float(np.abs(masses[:, None] - masses).sum())
    no_gap = ONE_LEVEL if len(greys) == 1 else "no voxel differs from its neighbours' mean"
    no_mass = ONE_LEVEL if len(greys) == 1 else "each grey level times its share is the same"
    level_pairs = len(greys) * (len(greys) - 1)
    return {
        "Busyness": weighted_gap / unevenness if unevenness > 1e-12 else no_mass,
        "Coarseness": 1 / weighted_gap if weighted_gap else no_gap,
        "Complexity": float((apart * (weighted[:, None] + weighted) / both).sum()) / count,
        "Contrast": float(shares @ squared @ shares) / level_pairs * total_gap / count if level_pairs else ONE_LEVEL,
        "Strength": float((both * squared).sum()) / total_gap if total_gap else no_gap,
    }
