"""What a classifier's run settles before its first step: its method, the size of its pictures and its length."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import torch

from nnseg.datasets.squares import Look
from nnseg.inference.classes.loading import ClassifierCard
from nnseg.networks.classifiers import SCRATCH, Head, build_classifier
from nnseg.networks.compute import Compute
from nnseg.plans.classes.plan import ClassPlan, Method, MirrorAxes
from nnseg.runtime.stored import Stored
from nnseg.tasks.classification.recipes import FROZEN, ClassRecipe, mirror_axes_of
from nnseg.tasks.schedule import FORWARD_SHARE, default_length_note, recipe_length_note
from nnseg.trainers.settings import Settings

# A short run takes the largest of these sides, in pixels, at which it still gets the steps beside it.
_STEPS_AT_SIDE: Final = {224: 600, 192: 400, 160: 300, 128: 150, 96: 40, 64: 0}
_STEPS_TO_FINE_TUNE: Final = 120
_TIMED_PX: Final = 96
_OTHER_WORK: Final = 1.1  # A whole step, as a multiple of its forward and backward passes.
# With no length given: enough steps for this many passes, within these bounds.
_DEFAULT_PASSES: Final = 60
_DEFAULT_STEPS: Final = (400, 30_000)
_MOST_DEFAULT_S: Final = {"cpu": 900, "mps": 1_800, "cuda": 3_600}


class ClassSettings(Settings):
    recipe: ClassRecipe


class ClassSetup(Stored):
    """A fold takes `steps`, or else `fold_s` unless a budget gives it its time."""

    method: Method
    look: Look
    head: Head
    mirror_axes: MirrorAxes
    mirrors_by_default: bool
    steps: int | None
    fold_s: float | None
    notes: tuple[str, ...]

    def shares_model_with(self, other: "ClassSetup") -> bool:
        length = {"steps", "fold_s", "notes"}
        return self.model_dump(exclude=length) == other.model_dump(exclude=length)

    def recipe(self, settings: ClassSettings) -> ClassRecipe:
        return _recipe(settings, self.method)

    def card(self, plan: ClassPlan, settings: ClassSettings) -> ClassifierCard:
        shared = self.model_dump(include={"look", "head", "mirror_axes", "mirrors_by_default"})
        return ClassifierCard(classes=plan.classes, network=settings.network, **shared)


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    training_count: int  # Of one fold.
    picture_count: int
    fold_count: int
    team_size: int


def settle(plan: ClassPlan, settings: ClassSettings, compute: Compute, work: Workload) -> ClassSetup:
    time_step = functools.cache(lambda: _time_step(settings.network, settings.recipe, compute, work.team_size))

    def step_s(side_px: int) -> float:
        return time_step() * (settings.recipe.training_side_px(side_px) / _TIMED_PX) ** 2

    method, notes = _choose_method(plan, settings, work, step_s)
    recipe, side_px = _recipe(settings, method), plan.look.size_px
    own_steps = math.ceil(recipe.epochs * work.training_count / recipe.batch_size) if recipe.epochs else recipe.steps
    steps, fold_s = settings.steps or own_steps, None
    if method == "frozen":
        steps = steps or FROZEN.steps
        notes.append(f"The backbone stays frozen, and a linear classifier is fitted on its features in {steps} steps.")
    elif settings.fold_budget_s:
        steps, fold_s = None, settings.fold_budget_s
        if recipe.is_adaptive and not settings.as_planned:
            side_px = _fitting_side(side_px, fold_s, step_s)
    elif not steps:
        fold_s = _default_s(step_s(side_px), recipe, work.training_count, compute)
        notes.append(default_length_note(fold_s, compute))
    elif not settings.steps:
        notes.append(recipe_length_note(steps))
    if side_px != plan.look.size_px:
        sizes = f"{side_px} pixels instead of {plan.look.size_px}"
        notes.append(f"To fit the run's length, pictures are resized to {sizes}. --as-planned prevents that.")
    return ClassSetup(
        method=method,
        look=plan.look.sized(side_px),
        head=recipe.head,
        mirror_axes=mirror_axes_of(recipe, plan.mirror_axes),
        mirrors_by_default=recipe.is_adaptive,
        steps=steps,
        fold_s=fold_s,
        notes=tuple(notes),
    )


def _choose_method(
    plan: ClassPlan, settings: ClassSettings, work: Workload, step_s: Callable[[int], float]
) -> tuple[Method, list[str]]:
    """Frozen features beat a few dozen steps of fine-tuning, where there is time to extract them."""
    if settings.recipe.method or settings.network.endswith(SCRATCH):
        return settings.recipe.method or "fine-tune", []
    side_px, fold_s = plan.look.size_px, settings.fold_budget_s
    if plan.method == "frozen" or not fold_s or settings.as_planned:
        return plan.method, []
    extracting_s = FORWARD_SHARE * step_s(side_px) * work.picture_count / settings.recipe.batch_size
    if fold_s < _STEPS_TO_FINE_TUNE * step_s(min(side_px, 128)) and extracting_s < fold_s * work.fold_count:
        return "frozen", ["The budget is too short for fine-tuning to pay. --recipe fine-tune insists on it."]
    return plan.method, []


def _recipe(settings: ClassSettings, method: Method) -> ClassRecipe:
    """A recipe that leaves the method to the plan describes only fine-tuning."""
    return FROZEN if method == "frozen" and not settings.recipe.method else settings.recipe


def _default_s(step_s: float, recipe: ClassRecipe, training_count: int, compute: Compute) -> float:
    steps = min(max(_DEFAULT_PASSES * training_count / recipe.batch_size, _DEFAULT_STEPS[0]), _DEFAULT_STEPS[1])
    return min(max(10, steps * step_s), _MOST_DEFAULT_S[compute.device.type])


def _fitting_side(planned_px: int, fold_s: float, step_s: Callable[[int], float]) -> int:
    def fits(side_px: int) -> bool:
        wanted = max((steps for side, steps in _STEPS_AT_SIDE.items() if side <= side_px), default=0)
        return not wanted or fold_s >= wanted * step_s(side_px)

    return next(filter(fits, [planned_px, *(side for side in _STEPS_AT_SIDE if side < planned_px)]))


def _time_step(name: str, recipe: ClassRecipe, compute: Compute, team_size: int) -> float:
    network, times_s = compute.place(build_classifier(name, 2, weights=None, head=recipe.head)), []
    shape = (max(2, math.ceil(recipe.batch_size / team_size)), 1, _TIMED_PX, _TIMED_PX)
    for _ in range(3):  # The first also chooses kernels.
        start_s = time.monotonic()
        with compute.autocast():
            logits = network(torch.full(shape, 0.5, device=compute.device))
        logits.logsumexp(dim=1).mean().backward()
        network.head.weight.sum().item()  # Waits for the device.
        times_s.append(time.monotonic() - start_s)
    return _OTHER_WORK * min(times_s)
