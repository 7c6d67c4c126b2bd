"""The second stage of a cascade sees the first stage's mask, its guide, as one more channel for each label."""

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nnseg.imaging.image import Mask
from nnseg.plans.plan import DataPlan
from nnseg.preprocessing.indices import as_indices
from nnseg.preprocessing.pipeline import Prepared, prepare_labels


def prepare_guide(mask: Mask, prepared: Prepared, data: DataPlan) -> NDArray:
    """Return (1, z, y, x) indices on the voxels of `prepared`."""
    return as_indices(prepare_labels(mask, prepared), data)[None]


def guide_channels(guide: Tensor, data: DataPlan) -> Tensor:
    """Turn (sample, 1, ...) indices into a channel for each label."""
    indices = torch.arange(1, len(data.mask_values), device=guide.device)
    return (guide == indices.view(-1, *[1] * (guide.ndim - 2))).float()


class Guided(nn.Module):
    """Takes the guide as a last channel of indices, and spreads it a tile at a time."""

    def __init__(self, network: nn.Module, data: DataPlan) -> None:
        super().__init__()
        self.network, self.data = network, data

    def forward(self, tiles: Tensor) -> Tensor:
        return self.network(torch.cat([tiles[:, :-1], guide_channels(tiles[:, -1:], self.data)], dim=1))
