"""Scaling a planned configuration down, until a run is long enough to learn it.

A run learns more from many small steps than from a few large ones. First a patch that holds whole scans is trimmed.
Then the batch shrinks, and the network's width. Then the voxels grow, as far as the labels' thickness allows, and last
the patch's field of view shrinks.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
from nnunetv2.experiment_planning.experiment_planners.network_topology import get_pool_and_conv_props

from nnseg.plans.plan import Architecture, Configuration
from nnseg.tasks.segmentation.survey import Survey

# A size is kept if the run can take this many steps of it.
_STEPS_FOR_WHOLE_SCANS: Final = 50_000
_STEPS_FOR_LARGER_BATCH: Final = 10_000
_STEPS_FOR_FULL_WIDTH: Final = 2_500
_STEPS_FOR_PATCH: Final = 800
_STEPS_FOR_SPARE_DETAIL: Final = 5_000

_LEAST_PATCH_VOXELS: Final = {2: 96**2, 3: 32**3}
_LEAST_BATCH: Final = {2: 4, 3: 2}
_LEAST_BATCH_VOXELS: Final = 48_000
_LEAST_FEATURES: Final = 16  # Narrower layers are no faster.
_LEAST_VOXELS_PER_CHORD: Final = 8
_AMPLE_PIXELS_PER_CHORD: Final = 40  # In 2D, finer pixels add little to an outline, and cost steps and context.
_PATCH_VOXELS_PER_STEP: Final = 500
_SHRINK: Final = 0.9
_TRIMMED_SHARE: Final = 0.85  # Of the median scan, along each axis.
_LEAST_FEATURE_MAP: Final = 4
_MOST_TRIALS: Final = 4


@dataclass(frozen=True, slots=True)
class Rung:
    configuration: Configuration
    least_steps: int


def fit_to_steps(rungs: Sequence[Rung], steps: int) -> Configuration:
    """Return the size for a run of `steps`, the same on every machine."""
    for rung in rungs:
        is_long_enough = steps >= rung.least_steps or rung.least_steps == _STEPS_FOR_PATCH
        if is_long_enough and math.prod(rung.configuration.patch_size) <= _PATCH_VOXELS_PER_STEP * steps:
            return rung.configuration
    return rungs[-1].configuration


def fit_to_time(rungs: Sequence[Rung], seconds: float, time_step: Callable[[Configuration], float]) -> Configuration:
    """Return the size for a run of `seconds`. It times the smallest, then each size that the last timing promises."""
    chosen = len(rungs) - 1
    for _ in range(_MOST_TRIALS):
        seconds_per_work = time_step(rungs[chosen].configuration) / step_work(rungs[chosen].configuration)
        timed, chosen = chosen, _first_that_fits(rungs, seconds / seconds_per_work)
        if step_work(rungs[chosen].configuration) <= 2 * step_work(rungs[timed].configuration):
            break
    return rungs[chosen].configuration


def with_architecture(configuration: Configuration, architecture: Architecture) -> Configuration:
    """Pad the patch so that `architecture` divides it, and leaves its norms more than one voxel."""
    stride = np.prod(architecture.strides, axis=0)
    patch = np.maximum(np.ceil(configuration.patch_size / stride), 2) * stride
    return configuration.model_copy(update={"architecture": architecture, "patch_size": tuple(map(int, patch))})


def step_work(configuration: Configuration) -> float:
    """Return a number that a step's time is roughly proportional to."""
    shape = configuration.architecture
    voxels = math.prod(configuration.patch_size) / np.cumprod(np.prod(shape.strides, axis=1))
    # The added width stands for the layers that only move memory.
    products = np.multiply(shape.features, np.add(shape.features, _LEAST_FEATURES)) * np.prod(shape.kernels, axis=1)
    return configuration.batch_size * float(voxels @ products)


def describe_changes(planned: Configuration, used: Configuration, *, width_counts: bool) -> list[str]:
    def sizes(values: Sequence[float]) -> str:
        return " x ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)

    widths = planned.architecture.features[:1], used.architecture.features[:1]
    pairs = {
        "batch": ([planned.batch_size], [used.batch_size]),
        "first layer's width": widths if width_counts else ((), ()),
        "spacing in mm": (planned.spacing_mm, used.spacing_mm),
        "patch": (planned.patch_size, used.patch_size),
    }
    return [f"{name} from {sizes(old)} to {sizes(new)}" for name, (old, new) in pairs.items() if old != new]


def _first_that_fits(rungs: Sequence[Rung], work: float) -> int:
    fitting = (index for index, rung in enumerate(rungs) if step_work(rung.configuration) * rung.least_steps <= work)
    return next(fitting, len(rungs) - 1)


