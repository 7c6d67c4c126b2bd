"""One channel of an image, normalised piece by piece as it is read, since a lesion is a small part of a scan."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box, Grid
from nnseg.radiomics.parameters import Settings
from nnseg.runtime.errors import NnsegError


@dataclass(frozen=True, eq=False)
class Scan:
    voxels: NDArray
    grid: Grid
    normalising: Settings | None = None

    def read(self, index: Any) -> NDArray:
        """Return `voxels[index]`. A voxel that is not finite takes the image's lowest value, so filters stay finite."""
        voxels = self.voxels[index]
        if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
            voxels = np.where(finite, voxels, self._lowest)
        if self.normalising is None:
            return voxels
        mean, deviation = self._mean_and_deviation
        scores = np.subtract(voxels, mean, dtype=float) * (1 / deviation)
        limit = self.normalising.remove_outliers or math.inf
        return scores.clip(-limit, limit) * self.normalising.normalize_scale

    def cropped(self, box: Box) -> "Scan":
        return Scan(self.read(box.slices), self.grid.cropped(box))

    @cached_property
    def _lowest(self) -> Any:
        return min(plane[np.isfinite(plane)].min(initial=np.inf) for plane in self.voxels)

    @cached_property
    def _mean_and_deviation(self) -> tuple[float, float]:
        """Of the whole image's finite voxels, with ITK's n - 1."""
        parts = []
        for plane in self.voxels:
            values = plane[np.isfinite(plane)].astype(float)
            if values.size:
                parts.append((values.size, values.mean(), values.var()))
        counts, means, variances = np.transpose(parts)
        mean = np.average(means, weights=counts)
        squares = counts @ (variances + (means - mean) ** 2)
        if squares <= counts.sum() * (1e-14 * mean) ** 2:
            raise NnsegError("the image is constant, so it cannot be normalised. Check it, or leave out normalisation.")
        return float(mean), math.sqrt(squares / (counts.sum() - 1))
