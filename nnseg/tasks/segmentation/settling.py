"""What a run settles before its first step: the size of its network and patch, its mirroring and its length."""

import functools
import math
import time
from collections.abc import Sequence
from typing import Final

import torch

from nnseg.datasets.case import Case
from nnseg.inference.card import ModelCard
from nnseg.networks.catalogue import build_network, has_fixed_width
from nnseg.networks.compute import Compute
from nnseg.plans.plan import Architecture, Configuration, DataPlan, Plan
from nnseg.runtime.stored import Stored
from nnseg.tasks.schedule import default_length_note, recipe_length_note
from nnseg.tasks.segmentation import sizing
from nnseg.tasks.segmentation.survey import Survey, survey_labels
from nnseg.trainers.settings import Settings

_OTHER_WORK: Final = 1.25  # A whole step, as a multiple of its forward and backward passes.
_PASSES_FOR_MIRRORING: Final = 60  # Shorter runs have no time to learn every structure in every direction.
_STEPS_FOR_MIRRORED_PREDICTION: Final = 10_000
# With no length given: enough steps for this many passes, within these bounds.
_DEFAULT_PASSES: Final = 200
_DEFAULT_STEPS: Final = (3_000, 50_000)
_MOST_DEFAULT_S: Final = {"cpu": 1_800, "mps": 3_600, "cuda": 7_200}


class Setup(Stored):
    """A fold takes `steps`, or else `fold_s` unless a budget gives it its time."""

    configuration: Configuration
    mirror_axes: tuple[int, ...]
    mirrors_by_default: bool
    patches_per_case: float
    steps: int | None
    fold_s: float | None
    read_s: float
    notes: tuple[str, ...]
    first_stage: str | None = None  # In a cascade, what identifies its first stage.

    def shares_model_with(self, other: "Setup") -> bool:
        """The batch only matters to training."""
        resized = other.configuration.model_copy(update={"batch_size": self.configuration.batch_size})
        return (self.configuration, self.mirror_axes, self.first_stage) == (
            resized,
            other.mirror_axes,
            other.first_stage,
        )

    def card(self, data: DataPlan, settings: Settings) -> ModelCard:
        return ModelCard(
            data=data,
            configuration_name=settings.configuration,
            configuration=self.configuration,
            network=settings.network,
            mirror_axes=self.mirror_axes,
            mirrors_by_default=self.mirrors_by_default,
            has_first_stage=bool(self.first_stage),
        )


def settle(
    plan: Plan,
    settings: Settings,
    positives: Sequence[Case],
    compute: Compute,
    *,
    training_count: int = 1,
    team_size: int = 1,
    architecture: Architecture | None = None,
) -> Setup:
    """`architecture` is that of the weights to start from, and `training_count` the number of cases in an epoch."""
    survey, planned = survey_labels(positives, plan.data), plan.configurations[settings.configuration]
    largest = sizing.with_architecture(planned, architecture) if architecture else planned
    rungs = list(sizing.ladder(largest, survey, keep_network=bool(architecture)))[: 1 if settings.as_planned else None]
    time_step = functools.cache(lambda size: _time_step(size, plan.data, settings.network, compute, team_size))
    epochs = settings.recipe.epochs
    own_steps = epochs * _epoch_steps(plan, largest, training_count) if epochs else settings.recipe.steps
    steps = None if settings.fold_budget_s else settings.steps or own_steps
    fold_s, notes = None, []
    if steps:
        is_reference = not settings.steps  # A recipe at its own length runs as it was published.
        used, expected_steps = largest if is_reference else sizing.fit_to_steps(rungs, steps), float(steps)
        notes += [recipe_length_note(steps)] * is_reference
    else:
        fold_s = settings.fold_budget_s or _MOST_DEFAULT_S[compute.device.type]
        used = sizing.fit_to_time(rungs, fold_s, time_step)
        if not settings.fold_budget_s:
            fold_s = min(fold_s, max(60, _default_steps(used, survey, len(positives)) * time_step(used)))
            notes.append(default_length_note(fold_s, compute))
        expected_steps = fold_s / time_step(used)
    if changes := sizing.describe_changes(planned, used, width_counts=not has_fixed_width(settings.network)):
        scaled = plan.data.units.say("; ".join(changes))
        notes.append(f"To fit the run's length, the plan is scaled: {scaled}. --as-planned prevents that.")
    passes = expected_steps * used.batch_size / (len(positives) * survey.patches_per_case(used))
    return Setup(
        configuration=used,
        mirror_axes=_mirror_axes(settings, survey, len(used.patch_size), passes),
        mirrors_by_default=expected_steps >= _STEPS_FOR_MIRRORED_PREDICTION,
        patches_per_case=survey.patches_per_case(used),
        steps=steps,
        fold_s=fold_s,
        read_s=survey.read_s,
        notes=tuple(notes),
    )


def _epoch_steps(plan: Plan, configuration: Configuration, case_count: int) -> int:
    patches = math.prod(map(max, configuration.median_shape, configuration.patch_size)) / math.prod(
        configuration.patch_size
    )
    if len(configuration.patch_size) == 2 and "3d_fullres" in plan.configurations:
        patches *= plan.configurations["3d_fullres"].median_shape[0]
    return math.ceil(case_count * patches / configuration.batch_size)


def _default_steps(configuration: Configuration, survey: Survey, case_count: int) -> float:
    steps = _DEFAULT_PASSES * case_count * survey.patches_per_case(configuration) / configuration.batch_size
    return min(max(steps, _DEFAULT_STEPS[0]), _DEFAULT_STEPS[1])


def _mirror_axes(settings: Settings, survey: Survey, axes: int, passes: float) -> tuple[int, ...]:
    if settings.recipe.mirror == "all":
        return tuple(range(axes))
    if settings.recipe.mirror == "none" or passes < _PASSES_FOR_MIRRORING:
        return ()
    return tuple(axis for axis, is_sided in enumerate(survey.sided[-axes:]) if not is_sided)


def _time_step(configuration: Configuration, data: DataPlan, name: str, compute: Compute, team_size: int) -> float:
    channels, share = len(data.channels), math.ceil(configuration.batch_size / team_size)
    network = compute.place(build_network(name, configuration, input_channels=channels, output_count=data.output_count))
    batch, times_s = compute.put(torch.randn(share, channels, *configuration.patch_size)), []
    for _ in range(3):  # The first also compiles kernels.
        start_s = time.monotonic()
        with compute.autocast():
            logits = network(batch)
        logits.float().logsumexp(dim=1).mean().backward()
        next(network.parameters()).sum().item()  # Waits for the device.
        times_s.append(time.monotonic() - start_s)
    return _OTHER_WORK * min(times_s)