def ladder(planned: Configuration, survey: Survey, *, keep_network: bool = False) -> Iterator[Rung]:
    """Yield ever smaller configurations. Weights to start from need their network kept."""
    for rung in _rungs(planned, survey, keep_network):
        spacing_mm = rung.configuration.spacing_mm
        has_spare = len(spacing_mm) == 2 and min(survey.chord_mm[1:]) > _AMPLE_PIXELS_PER_CHORD * max(spacing_mm)
        yield replace(rung, least_steps=max(rung.least_steps, _STEPS_FOR_SPARE_DETAIL)) if has_spare else rung


def _rungs(planned: Configuration, survey: Survey, keep_network: bool) -> Iterator[Rung]:
    current = _trimmed(planned)
    if current != planned:
        yield Rung(planned, _STEPS_FOR_WHOLE_SCANS)
    while current.batch_size > _least_batch(planned, current.patch_size):
        yield Rung(current, _STEPS_FOR_LARGER_BATCH)
        batch_size = max(current.batch_size // 2, _least_batch(planned, current.patch_size))
        current = current.model_copy(update={"batch_size": batch_size})
    if not keep_network:
        yield Rung(current, _STEPS_FOR_FULL_WIDTH)
        features = tuple(max(min(width, _LEAST_FEATURES), width // 2) for width in planned.architecture.features)
        architecture = current.architecture.model_copy(update={"features": features})
        current = current.model_copy(update={"architecture": architecture})
    yield Rung(current, _STEPS_FOR_PATCH)
    narrow = current
    for spacing_mm, patch in _smaller_patches(planned, survey):
        smaller = _reshaped(narrow, spacing_mm, patch)
        smaller = with_architecture(smaller, planned.architecture) if keep_network else smaller
        smaller = smaller.model_copy(update={"batch_size": _least_batch(planned, smaller.patch_size)})
        if step_work(smaller) < step_work(current):
            current = smaller
            yield Rung(current, _STEPS_FOR_PATCH)


def _trimmed(planned: Configuration) -> Configuration:
    """Within a volume, a patch shows a new view each time and no padding, and prediction averages several tiles."""
    patch, stride = np.array(planned.patch_size), np.prod(planned.architecture.strides, axis=0)
    if len(patch) == 2 or (patch < planned.median_shape).any():
        return planned
    inside = np.maximum(np.rint(_TRIMMED_SHARE * np.array(planned.median_shape) / stride), _LEAST_FEATURE_MAP) * stride
    return planned.model_copy(update={"patch_size": tuple(map(int, np.minimum(inside, patch)))})


def _least_batch(planned: Configuration, patch: Sequence[int]) -> int:
    return min(planned.batch_size, max(_LEAST_BATCH[len(patch)], round(_LEAST_BATCH_VOXELS / math.prod(patch))))


def _smaller_patches(planned: Configuration, survey: Survey) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    axes = len(planned.patch_size)
    spacing_mm, patch = np.array(planned.spacing_mm), np.array(planned.patch_size, float)
    coarsest_mm = min(survey.chord_mm[-axes:]) / _LEAST_VOXELS_PER_CHORD
    while patch.prod() > _LEAST_PATCH_VOXELS[axes] * _SHRINK**axes:
        if spacing_mm.min() / _SHRINK <= coarsest_mm:
            coarser_mm = np.maximum(spacing_mm, spacing_mm.min() / _SHRINK)
            spacing_mm, patch = coarser_mm, patch * spacing_mm / coarser_mm
        else:
            reach_mm = np.where(patch * _SHRINK >= 2 * _LEAST_FEATURE_MAP, patch * spacing_mm, 0)
            if not reach_mm.any():
                return
            patch = np.where(reach_mm >= _SHRINK * reach_mm.max(), patch * _SHRINK, patch)
        yield spacing_mm, patch


def _reshaped(configuration: Configuration, spacing_mm: np.ndarray, patch: np.ndarray) -> Configuration:
    """Give a new spacing and patch the topology that nnU-Net would, with no more stages than before."""
    old = configuration.architecture
    _, strides, kernels, padded, _ = get_pool_and_conv_props(
        spacing_mm, np.rint(patch).astype(int), _LEAST_FEATURE_MAP, len(old.features) - 1
    )
    stages = min(len(strides), len(old.features))
    return configuration.model_copy(
        update={
            "spacing_mm": tuple(spacing_mm.tolist()),
            "median_shape": tuple((configuration.median_shape * (configuration.spacing_mm / spacing_mm)).tolist()),
            "patch_size": tuple(map(int, padded)),
            # A patch with no label has no Dice of its own, so nothing would hold back its false positives.
            "batch_dice": True,
            "architecture": Architecture(
                features=old.features[:stages],
                kernels=kernels[:stages],
                strides=strides[:stages],
                encoder_depths=old.encoder_depths[:stages],
                decoder_depths=old.decoder_depths[-(stages - 1) :],
            ),
        }
    )
