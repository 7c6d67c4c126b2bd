"""Dice plus cross-entropy, as nnU-Net defines them, for labels and for regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn import functional

from nnseg.plans.plan import DataPlan
from nnseg.trainers.recipe import Recipe

_SMOOTH: Final = 1e-5


@dataclass(frozen=True, slots=True)
class SegmentationLoss:
    data: DataPlan
    recipe: Recipe
    batch_dice: bool
    table: Tensor

    @classmethod
    def on(cls, device: torch.device, data: DataPlan, recipe: Recipe, *, batch_dice: bool) -> "SegmentationLoss":
        return cls(data, recipe, batch_dice, _target_table(data).to(device))

    def __call__(self, outputs: Tensor | Sequence[Tensor], labels: Tensor) -> Tensor:
        """`labels` is (sample, ...) indices. Each coarser output counts half as much, and the coarsest not at all."""
        levels = [outputs] if isinstance(outputs, Tensor) else list(outputs[:-1] or outputs)
        total = sum(0.5**depth * self._at_level(logits, labels) for depth, logits in enumerate(levels))
        return torch.as_tensor(total) / (2 - 0.5 ** (len(levels) - 1))

    def count_overlap(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return, for each foreground output, twice the voxels that it got right, and its and the target's sizes."""
        logits, target, counted = self._flatten(logits, labels)
        if self.data.has_regions:
            chosen = logits > 0
        else:
            chosen, target = (logits == logits.amax(dim=1, keepdim=True))[:, 1:], target[:, 1:]
        chosen = chosen if counted is None else chosen & counted
        return torch.stack([2 * (chosen & target).sum((0, 2)), chosen.sum((0, 2)) + target.sum((0, 2))])

    def _at_level(self, logits: Tensor, labels: Tensor) -> Tensor:
        logits, wanted, counted = self._flatten(logits, labels)
        target = wanted.float()
        if self.data.has_regions:
            entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(1, True)
            chances = logits.sigmoid()
        else:
            log_chances = logits.log_softmax(dim=1)
            entropy = -(log_chances * target).sum(1, True)
            chances, target = log_chances[:, 1:].exp(), target[:, 1:]
        if counted is not None:
            chances, entropy = chances * counted, (entropy * counted).sum() / counted.sum().clamp(min=1)
        axes = (0, 2) if self.batch_dice else (2,)
        dice = (2 * (chances * target).sum(axes) + _SMOOTH) / (chances.sum(axes) + target.sum(axes) + _SMOOTH)
        return self.recipe.cross_entropy_weight * entropy.mean() + self.recipe.dice_weight * (1 - dice.mean())

    def _flatten(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return (sample, output, voxel) logits and targets, and which voxels count if not all do."""
        strides = [whole // part for whole, part in zip(labels.shape[1:], logits.shape[2:], strict=True)]
        indices = labels[:, *(slice(stride // 2, None, stride) for stride in strides)].reshape(len(labels), 1, -1)
        if self.data.has_regions:
            target = self.table[:, indices[:, 0].long()].movedim(0, 1)
        else:
            target = indices == torch.arange(len(self.table), device=labels.device, dtype=labels.dtype)[:, None]
        counted = indices != self.table.shape[1] - 1 if self.data.ignore_label else None
        return logits.to(torch.float32, memory_format=torch.contiguous_format).contiguous().flatten(2), target, counted


def _target_table(data: DataPlan) -> Tensor:
    """Return (output, index) targets. The ignore label has the last index, and targets of 0."""
    outputs = [(0,)] * (not data.has_regions) + [label.covered for label in data.labels]
    ignored = [False] * bool(data.ignore_label)
    return torch.tensor([[value in output for value in data.mask_values] + ignored for output in outputs])
