"""Measuring every label of every mask of one case, reading its image once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from nnseg.datasets.case import Case
from nnseg.imaging.alignment import GridMismatchError
from nnseg.imaging.grid import Grid
from nnseg.imaging.grouping import grouped
from nnseg.imaging.image import Mask
from nnseg.radiomics.extraction import Features, measure_region, scans_of
from nnseg.radiomics.matching import Outlined
from nnseg.radiomics.parameters import Parameters, Settings
from nnseg.radiomics.regions import PERTURBATIONS, Region, find_regions, perturbed
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.parallel import attempt


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    case: str
    masks: str
    label: int
    features: Features
    sizes: Mapping[str, float]  # Under their headings, with the volume last.
    slice_mm: float

    def row(self) -> dict[str, object]:
        reasons = grouped(self.features.undefined, self.features.undefined.get)
        blanks = "; ".join(f"{reason}: {' '.join(names)}" for reason, names in reasons.items())
        return {
            "case": self.case,
            "masks": self.masks,
            "label": self.label,
            **self.features.values,
            "undefined": blanks,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Protocol:
    parameters: Parameters
    perturb_mm: float | None  # None for no perturbed copies, and 0 for one pixel.
    lesion_sizes: Callable[[Mask], tuple[float, float, float]]  # The largest one's length, width and height.
    slice_axis: Callable[[Grid], int]


@dataclass(slots=True)
class Measured:
    """What one case gave. One mask or label can fail while the others are measured."""

    measurements: list[Measurement] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def measure_case(case: Outlined, protocol: Protocol) -> Measured:
    result = Measured()
    entries = {name: entry for name, entry in case.masks.items() if entry.mask or not case.is_negative}
    if not entries:
        return result
    image = case.scan.read_image()
    scans = scans_of(image, protocol.parameters)
    result.notes += [f"{case.name}: {note}" for note in image.notes]
    if image.grid.is_picture:
        result.notes.append("Pictures have no spacing, so shape features are in pixels, of a slab one pixel thick.")
    numbers: dict[str, int] = {}
    slice_mm = np.nan if image.grid.is_picture else image.grid.spacing_mm[protocol.slice_axis(image.grid)]

    def measure(masks: str, label: int, region: Region) -> Measurement:
        features, sizes = measure_region(scans, region, protocol.parameters), _sizes(region, image.grid, protocol)
        return Measurement(case=case.name, masks=masks, label=label, features=features, sizes=sizes, slice_mm=slice_mm)

    def measure_mask(set_name: str, entry: Case) -> None:
        mask = _read_mask(entry, image.grid, protocol.parameters.setting)
        what = entry.mask.path if entry.mask else case.name
        _require_same_numbering(mask, numbers, what)
        result.notes += [f"{case.name}: {note}" for note in mask.notes]
        for label, outline in _regions(mask, what, protocol.parameters.setting.label, may_be_empty=case.is_negative):
            for name, region in _with_perturbed(set_name, outline, image.grid, protocol.perturb_mm):
                if region is None:
                    result.notes.append(f"{case.name}: nothing of label {label} is left in {name}.")
                    continue
                found = attempt(case.name, partial(measure, name, label, region))
                if isinstance(found, Failure):
                    result.failures.append(Failure(case.name, f"{what}, label {label} of {name}: {found.message}"))
                else:
                    result.measurements.append(found)

    for set_name, entry in entries.items():
        if failure := attempt(case.name, partial(measure_mask, set_name, entry)):
            result.failures.append(failure)
    return result


def set_names(name: str, *, is_perturbed: bool) -> list[str]:
    return [name, *(f"{name} {how}" for how in PERTURBATIONS if is_perturbed)]


def _sizes(region: Region, grid: Grid, protocol: Protocol) -> dict[str, float]:
    mask = Mask(np.ascontiguousarray(region.inside, np.uint8), grid.cropped(region.box))
    length, width, height = protocol.lesion_sizes(mask)
    count = int(np.count_nonzero(region.inside))
    if grid.is_picture:
        return {"Width (pixels)": width, "Height (pixels)": height, "Area (pixels)": count}
    sides = {"Length (mm)": length, "Width (mm)": width, "Height (mm)": height}
    return sides | {"Volume (mm³)": count * grid.voxel_volume_mm3}


def _read_mask(entry: Case, onto: Grid, settings: Settings) -> Mask:
    try:
        return entry.read_mask(onto)
    except GridMismatchError:
        if entry.mask is None or not (settings.correct_mask or settings.geometry_tolerance):
            raise
        mask = entry.mask.read_mask()
        if _is_within(mask.grid, onto, settings.geometry_tolerance or 0):
            return replace(mask, grid=onto)
        if not settings.correct_mask:
            raise
        from nnseg.radiomics.resampling import resample_mask

        return resample_mask(mask, onto, entry.mask.path)


def _is_within(grid: Grid, other: Grid, tolerance: float) -> bool:
    """ITK's test: origins and spacings to within this share of a pixel, and directions to within this much."""
    places, directions = (
        np.subtract(*parts)
        for parts in (
            [[*each.affine[:3, 3], *each.spacing_mm] for each in (grid, other)],
            [each.affine[:3, :3] / each.spacing_mm for each in (grid, other)],
        )
    )
    worst = max(np.abs(places).max() / other.spacing_mm[2], np.abs(directions).max())
    return grid.shape == other.shape and bool(worst <= tolerance)


def _require_same_numbering(mask: Mask, numbers: dict[str, int], what: object) -> None:
    """Sets are paired by label number, so a named structure must have one number in all. `numbers` collects them."""
    names = list(mask.names.values())
    for label, name in mask.names.items():
        if names.count(name) == 1 and numbers.setdefault(name, label) != label:
            raise NnsegError(
                f"{what}: '{name}' is label {label} here, but label {numbers[name]} in another mask set. "
                "Export the structures in one order."
            )


def _regions(mask: Mask, what: object, only: int | None, *, may_be_empty: bool) -> Iterator[tuple[int, Region]]:
    is_empty = True
    for found in find_regions(mask, what, only=only):
        is_empty = False
        yield found
    if is_empty and not may_be_empty:
        cause = f"it has no voxel of label {only}" if only else "the mask is empty"
        raise NnsegError(f"{what}: {cause}, so there is nothing to measure. Leave it out, or call the case negative.")


def _with_perturbed(
    name: str, region: Region, grid: Grid, distance_mm: float | None
) -> Iterator[tuple[str, Region | None]]:
    yield name, region
    if distance_mm is not None:
        for copy, how in zip(set_names(name, is_perturbed=True)[1:], PERTURBATIONS, strict=True):
            yield copy, perturbed(region, how, grid, distance_mm=distance_mm)
