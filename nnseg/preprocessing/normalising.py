"""nnU-Net's normalisation schemes. Each is a window and a linear map, found first and then applied in pieces."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.plans.plan import Channel
from nnseg.runtime.errors import NnsegError

_LEAST_SCALE: Final = 1e-8
_PART_VOXELS: Final = 1 << 21  # One picture can be a plane of 100 million.


@dataclass(frozen=True, slots=True)
class Scaling:
    offset: float = 0.0
    scale: float = 1.0
    window: tuple[float, float] | None = None

    def apply(self, voxels: NDArray) -> NDArray[np.float32]:
        scaled = voxels.astype(np.float32, order="C")
        if self.window:
            scaled.clip(*self.window, out=scaled)
        scaled -= self.offset
        scaled /= max(self.scale, _LEAST_SCALE)
        return scaled


def find_scaling(voxels: NDArray, channel: Channel, counted: NDArray[np.bool_] | None, what: object) -> Scaling:
    """Only the `counted` voxels, or all if that is None, reach a z-score's statistics."""
    match channel.normalisation:
        case "ct":
            known = channel.foreground
            return Scaling(known.mean, known.std, (known.percentile_00_5, known.percentile_99_5))
        case "zscore":
            return _z_score(voxels if counted is None or not counted.any() else voxels[counted][None])
        case "rescale_0_1":
            lowest = float(voxels.min())
            return Scaling(lowest, float(voxels.max()) - lowest)
        case "rgb_0_1":
            if voxels.min() < 0 or voxels.max() > 255:
                raise NnsegError(
                    f"{what}: its values run from {voxels.min():g} to {voxels.max():g}, but the model takes colours "
                    "from 0 to 255. Export it with 8 bits for each colour."
                )
            return Scaling(scale=255.0)
        case "none":
            return Scaling()


def _z_score(planes: NDArray) -> Scaling:
    parts = [part for plane in planes for part in np.array_split(plane, 1 + plane.size // _PART_VOXELS) if part.size]
    means, variances = np.array([_moments(part) for part in parts]).T
    sizes = [part.size for part in parts]
    mean = np.average(means, weights=sizes)
    return Scaling(float(mean), float(np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))))


def _moments(plane: NDArray) -> tuple[float, float]:
    values = plane.astype(float, order="C").ravel()
    mean = values.mean()
    values -= mean
    return mean, np.square(values, out=values).mean()
