"""Features of a region's intensities, wherever they lie in it."""

import math

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.families import Values
from nnseg.radiomics.levels import Levels, entropy_bits


def first_order_features(intensities: NDArray, levels: Levels, *, voxel_volume_mm3: float, shift: float) -> Values:
    """`shift` is added before intensities are squared for the energies."""
    ordered = np.sort(intensities).astype(float, copy=False)
    count, lowest, highest = len(ordered), float(ordered[0]), float(ordered[-1])
    p10, p25, median, p75, p90 = (_percentile(ordered, share) for share in (0.1, 0.25, 0.5, 0.75, 0.9))
    robust = ordered[ordered.searchsorted(p10, "left") : ordered.searchsorted(p90, "right")]
    mean = float(ordered.sum()) / count if lowest < highest else lowest
    centred = ordered - mean
    squared = centred * centred
    variance = float(squared.sum()) / count
    energy = count * (variance + (mean + shift) ** 2)
    shares = levels.counts / count
    constant = "the intensity is constant"
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": energy,
        "Entropy": float(entropy_bits(shares)),
        "InterquartileRange": p75 - p25,
        "Kurtosis": _mean_product(squared, squared) / variance**2 if variance else constant,
        "Maximum": highest,
        "MeanAbsoluteDeviation": _mean_deviation(ordered, mean),
        "Mean": mean,
        "Median": median,
        "Minimum": lowest,
        "Range": highest - lowest,
        "RobustMeanAbsoluteDeviation": _mean_deviation(robust, float(robust.sum()) / len(robust))
        if len(robust)
        else "no voxel lies between the 10th and 90th percentiles",
        "RootMeanSquared": math.sqrt(energy / count),
        "Skewness": _mean_product(squared, centred) / variance**1.5 if variance else constant,
        "TotalEnergy": energy * voxel_volume_mm3,
        "Uniformity": float(shares @ shares),
        "Variance": variance,
    }


def _percentile(ordered: NDArray, share: float) -> float:
    """NumPy's linear percentile, without its second pass over values that are already sorted."""
    place = share * (len(ordered) - 1)
    below, above = float(ordered[math.floor(place)]), float(ordered[math.ceil(place)])
    return below + (above - below) * (place % 1)


def _mean_deviation(values: NDArray, mean: float) -> float:
    return float(np.abs(values - mean).sum()) / len(values)


def _mean_product(first: NDArray, second: NDArray) -> float:
    return float(np.einsum("i,i", first, second)) / len(first)  # BLAS would start threads inside each case's thread.
