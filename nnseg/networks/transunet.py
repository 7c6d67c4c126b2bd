"""TransUNet (Chen et al. 2024, Medical Image Analysis 97:103280): a transformer on a U-Net's coarsest map."""

import math
from typing import Any, Final

import numpy as np
import torch
from torch import Tensor, nn

from nnseg.networks.unet import build_five_stage_unet
from nnseg.plans.plan import Configuration

# ViT-Base, which a plan at full width gets. A narrower plan gets fewer heads and layers.
_FULL_FEATURES: Final = 512
_FULL_HEADS: Final = 12
_FULL_DEPTH: Final = 12
_HEAD_WIDTH: Final = 64


class TransUNet(nn.Module):
    """Sized by the plan, and trained from a random start. It takes patches of the planned size only."""

    def __init__(self, configuration: Configuration, *, input_channels: int, output_count: int) -> None:
        super().__init__()
        unet: Any = build_five_stage_unet(configuration, input_channels=input_channels, output_count=output_count)
        self.encoder, self.decoder = unet.encoder, unet.decoder
        features = self.encoder.output_channels[-1]
        share = min(1, features / _FULL_FEATURES)
        heads, depth = math.ceil(_FULL_HEADS * share), math.ceil(_FULL_DEPTH * share**2)
        width, tokens = heads * _HEAD_WIDTH, math.prod(configuration.patch_size) // int(np.prod(self.encoder.strides))
        self.embedding, self.positions = nn.Linear(features, width), nn.Parameter(torch.empty(tokens, width))
        nn.init.normal_(self.positions, std=0.02)
        self.transformer = nn.Sequential(*(_layer(width, heads) for _ in range(depth)), nn.LayerNorm(width))
        self.projection = nn.Linear(width, features)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        *skips, coarsest = self.encoder(x)
        pixels = coarsest.movedim(1, -1)
        tokens = self.transformer(self.embedding(pixels.flatten(1, 2)) + self.positions)
        return self.decoder([*skips, self.projection(tokens).view(pixels.shape).movedim(-1, 1)])


def _layer(width: int, heads: int) -> nn.Module:
    return nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True)
