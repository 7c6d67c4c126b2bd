"""The mean of the logits over folds and mirror images."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nnseg.networks.compute import Compute


@dataclass(frozen=True, slots=True)
class Ensemble:
    networks: Sequence[nn.Module]
    compute: Compute
    is_2d: bool
    mirror_axes: tuple[int, ...]
    batch_size: int

    @property
    def flips(self) -> list[tuple[int, ...]]:
        dimensions = [2 + axis for axis in self.mirror_axes]
        return [flip for count in range(len(dimensions) + 1) for flip in itertools.combinations(dimensions, count)]

    def __call__(self, tiles: Tensor) -> Tensor:
        """Take (tile, channel, z, y, x), and return (tile, z, y, x, output)."""
        tiles = tiles.to(self.compute.device)
        with torch.inference_mode(), self.compute.autocast():
            logits = self._mean(tiles[:, :, 0])[:, :, None] if self.is_2d else self._mean(tiles)
        return logits.movedim(1, -1)

    def _mean(self, tiles: Tensor) -> Tensor:
        flips, total = self.flips, None
        if len(flips) == len(self.networks) == 1:
            return self.networks[0](self.compute.put(tiles))
        at_once = max(1, self.batch_size // len(tiles))
        for first in range(0, len(flips), at_once):
            group = flips[first : first + at_once]
            batch = self.compute.put(torch.cat([tiles.flip(flip) for flip in group]))
            for network in self.networks:
                total = _add_unflipped(total, network(batch), group)
        assert total is not None
        return total.div_(len(flips) * len(self.networks))


def _add_unflipped(total: Tensor | None, logits: Tensor, flips: Sequence[tuple[int, ...]]) -> Tensor:
    for part, flip in zip(logits.chunk(len(flips)), flips, strict=True):
        part = part.flip(flip) if flip else part
        total = part.to(torch.float32, copy=True) if total is None else total.add_(part)
    assert total is not None
    return total
