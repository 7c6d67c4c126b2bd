"""Training one fold of a classifier. Every process of a team runs this, on the job that the leader hands out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nnseg.inference.classes.features import extract_features
from nnseg.inference.classes.loading import ClassifierCard
from nnseg.networks.classifiers import Classifier, build_classifier
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.plans.classes.plan import ClassPlan
from nnseg.tasks.classification.cache import CachedSquares
from nnseg.tasks.classification.settling import ClassSettings, ClassSetup
from nnseg.tasks.classification.task import ClassTask, Examples
from nnseg.tasks.schedule import Schedule
from nnseg.trainers.learner import Learner
from nnseg.trainers.state import Standing

OnStep = Callable[[Standing], None]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ClassJob:
    """`training` and `validation` count into `squares`, and `targets` holds each square's class."""

    settings: ClassSettings
    setup: ClassSetup
    plan: ClassPlan
    number: int
    squares: CachedSquares
    targets: NDArray[np.intp]
    training: NDArray[np.intp]
    validation: NDArray[np.intp]
    weights: Path | None
    schedule: Schedule

    @property
    def training_names(self) -> list[str]:
        return [self.squares.names[row] for row in self.training]

    def card(self) -> ClassifierCard:
        return self.setup.card(self.plan, self.settings)

    def build(self) -> Classifier:
        name, seed = self.settings.network, self.settings.fold_seed(self.number)
        return build_classifier(name, len(self.plan.classes), weights=self.weights, head=self.setup.head, seed=seed)

    def train(self, compute: Compute, team: Team, on_step: OnStep) -> tuple[nn.Module, Standing]:
        entered_s, recipe, network = time.monotonic(), self.setup.recipe(self.settings), self.build()
        task = ClassTask(
            examples=Examples(self.squares.open(), self.targets, self.squares.names, self.training, self.validation),
            recipe=recipe,
            class_count=len(self.plan.classes),
            mirror_axes=self.setup.mirror_axes,
            balances=self.plan.balances and recipe.is_adaptive,
            seeds=(self.settings.seed, self.number),
            compute=compute,
            team=team,
        )
        if self.setup.method == "frozen":
            return network, self._fit_head(network, task, on_step)
        standing = self.schedule.run(Learner(network, recipe, compute, team), task, team, on_step, entered_s)
        if recipe.is_adaptive and team.leads:
            task.refresh_norms(network)
        return network, standing

    def _fit_head(self, network: Classifier, task: ClassTask, on_step: OnStep) -> Standing:
        """The head learns on standardised features, and then takes the standardising into its own weights."""
        pixels, compute, team, head = task.examples.inputs, task.compute, task.team, network.head
        features = extract_features(network, pixels, compute, cache=self.squares.features_folder).pooled
        mean, spreads = features[self.training].mean(axis=0), features[self.training].std(axis=0)
        spread = spreads + spreads.mean() / 2 + 1e-6  # A feature that hardly varies in a few cases is not blown up.
        task = replace(task, examples=replace(task.examples, inputs=(features - mean) / spread))
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        standing = self.schedule.run(Learner(head, task.recipe, compute, team), task, team, on_step, time.monotonic())
        with torch.no_grad():
            head.cpu().weight.div_(torch.from_numpy(spread))
            head.bias.sub_(head.weight @ torch.from_numpy(mean))
        return standing
