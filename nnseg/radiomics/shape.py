"""Features of a region's size and form."""

import math

import numpy as np
from numpy.typing import NDArray

from nnseg.radiomics.families import Values
from nnseg.radiomics.mesh import measure_mesh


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
    """Return the eigenvalues of the voxel centres' covariance, rising. The region's three shadows determine it."""
    covariance = np.zeros((3, 3))
    for axis, (first, second) in enumerate([(1, 2), (2, 0), (0, 1)]):
        shadow = inside.sum(axis=axis, dtype=np.int32).astype(float)
        shadow = shadow.T if first > second else shadow
        rows, columns = shadow.sum(axis=1), shadow.sum(axis=0)
        down, across = _centred(rows) * steps_mm[first], _centred(columns) * steps_mm[second]
        covariance[first, first] = rows @ down**2
        covariance[first, second] = covariance[second, first] = down @ shadow @ across
    variances = np.linalg.eigvalsh(covariance / np.count_nonzero(inside)).tolist()
    return [variance if variance > 1e-13 * variances[-1] else 0.0 for variance in variances]  # Flat, but for rounding.


def _centred(counts: NDArray) -> NDArray:
    indices = np.arange(len(counts), dtype=float)
    return indices - counts @ indices / counts.sum()
