"""Features of a region's size and form."""

import math

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.families import Values
from nnseg.radiomics.mesh import measure_mesh
from nnseg.runtime.kernels import kernel


def shape_features(inside: NDArray[np.bool_], *, spacing_mm: tuple[float, ...]) -> Values:
    steps_mm = np.array(spacing_mm)
    mesh = measure_mesh(inside, spacing_mm=steps_mm)
    least, minor, major = _principal_variances_mm2(inside, steps_mm)
    no_axis = "one voxel has no axes"
    no_volume = "the mesh encloses no volume"
    area, volume = mesh.area_mm2, mesh.volume_mm3
    return {
        "Elongation": math.sqrt(minor / major) if major else no_axis,
        "Flatness": math.sqrt(least / major) if major else no_axis,
        "LeastAxisLength": 4 * math.sqrt(least),
        "MajorAxisLength": 4 * math.sqrt(major),
        "MinorAxisLength": 4 * math.sqrt(minor),
        "Maximum2DDiameterSlice": mesh.plane_diameters_mm[0],
        "Maximum2DDiameterColumn": mesh.plane_diameters_mm[1],
        "Maximum2DDiameterRow": mesh.plane_diameters_mm[2],
        "Maximum3DDiameter": mesh.diameter_mm,
        "MeshVolume": volume,
        "Sphericity": math.cbrt(36 * math.pi * volume**2) / area,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume if volume else no_volume,
        "VoxelVolume": int(np.count_nonzero(inside)) * math.prod(spacing_mm),
    }


def _principal_variances_mm2(inside: NDArray[np.bool_], steps_mm: NDArray) -> list[float]:
    """Return the eigenvalues of the voxel centres' covariance, rising."""
    sums = np.zeros((4, 4))
    _sum_products(np.ascontiguousarray(inside), sums)
    means = np.maximum(sums, sums.T) / sums[3, 3]
    covariance = (means[:3, :3] - means[:3, 3:] * means[3:, :3]) * steps_mm * steps_mm[:, None]
    variances = np.linalg.eigvalsh(covariance).tolist()
    return [variance if variance > 1e-13 * variances[-1] else 0.0 for variance in variances]  # Flat, but for rounding.


@kernel(lambda inside, _: 250 * inside.size)
def _sum_products(inside: NDArray, sums: NDArray) -> None:
    """Sum (z, y, x, 1) times itself over the region, into the upper triangle."""
    for z in range(inside.shape[0]):
        for y in range(inside.shape[1]):
            count, first, second = 0, 0, 0
            for x in range(inside.shape[2]):
                count += inside[z, y, x]
                first += inside[z, y, x] * x
                second += inside[z, y, x] * x * x
            sums[0, 0] += z * z * count
            sums[0, 1] += z * y * count
            sums[0, 2] += z * first
            sums[0, 3] += z * count
            sums[1, 1] += y * y * count
            sums[1, 2] += y * first
            sums[1, 3] += y * count
            sums[2, 2] += second
            sums[2, 3] += first
            sums[3, 3] += count
