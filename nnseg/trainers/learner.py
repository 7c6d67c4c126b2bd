"""A network with its optimisers: one step of learning, whatever the task."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.trainers.compiling import Contest, as_graphs
from nnseg.trainers.optimisers import build_optimisers
from nnseg.trainers.recipe import Recipe


class Batch(Protocol):
    @property
    def cases(self) -> Sequence[str]: ...


TaskBatch = TypeVar("TaskBatch", bound=Batch)


class Task(Protocol[TaskBatch]):
    """What a task gives the loop."""

    def read(self, step: int) -> TaskBatch:
        """Read this process's samples for `step`, the same ones every time. Runs on a thread, ahead of the step."""

    def loss(self, network: nn.Module, batch: TaskBatch) -> Tensor: ...

    def score(self, network: nn.Module) -> Mapping[str, float]:
        """Return the fields of `Point` that it measures, on fixed samples. `score` is higher for better."""


class Learner:
    def __init__(self, network: nn.Module, recipe: Recipe, compute: Compute, team: Team) -> None:
        self.network, self.recipe = compute.place(network).train(), recipe
        self.optimisers = build_optimisers(self.network, recipe)
        # A process that fell back on the plain network in mid-step would leave the others waiting.
        may_compile = compute.device.type == "cuda" and team.size == 1
        self._contest = Contest(team.averaging(self.network), as_graphs if may_compile else None)
        self._rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in self.optimisers]
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.dtype == torch.float16)

    def take_step(self, task: Task[TaskBatch], batch: TaskBatch, progress: float) -> float | None:
        """Return the loss, or None if it or a gradient was not finite. The weights then stay as they were."""
        loss = self._contest.run(partial(self._pass_through, task, batch), progress)
        for optimiser in self.optimisers:
            self._scaler.unscale_(optimiser)
        # Gradients are the team's mean, so every process sees the same norm and skips the same steps.
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.most_gradient_norm)
        is_sound = math.isfinite(norm)
        if is_sound:
            for optimiser, rates in zip(self.optimisers, self._rates, strict=True):
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * self.recipe.rate_share(progress)
                optimiser.step()
        self._scaler.update()
        return loss.item() if is_sound and math.isfinite(loss.item()) else None

    def _pass_through(self, task: Task[TaskBatch], batch: TaskBatch, network: nn.Module) -> Tensor:
        self.network.zero_grad()
        loss = task.loss(network, batch)
        self._scaler.scale(loss).backward()
        return loss

    def has_finite_weights(self) -> bool:
        return all(value.isfinite().all() for value in self.network.state_dict().values())
