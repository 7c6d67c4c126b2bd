"""From an image and a region to the features, in PyRadiomics' order of steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.alignment import align_mask
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.radiomics.delegation import run_pyradiomics
from nnseg.radiomics.families import Values
from nnseg.radiomics.filters import FILTERS
from nnseg.radiomics.firstorder import first_order_features
from nnseg.radiomics.glcm import glcm_features
from nnseg.radiomics.lattice import Lattice
from nnseg.radiomics.levels import Levels, discretise
from nnseg.radiomics.neighbours import ngtdm_features, survey
from nnseg.radiomics.parameters import Parameters, Settings
from nnseg.radiomics.regions import Region, find_regions
from nnseg.radiomics.scans import Scan
from nnseg.radiomics.shape import shape_features
from nnseg.radiomics.sizes import gldm_features, glrlm_features, glszm_features
from nnseg.runtime.errors import NnsegError

_ENOUGH_VOXELS = 27  # Fewer can span few grey levels by chance.


@dataclass(slots=True)
class Features:
    """`values` is NaN where a formula is undefined, and `undefined` then gives the reason."""

    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    # The grey levels that the default bin width left, where it was used and the region can tell whether it suits.
    default_levels: int | None = None

    def add(self, name: str, value: float | str) -> None:
        if isinstance(value, str):
            self.values[name], self.undefined[name] = np.nan, value
        else:
            self.values[name] = value


def extract_features(image: Image, mask: Mask, parameters: Parameters | None = None, *, label: int = 1) -> Features:
    """Return the features of one label. The mask lies on the image's grid.

    >>> grid = Grid.from_spacing((2, 3, 4), spacing_mm=(2, 1, 1))
    >>> found = extract_features(Image(np.full((1, 2, 3, 4), 40), grid), Mask(np.ones((2, 3, 4), np.uint8), grid))
    >>> len(found.values), found.values["original_shape_VoxelVolume"], found.undefined["original_firstorder_Skewness"]
    (107, 48.0, 'the intensity is constant')
    """
    parameters = parameters or Parameters()
    if mask.grid != image.grid:
        mask = align_mask(mask, image.grid, "The mask")
    for _, region in find_regions(mask, "The mask", only=parameters.setting.label or label):
        return measure_region(scans_of(image, parameters), region, parameters)
    raise NnsegError(f"The mask has no voxel of label {parameters.setting.label or label}. Name a label that it has.")


def scans_of(image: Image, parameters: Parameters) -> list[Scan]:
    normalising = parameters.setting if parameters.setting.normalize else None
    return [Scan(voxels, image.grid, normalising) for voxels in image.voxels]


def measure_region(scans: list[Scan], region: Region, parameters: Parameters) -> Features:
    """With several channels, each name starts with its channel, as in `channel1-original_glcm_Id`."""
    channels = [_measure_channel(scan, region, parameters) for scan in scans]
    if len(channels) == 1:
        return channels[0]
    merged = Features(
        default_levels=min((each.default_levels for each in channels if each.default_levels), default=None)
    )
    for number, channel in enumerate(channels):
        for name, value in channel.values.items():
            # Only resegmentation lets a shape differ between channels.
            is_shared = name.startswith("original_shape") and not parameters.setting.resegment_shape
            merged.add(name if is_shared else f"channel{number}-{name}", channel.undefined.get(name, value))
    return merged


def _measure_channel(scan: Scan, region: Region, parameters: Parameters) -> Features:
    _require_finite(scan.voxels[region.box.slices], region.inside)
    prepared = _prepared(scan, region, parameters.setting)
    if not parameters.beyond_engine():
        return _own_features(*prepared, parameters)
    # The engine runs too, on the original image as well, to learn which values are undefined and whether the bins suit.
    image_types = {"Original": next(iter(parameters.image_type.values()))} | parameters.image_type
    features = _own_features(*prepared, parameters.model_copy(update={"image_type": image_types}))
    delegated = Features(default_levels=features.default_levels)
    for name, value in run_pyradiomics(scan, region, parameters, undefined=features.undefined).items():
        delegated.add(name, value)
    return delegated


def _require_finite(voxels: NDArray, inside: NDArray[np.bool_]) -> None:
    if voxels.dtype.kind == "f" and (count := np.count_nonzero(inside & ~np.isfinite(voxels))):
        raise NnsegError(f"the image is NaN or infinite in {count:,} of its voxels. Mend the image, or the mask.")


def _prepared(scan: Scan, region: Region, settings: Settings) -> tuple[Scan, Region]:
    found: Region | None = region
    if settings.resampled_pixel_spacing:
        from nnseg.radiomics.resampling import resample

        scan, found = resample(scan, region, settings)
    elif settings.pre_crop:
        box = region.box.grown(settings.pad_distance, within=scan.grid.shape)
        scan, found = scan.cropped(box), Region.cut(region.filling(box))
    if found is None:
        raise NnsegError("none of its voxels is left after resampling. Choose a finer spacing.")
    _require_large_enough(found, settings)
    return scan, found


def _require_large_enough(region: Region, settings: Settings) -> None:
    dimensions = sum(size > 1 for size in region.box.shape)
    if dimensions < (settings.minimum_dimensions or 0):
        raise NnsegError(f"it spans {dimensions} dimensions, fewer than minimumROIDimensions. Lower that to keep it.")
    if settings.minimum_size and (count := np.count_nonzero(region.inside)) <= settings.minimum_size:
        raise NnsegError(f"its {count} voxels do not exceed minimumROISize. Lower that to keep it.")


def _resegmented(scan: Scan, region: Region, settings: Settings) -> Region | None:
    if settings.resegment_range is None:
        return region
    voxels, limits = scan.read(region.box.slices), np.sort(settings.resegment_range)
    if settings.resegment_mode == "relative":
        limits = limits * voxels[region.inside].max()
    elif settings.resegment_mode == "sigma":
        limits = voxels[region.inside].mean(dtype=float) + limits * voxels[region.inside].std(dtype=float)
    lowest, highest = [*limits.tolist(), np.inf][:2]
    kept = Region.cut(region.inside & (voxels >= lowest) & (voxels <= highest), region.box.start)
    if kept:
        _require_large_enough(kept, settings)
    return kept


def _own_features(scan: Scan, outline: Region, parameters: Parameters) -> Features:
    features, wanted = Features(), parameters.features()
    region = _resegmented(scan, outline, parameters.setting)
    nothing_left = "no voxel lies in the resegmentation range"
    if names := wanted.pop("shape", ()):
        # PyRadiomics measures only as much of the outline as lies in the box around the resegmented voxels.
        shaped = region if parameters.setting.resegment_shape else outline.within((region or outline).box)
        values = shape_features(shaped.inside, spacing_mm=scan.grid.spacing_mm) if shaped else nothing_left
        _add_family(features, "original_shape", names, values)
    for image_type in [name for name in parameters.image_type if name in FILTERS and wanted]:
        settings = parameters.settings_of(image_type)
        for name, voxels in FILTERS[image_type](scan, (region or outline).box, settings):
            found: Mapping[str, Values | str]
            if region is None or isinstance(voxels, str):
                found = dict.fromkeys(wanted, voxels if isinstance(voxels, str) else nothing_left)
            else:
                intensities = voxels[region.inside]
                levels = discretise(intensities, bin_width=settings.bin_width, bin_count=settings.bin_count)
                found = dict(_families(intensities, levels, region.inside, scan.grid, settings, wanted))
                if features.default_levels is None and settings.has_default_bins and _can_judge_bins(intensities):
                    features.default_levels = int(levels.values[-1])
            for family, names in wanted.items():
                _add_family(features, f"{name}_{family}", names, found[family])
    return features


def _can_judge_bins(intensities: NDArray) -> bool:
    return len(intensities) >= _ENOUGH_VOXELS and bool(intensities.min() < intensities.max())


def _add_family(features: Features, prefix: str, names: tuple[str, ...], values: Values | str) -> None:
    for name in names:
        features.add(f"{prefix}_{name}", values if isinstance(values, str) else values[name])


def _families(
    intensities: NDArray, levels: Levels, inside: NDArray, grid: Grid, settings: Settings, wanted: Mapping[str, object]
) -> Iterator[tuple[str, Values]]:
    lattice = Lattice.of(inside, levels, border=max(settings.distances), flat_axis=settings.flat_axis)
    around = cache(lambda: survey(lattice, distances=settings.distances, alike=settings.gldm_a))
    makers = {
        "firstorder": lambda: first_order_features(
            intensities, levels, voxel_volume_mm3=grid.voxel_volume_mm3, shift=settings.voxel_array_shift
        ),
        "glcm": lambda: glcm_features(lattice, distances=settings.distances),
        "gldm": lambda: gldm_features(lattice, around().dependent),
        "glrlm": lambda: glrlm_features(lattice),
        "glszm": lambda: glszm_features(lattice),
        "ngtdm": lambda: ngtdm_features(lattice, around().gaps, distances=settings.distances),
    }
    return ((family, makers[family]()) for family in wanted)
