"""The reason for each of the planner's choices, in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from nnseg.imaging.units import Units
from nnseg.plans.audit import format_sizes
from nnseg.plans.fingerprint import Fingerprint
from nnseg.plans.modality import Modality
from nnseg.plans.plan import Channel, Configuration, Plan

_AXES: Final = ("head-foot", "front-back", "left-right")
_PICTURES: Final = (
    "Spacing: pictures have none. They are taken as they are shown, so they should share one magnification."
)
_NORMALISING: Final = {
    "zscore": "Each scan is shifted and scaled by its own mean and standard deviation",
    "none": "Its values are used as they are",
    "rescale_0_1": "Each scan is scaled to run from 0 to 1",
    "rgb_0_1": "Its values are divided by 255",
}


def explain_plan(
    plan: Plan, fingerprint: Fingerprint, modalities: Sequence[Modality], *, gpu_memory_gb: float
) -> list[str]:
    name, default = next(iter(plan.configurations.items()))
    axes = ", ".join(_AXES[axis] for axis in plan.data.transpose)
    pairs = zip(plan.data.channels, modalities, strict=True)
    spacing = _spacing(default, np.median(fingerprint.spacings, axis=0)[list(plan.data.transpose)].tolist())
    turning = (
        f"Axes: every scan is turned to one orientation, with the coarsest axis first: {axes}. 2d works across it."
    )
    choices = [
        *([_PICTURES] if plan.data.pictures else [turning, spacing]),
        f"Cropping: borders of zeros are cut off. The median scan keeps "
        f"{fingerprint.median_relative_size_after_cropping:.0%} of its voxels.",
        *_network(name, default, gpu_memory_gb, is_residual=plan.network == "resenc"),
        *(
            [f"Voxels with the label {ignored} count in no loss or score."]
            if (ignored := plan.data.ignore_label)
            else []
        ),
        _others(plan),
        "These are nnU-Net's rules. For a short --budget, train scales the patch, batch or network down, and says so.",
    ]
    units = plan.data.units
    return [*(_intensity(channel, modality, units) for channel, modality in pairs), *map(units.say, choices)]


def _intensity(channel: Channel, modality: Modality, units: Units) -> str:
    inside = channel.foreground
    how = _NORMALISING.get(channel.normalisation) or (
        f"Hounsfield units mean the same in every scan, so all are clipped to {inside.percentile_00_5:.0f} to "
        f"{inside.percentile_99_5:.0f} HU, which holds 99% of the labelled voxels, and scaled by those voxels' mean "
        f"({inside.mean:.0f}) and standard deviation ({inside.std:.0f})"
    )
    masked = ", within its non-zero region, as over a quarter of it is padding" if channel.masked else ""
    return (
        f"Intensity: '{channel.name}' is taken as {modality.kind}, because {modality.reason}. {units.say(how)}{masked}."
    )


def _spacing(configuration: Configuration, median_mm: Sequence[float]) -> str:
    spacing_mm = configuration.spacing_mm
    said = f"Spacing: scans are resampled to {format_sizes(spacing_mm)} mm, the median of the cases"
    if np.allclose(spacing_mm, median_mm[-len(spacing_mm) :]):
        return f"{said}."
    return f"{said}, except across the thick slices: there the 10th percentile keeps the detail of the finer scans."


def _network(name: str, configuration: Configuration, gpu_memory_gb: float, *, is_residual: bool) -> Iterator[str]:
    patch, stages = configuration.patch_size, len(configuration.architecture.features)
    if _coverage(configuration) >= 1:
        yield f"Patch: {format_sizes(patch)} holds the whole median scan, padded so that every stage can halve it."
    else:
        yield (
            f"Patch: {format_sizes(patch)} is the largest that trains within {gpu_memory_gb:g} GB in {name}. "
            f"It sees {_coverage(configuration):.0%} of the median scan."
        )
    most, kind = ("all", "residual") if is_residual else ("5%", "plain")
    yield f"Batch: {configuration.batch_size} patches fill the memory left, up to {most} of the data and at least 2."
    coarsest = np.floor_divide(patch, np.prod(configuration.architecture.strides, axis=0)).tolist()
    yield (
        f"Network: {stages} {kind} stages halve the patch down to {format_sizes(coarsest)}. "
        "A coarse axis is halved only once the others have caught up with it."
    )


def _coverage(configuration: Configuration) -> float:
    sides = zip(configuration.patch_size, configuration.median_shape, strict=True)
    return math.prod(min(1.0, patch / median) for patch, median in sides)


def _others(plan: Plan) -> str:
    if plan.data.pictures:
        return "Configurations: pictures have only 2d."
    if "3d_fullres" not in plan.configurations:
        return "Configurations: the scans are too thin for 3D, so there is only 2d."
    if lowres := plan.configurations.get("3d_lowres"):
        return (
            f"Configurations: 3d_lowres trades detail for context, and sees {_coverage(lowres):.0%} of a scan at once. "
            "3d_cascade_fullres refines its masks at full resolution."
        )
    return "Configurations: there is no 3d_lowres, because a coarser spacing would add little context."
