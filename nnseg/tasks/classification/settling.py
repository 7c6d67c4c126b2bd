"""What a classifier's run settles before its first step: its method, the size of its pictures and its length."""

import functools
import math
import time
from collections.abc import Callable
from typing import Final

import torch

from nnseg.datasets.squares import Look
from nnseg.inference.classes.loading import ClassifierCard
from nnseg.networks.classifiers import SCRATCH, Head, build_classifier
from nnseg.networks.compute import Compute
from nnseg.plans.classes.plan import ClassPlan, Method, MirrorAxes
from nnseg.runtime.durations import spell_duration
from nnseg.runtime.stored import Stored
from nnseg.tasks.classification.recipes import FROZEN, ClassRecipe, mirror_axes_of
from nnseg.trainers.settings import Settings

# A short run takes the largest of these sides, in pixels, at which it still gets the steps beside it.
_STEPS_AT_SIDE: Final = {224: 600, 192: 400, 160: 300, 128: 150, 96: 40, 64: 0}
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


def settle(
    plan: ClassPlan, settings: ClassSettings, compute: Compute, *, training_count: int, team_size: int
) -> ClassSetup:
    method = settings.recipe.method or ("fine-tune" if settings.network.endswith(SCRATCH) else plan.method)
    recipe, look, notes = _recipe(settings, method), plan.look, []
    own_steps = math.ceil(recipe.epochs * training_count / recipe.batch_size) if recipe.epochs else recipe.steps
    steps, fold_s = settings.steps or own_steps, None
    if method == "frozen":
        steps = steps or FROZEN.steps
        notes.append(f"The backbone stays frozen, and a linear classifier is fitted on its features in {steps} steps.")
    elif steps and not settings.fold_budget_s:
        notes += [f"No length was given, so each fold takes the recipe's {steps:,} steps."] * (not settings.steps)
    else:
        time_step = functools.cache(lambda: _time_step(settings.network, recipe, look, compute, team_size))
        step_s = lambda side_px: time_step() * (recipe.training_side_px(side_px) / _TIMED_PX) ** 2  # noqa: E731
        steps, fold_s = (
            None,
            settings.fold_budget_s or _default_s(step_s(look.size_px), recipe, training_count, compute),
        )
        if not settings.fold_budget_s:
            notes.append(
                f"No length was given, so each fold trains for {spell_duration(fold_s)}, chosen for this data on "
                f"{compute}. Set another with --budget or --steps."
            )
        elif recipe.is_adaptive and not settings.as_planned:
            look = look.sized(_fitting_side(look.size_px, fold_s, step_s))
    if look != plan.look:
        sizes = f"{look.size_px} pixels instead of {plan.look.size_px}"
        notes.append(f"To fit the run's length, pictures are resized to {sizes}. --as-planned prevents that.")
    return ClassSetup(
        method=method,
        look=look,
        head=recipe.head,
        mirror_axes=mirror_axes_of(recipe, plan.mirror_axes),  # type: ignore[arg-type]
        mirrors_by_default=recipe.is_adaptive,
        steps=steps,
        fold_s=fold_s,
        notes=tuple(notes),
    )


def _recipe(settings: ClassSettings, method: Method) -> ClassRecipe:
    """A recipe that leaves the method to the plan describes only fine-tuning."""
    return FROZEN if method == "frozen" and not settings.recipe.method else settings.recipe


def _default_s(step_s: float, recipe: ClassRecipe, training_count: int, compute: Compute) -> float:
    steps = min(max(_DEFAULT_PASSES * training_count / recipe.batch_size, _DEFAULT_STEPS[0]), _DEFAULT_STEPS[1])
    return min(max(10, steps * step_s), _MOST_DEFAULT_S[compute.device.type])


def _fitting_side(planned_px: int, fold_s: float, step_s: Callable[[int], float]) -> int:
    wanted = {side: steps for side, steps in _STEPS_AT_SIDE.items() if side < planned_px}
    own = min((steps for side, steps in _STEPS_AT_SIDE.items() if side >= planned_px), default=_STEPS_AT_SIDE[224])
    return next(
        side for side, steps in ({planned_px: own} | wanted).items() if not steps or fold_s >= steps * step_s(side)
    )


def _time_step(name: str, recipe: ClassRecipe, look: Look, compute: Compute, team_size: int) -> float:
    network, times_s = compute.place(build_classifier(name, 2, weights=None, head=recipe.head)), []
    shape = (max(2, math.ceil(recipe.batch_size / team_size)), look.shape[0], _TIMED_PX, _TIMED_PX)
    for _ in range(3):  # The first also chooses kernels.
        start_s = time.monotonic()
        with compute.autocast():
            logits = network(torch.full(shape, 0.5, device=compute.device))
        logits.logsumexp(dim=1).mean().backward()
        network.head.weight.sum().item()  # Waits for the device.
        times_s.append(time.monotonic() - start_s)
    return _OTHER_WORK * min(times_s)
