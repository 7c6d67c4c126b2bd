"""Segmentation as the training loop sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor, nn

from nnseg.inference.cascade import guide_channels
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.tasks.segmentation.loss import SegmentationLoss
from nnseg.tasks.segmentation.sampling import Sample, Sampler
from nnseg.trainers.intensity import vary_intensities
from nnseg.trainers.spoiling import spoil
from nnseg.trainers.staining import vary_colours

_SCORED_BATCHES: Final = 6


@dataclass(frozen=True, slots=True)
class Patches:
    samples: Sequence[Sample]

    @property
    def cases(self) -> list[str]:
        return [sample.case for sample in self.samples]


@dataclass(frozen=True, slots=True)
class SegmentationTask:
    training: Sampler
    validation: Sampler | None
    criterion: SegmentationLoss
    compute: Compute
    team: Team

    def read(self, step: int) -> Patches:
        own = -(-self.training.configuration.batch_size // self.team.size)
        first = (step * self.team.size + self.team.rank) * own
        return Patches([self.training.draw(number) for number in range(first, first + own)])

    def loss(self, network: nn.Module, batch: Patches) -> Tensor:
        images, labels = self.cut(batch)
        with self.compute.autocast():
            outputs = network(images)
        return self.criterion(outputs, labels)

    @torch.no_grad()
    def score(self, network: nn.Module) -> dict[str, float]:
        """Return the mean over labels of the Dice of all patches together."""
        if self.validation is None:
            return {}
        size, counts = self.training.configuration.batch_size, []
        network.eval()
        for first in range(0, _SCORED_BATCHES * size, size):
            samples = [self.validation.draw(number, augment=False) for number in range(first, first + size)]
            images, labels = self.cut(Patches(samples))
            with self.compute.autocast():
                outputs = network(images)
            counts.append(self.criterion.count_overlap(outputs if torch.is_tensor(outputs) else outputs[0], labels))
        network.train()
        shared, sizes = torch.stack(counts).sum(dim=0)
        return {"score": (shared / sizes).nanmean().item()} if sizes.any() else {}

    def cut(self, batch: Patches) -> tuple[Tensor, Tensor]:
        """Return the augmented images and their labels, on the device."""
        images, labels = [], []
        settings, pictures = self.training.recipe.augmentation, self.criterion.data.pictures
        for sample in batch.samples:
            image, mask = (torch.from_numpy(block).to(self.compute.device) for block in (sample.image, sample.labels))
            patch = sample.warp.apply(image, "bilinear")
            if pictures and pictures.is_colour:
                patch = vary_colours(patch, sample.random, settings, sample.strength)
            patch = vary_intensities(patch, sample.random, settings, sample.strength)
            mask = sample.warp.apply(mask, "nearest").to(mask.dtype)
            if len(mask) > 1:
                guide = guide_channels(mask[None, 1:], self.criterion.data)[0]
                patch = torch.cat([patch, spoil(guide, sample.random) if sample.strength else guide])
            images.append(patch)
            labels.append(mask[0])
        return self.compute.put(torch.stack(images)), torch.stack(labels)
