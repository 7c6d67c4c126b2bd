"""Features of the grey level co-occurrence matrix: symmetric, one for each direction, with the features averaged."""

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.eigenvalues import spectral_radii
from nnseg.radiomics.families import FAMILIES, NO_NEIGHBOURS, ONE_LEVEL, Values
from nnseg.radiomics.kernels import count_pairs
from nnseg.radiomics.lattice import Lattice
from nnseg.radiomics.levels import entropy_bits

_MOST_CELLS = 1 << 22  # Directions are taken in batches of about this size, to bound memory.


def glcm_features(lattice: Lattice, *, distances: tuple[int, ...]) -> Values:
    steps, greys = lattice.steps(distances), lattice.levels.values
    at_once = max(1, _MOST_CELLS // (len(greys) ** 2 + int(greys[-1])))
    batches = (_joint_shares(lattice, steps[start : start + at_once]) for start in range(0, len(steps), at_once))
    parts = [_by_direction(joint, greys) for joint in batches if len(joint)]
    if not parts:
        return dict.fromkeys(FAMILIES["glcm"], NO_NEIGHBOURS)
    means = np.concatenate([list(part.values()) for part in parts], axis=1).mean(axis=1)
    values: Values = dict(zip(parts[0], means.tolist(), strict=True))
    if values["SumSquares"] == 0:
        reason = ONE_LEVEL if len(greys) == 1 else "all neighbouring voxels have one grey level"
        values |= dict.fromkeys(("Correlation", "Imc1", "MCC"), reason)
    return values


def _joint_shares(lattice: Lattice, steps: NDArray) -> NDArray:
    """Return p[direction, i, j] for the directions in which any two voxels meet."""
    size = len(lattice.levels.values) + 1
    pairs = np.zeros((len(steps), size, size), np.uint32)
    count_pairs(lattice.ranks, lattice.places, steps, pairs)
    counts = pairs[:, 1:, 1:].astype(float)
    totals = counts.sum(axis=(1, 2))
    if not totals.all():
        counts, totals = counts[totals > 0], totals[totals > 0]
    return (counts + counts.mT) / (2 * totals)[:, None, None]


def _by_direction(joint: NDArray, greys: NDArray) -> dict[str, NDArray]:
    cells, marginal = joint.reshape(len(joint), -1), joint.sum(axis=2)
    mean = marginal @ greys
    centred = greys - mean[:, None]
    variance = np.vecdot(marginal, centred * centred)
    covariance = np.vecdot((joint @ centred[..., None])[..., 0], centred)
    joint_entropy, entropy = entropy_bits(cells), entropy_bits(marginal)
    information = np.maximum(2 * entropy - joint_entropy, 0)
    # A direction with one grey level among others with more counts as 1 and 0 here, as PyRadiomics documents.
    varied = variance > 0
    return {
        "Autocorrelation": covariance + mean * mean,
        "Correlation": np.divide(covariance, variance, out=np.ones_like(mean), where=varied),
        "Imc1": np.divide(-information, entropy, out=np.zeros_like(mean), where=varied),
        "Imc2": np.sqrt(-np.expm1(-2 * information)),
        "JointAverage": mean,
        "JointEnergy": np.vecdot(cells, cells),
        "JointEntropy": joint_entropy,
        "MCC": _maximal_correlation(joint, marginal),
        "MaximumProbability": cells.max(axis=1),
        "SumAverage": 2 * mean,
        "SumSquares": variance,
        **_of_sums(_pooled(cells, greys[:, None] + greys), mean),
        **_of_differences(_pooled(cells, np.abs(greys[:, None] - greys)), greys[-1]),
    }


def _pooled(cells: NDArray, keys: NDArray) -> NDArray:
    """Return p[direction, k], the share of the cells whose key is k."""
    indices = keys.ravel().astype(np.intp)
    size = indices.max() + 1
    by_direction = indices + np.arange(0, len(cells) * size, size)[:, None]
    return np.bincount(by_direction.ravel(), cells.ravel()).reshape(len(cells), size)


def _of_sums(shares: NDArray, mean: NDArray) -> dict[str, NDArray]:
    centred = np.arange(shares.shape[1]) - 2 * mean[:, None]
    squared = centred * centred
    weighted = shares * squared
    return {
        "ClusterProminence": np.vecdot(weighted, squared),
        "ClusterShade": np.vecdot(weighted, centred),
        "ClusterTendency": np.vecdot(shares, squared),
        "SumEntropy": entropy_bits(shares),
    }


def _of_differences(shares: NDArray, highest_level: float) -> dict[str, NDArray]:
    k = np.arange(shares.shape[1], dtype=float)
    mean = shares @ k
    return {
        "Contrast": shares @ k**2,
        "DifferenceAverage": mean,
        "DifferenceEntropy": entropy_bits(shares),
        "DifferenceVariance": np.vecdot(shares, (k - mean[:, None]) ** 2),
        "Id": shares @ (1 / (1 + k)),
        "Idm": shares @ (1 / (1 + k**2)),
        "Idmn": shares @ (1 / (1 + (k / highest_level) ** 2)),
        "Idn": shares @ (1 / (1 + k / highest_level)),
        "InverseVariance": shares[:, 1:] @ (1 / k[1:] ** 2),
    }


def _maximal_correlation(joint: NDArray, marginal: NDArray) -> NDArray:
    """Return the root of Q's second eigenvalue.

    Q is similar to the square of p(i,j) / √(p(i) p(j)), from which the first eigenvalue, 1, is taken out here.
    """
    roots = np.sqrt(np.maximum(marginal, 1e-100))
    independent = roots[:, :, None] * roots[:, None, :]
    return spectral_radii(joint / independent - independent)
