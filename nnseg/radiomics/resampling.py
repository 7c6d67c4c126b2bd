"""Resampling around a region, on PyRadiomics' grid and with its interpolators, which are SimpleITK's."""

import math
from typing import Any, Final

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from nnseg.imaging.formats.itk import to_itk
from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Mask
from nnseg.radiomics.parameters import Settings
from nnseg.radiomics.regions import Region
from nnseg.radiomics.scans import Scan
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory

_SPLINE_REACH: Final = 28  # A cubic spline feels a voxel 0.268 times less with each step: 1e-16 at this distance.
_BYTES_PER_VOXEL: Final = 40


def resample(scan: Scan, region: Region, settings: Settings) -> tuple[Scan, Region | None]:
    """Return the region's surroundings at the new spacing, and the region there. Whole numbers stay whole."""
    old_mm = np.linalg.norm(scan.grid.affine[:3, :3], axis=0)
    new_mm = np.array(settings.resampled_pixel_spacing, float)[::-1]
    new_mm = np.where((new_mm == 0) | np.equal(region.box.shape, 1), old_mm, new_mm)
    if np.allclose(old_mm, new_mm):
        box = region.box.grown(settings.pad_distance, within=scan.grid.shape)
        return scan.cropped(box), Region.cut(region.filling(box))
    # The new voxels tile the whole image from its corner. Only those near the region are made.
    per_old = old_mm / new_mm
    first = np.maximum(np.floor((np.array(region.box.start) - 0.5) * per_old - settings.pad_distance), 0)
    last = np.ceil((np.array(region.box.stop) - 0.5) * per_old + settings.pad_distance)
    sizes = np.minimum(last, np.ceil(scan.grid.shape * per_old) - 1) - first + 1
    require_memory(int(min(math.prod(sizes.tolist()), 1e18)) * _BYTES_PER_VOXEL, "its resampled surroundings")
    to_old = np.diag([*(new_mm / old_mm), 1])
    to_old[:3, 3] = 0.5 * (new_mm - old_mm) / old_mm + first / per_old
    box = _source_box(scan, region.box, to_old, sizes, settings)
    source = scan.cropped(box)
    # ITK's spline reads stray memory along an axis of two voxels. Mirrored to three, the spline is the same one.
    mirrored = [(0, int(size == 2 and settings.uses_spline)) for size in box.shape]
    image = to_itk(np.pad(source.voxels, mirrored, "reflect")[None], source.grid)
    corner = image.TransformContinuousIndexToPhysicalPoint((to_old[:3, 3] - box.start)[::-1].tolist())
    target = (sizes[::-1].astype(int).tolist(), corner, new_mm[::-1].tolist(), image.GetDirection())
    voxels = _onto(image, target, settings.interpolator)
    for axis in np.flatnonzero(np.any(mirrored, axis=1)):  # Beyond the image's end there are zeros, as elsewhere.
        np.moveaxis(voxels, axis, 0)[to_old[axis, 3] + to_old[axis, axis] * np.arange(sizes[axis]) >= 1.5] = 0
    inside = _onto(to_itk(region.filling(box).view(np.uint8)[None], source.grid), target, "sitkNearestNeighbor")
    return Scan(voxels, Grid.from_affine(voxels.shape, scan.grid.affine @ to_old)), Region.cut(inside > 0)


def resample_mask(mask: Mask, onto: Grid, what: object) -> Mask:
    """Carry a mask to another grid by nearest neighbour, as PyRadiomics' `correctMask` does."""
    region = Region.cut(mask.labels > 0)
    if region:
        corners_mm = mask.grid.cropped(region.box).to_patient_mm(mask.grid.cropped(region.box).corner_indices())
        indices = np.linalg.solve(onto.affine[:3, :3], (corners_mm - onto.affine[:3, 3]).T).T
        if (indices < -0.501).any() or (indices > np.subtract(onto.shape, 0.499)).any():
            raise NnsegError(f"{what}: it reaches outside its image. Check that it was drawn on this scan.")
    frame = to_itk(np.zeros((1, 1, 1, 1), np.uint8), onto)
    target = (onto.shape[::-1], frame.GetOrigin(), frame.GetSpacing(), frame.GetDirection())
    return Mask(_onto(to_itk(mask.labels[None], mask.grid), target, "sitkNearestNeighbor"), onto, mask.names)


def _source_box(scan: Scan, outlined: Box, to_old: NDArray, sizes: NDArray, settings: Settings) -> Box:
    """Return as little of the image as gives the same voxels as all of it."""
    places = [to_old[axis, 3] + to_old[axis, axis] * np.arange(size) for axis, size in enumerate(sizes)]
    # Where a new voxel falls on an old one, or halfway between two, rounding decides the whole number or the nearest
    # voxel. Only the very same arithmetic then gives PyRadiomics' result.
    on_centre = [np.isclose(each, np.rint(each), rtol=0, atol=1e-9).any() for each in places]
    halfway = [np.isclose(each % 1, 0.5, rtol=0, atol=1e-9).any() for each in places]
    is_whole = scan.voxels.dtype.kind != "f" and scan.normalising is None
    if any(halfway) or (is_whole and (all(on_centre) or not settings.uses_spline)):
        return Box((0, 0, 0), scan.grid.shape)
    # Very coarse voxels can all have their centres far from the region.
    start = (min(math.floor(each[0]), first) for each, first in zip(places, outlined.start, strict=True))
    stop = (max(math.ceil(each[-1]) + 1, end) for each, end in zip(places, outlined.stop, strict=True))
    box = Box(tuple(start), tuple(stop))
    return box.grown(_SPLINE_REACH, within=scan.grid.shape)


def _onto(image: Any, target: tuple[Any, ...], interpolator: str | int) -> NDArray:
    size, *geometry = target
    method = getattr(sitk, interpolator) if isinstance(interpolator, str) else interpolator
    return sitk.GetArrayFromImage(sitk.Resample(image, size, sitk.Transform(), method, *geometry))
