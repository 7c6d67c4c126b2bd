"""Training one fold. Every process of a team runs this, on the job that the leader hands out."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nnseg.inference.card import ModelCard
from nnseg.networks.catalogue import build_network
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.plans.plan import DataPlan
from nnseg.tasks.schedule import Schedule
from nnseg.tasks.segmentation.cache import CachedCase
from nnseg.tasks.segmentation.loss import SegmentationLoss
from nnseg.tasks.segmentation.sampling import Sampler
from nnseg.tasks.segmentation.settling import Setup
from nnseg.tasks.segmentation.task import SegmentationTask
from nnseg.trainers.learner import Learner
from nnseg.trainers.settings import Settings
from nnseg.trainers.state import Standing


@dataclass(frozen=True, slots=True, kw_only=True)
class FoldJob:
    settings: Settings
    setup: Setup
    data: DataPlan
    number: int
    training: Sequence[CachedCase]
    validation: Sequence[CachedCase]
    positive_count: int
    schedule: Schedule
    start_weights: Mapping[str, Tensor]

    @property
    def training_names(self) -> list[str]:
        return [case.name for case in self.training]

    def card(self) -> ModelCard:
        return self.setup.card(self.data, self.settings)

    def train(self, compute: Compute, team: Team, on_step: Callable[[Standing], None]) -> tuple[nn.Module, Standing]:
        entered_s = time.monotonic()
        learner = Learner(_fresh_network(self), self.settings.recipe, compute, team)
        return learner.network, self.schedule.run(learner, build_task(self, compute, team), team, on_step, entered_s)


def build_task(job: FoldJob, compute: Compute, team: Team) -> SegmentationTask:
    recipe, configuration = job.settings.recipe, job.setup.configuration

    def sampler(cases: Sequence[CachedCase]) -> Sampler:
        per_pass = max(1, job.positive_count) * job.setup.patches_per_case
        return Sampler(cases, configuration, recipe, job.setup.mirror_axes, per_pass, (job.settings.seed, job.number))

    criterion = SegmentationLoss.on(compute.device, job.data, recipe, batch_dice=configuration.batch_dice)
    validation = sampler(job.validation) if job.validation else None
    return SegmentationTask(sampler(job.training), validation, criterion, compute, team)


def _fresh_network(job: FoldJob) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.settings.fold_seed(job.number))
        network: Any = build_network(
            job.settings.network,
            job.setup.configuration,
            input_channels=job.card().input_channels,
            output_count=job.data.output_count,
        )
    own = network.state_dict()
    fitting = {key: value for key, value in job.start_weights.items() if key in own and own[key].shape == value.shape}
    network.load_state_dict(fitting, strict=False)
    if hasattr(getattr(network, "decoder", None), "deep_supervision"):
        network.decoder.deep_supervision = job.settings.recipe.deep_supervision
    return network
