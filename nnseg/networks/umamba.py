"""U-Mamba (Ma, Li and Wang, arXiv 2401.04722): a residual U-Net with Mamba layers, in 2D and 3D.

Attribute names are those of bowang-lab/U-Mamba, because they are the keys of its checkpoints.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from nnseg.networks.layers import conv_norm_act
from nnseg.networks.mamba import MambaLayer
from nnseg.plans.plan import Architecture, Configuration

_SLOPE = 0.01


class UMamba(nn.Module):
    """Mamba follows the last encoder stage ("bot"), the stages all the way down ("enc"), or none (the control)."""

    def __init__(
        self,
        configuration: Configuration,
        *,
        input_channels: int,
        output_count: int,
        mamba: Literal["bot", "enc", "none"],
    ) -> None:
        super().__init__()
        architecture = configuration.architecture
        self.encoder = _Encoder(architecture, input_channels, _enc_layers(configuration) if mamba == "enc" else {})
        self.mamba_layer = MambaLayer(architecture.features[-1]) if mamba == "bot" else nn.Identity()
        self.decoder = _Decoder(architecture, output_count)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        *skips, bottom = self.encoder(x)
        return self.decoder(self.mamba_layer(bottom), skips)


def _enc_layers(configuration: Configuration) -> dict[str, MambaLayer]:
    """Return Enc's layers by stage: every stage in 3D, and every other one up from the last in 2D."""
    architecture, size = configuration.architecture, configuration.patch_size
    last = len(architecture.features) - 1
    layers = {}
    for stage, (width, stride) in enumerate(zip(architecture.features, architecture.strides, strict=True)):
        size = tuple(length // step for length, step in zip(size, stride, strict=True))
        if len(size) == 3 or (last - stage) % 2 == 0:
            voxels = math.prod(size)
            layers[str(stage)] = MambaLayer(min(voxels, width), channel_tokens=voxels <= width)
    return layers


class _Encoder(nn.Module):
    def __init__(self, architecture: Architecture, input_channels: int, mamba_layers: dict[str, MambaLayer]) -> None:
        super().__init__()
        features, kernels = architecture.features, architecture.kernels
        depths = _cut(architecture.encoder_depths, len(features))
        self.stem = _group(input_channels, features[0], kernels[0], depths[0])
        stages = zip((features[0], *features[:-1]), features, kernels, depths, architecture.strides, strict=True)
        self.stages = nn.ModuleList(_group(*stage) for stage in stages)
        self.mamba_layers = nn.ModuleDict(mamba_layers)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        skips = []
        for name, stage in self.stages.named_children():
            x = stage(x)
            if name in self.mamba_layers:
                x = self.mamba_layers[name](x)
            skips.append(x)
        return skips


class _Decoder(nn.Module):
    def __init__(self, architecture: Architecture, output_count: int) -> None:
        super().__init__()
        features, dimensions = architecture.features, len(architecture.kernels[0])
        self.deep_supervision = False
        self.stages, self.upsample_layers, self.seg_layers = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        self._takes_skip = [dimensions == 3 or stage > 0 for stage in range(len(features) - 1)]
        depths = _cut(architecture.decoder_depths, len(features))
        for stage, depth in zip(reversed(range(len(depths))), depths, strict=True):
            width = features[stage]
            inputs = 2 * width if self._takes_skip[stage] else width
            self.upsample_layers.append(_Upsample(features[stage + 1], width, architecture.strides[stage + 1]))
            self.stages.append(_group(inputs, width, architecture.kernels[stage], depth))
            self.seg_layers.append(_conv(width, output_count, (1,) * dimensions))

    def forward(self, x: Tensor, skips: Sequence[Tensor]) -> Tensor | list[Tensor]:
        logits = []
        for level, (upsample, stage) in enumerate(zip(self.upsample_layers, self.stages, strict=True)):
            x = upsample(x)
            x = stage(torch.cat([x, skips[-1 - level]], dim=1) if self._takes_skip[-1 - level] else x)
            if self.deep_supervision or level == len(skips) - 1:
                logits.append(self.seg_layers[level](x))
        return logits[::-1] if self.deep_supervision else logits[0]


class _Upsample(nn.Module):
    def __init__(self, inputs: int, width: int, factors: tuple[int, ...]) -> None:
        super().__init__()
        self.factors = factors
        self.conv = _conv(inputs, width, (1,) * len(factors))

    def forward(self, x: Tensor) -> Tensor:
        # The original upsamples first. A kernel of 1 commutes with that, and here has far fewer voxels to visit.
        return functional.interpolate(self.conv(x), scale_factor=self.factors, mode="nearest")


class _FirstBlock(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: tuple[int, ...], stride: tuple[int, ...] | int) -> None:
        super().__init__()
        self.conv1, self.norm1 = _conv(inputs, width, kernel, stride), _norm(width, len(kernel))
        self.conv2, self.norm2 = _conv(width, width, kernel), _norm(width, len(kernel))
        self.conv3 = _conv(inputs, width, (1,) * len(kernel), stride)

    def forward(self, x: Tensor) -> Tensor:
        main = conv_norm_act(x, self.conv1, self.norm1, slope=_SLOPE)
        main = conv_norm_act(main, self.conv2, self.norm2, slope=1.0)
        return functional.leaky_relu_(main + self.conv3(x), _SLOPE)


class _LaterBlock(nn.Module):
    def __init__(self, width: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.conv1 = nn.ModuleDict({"conv": _conv(width, width, kernel), "norm": _norm(width, len(kernel))})
        self.conv2 = nn.ModuleDict({"conv": _conv(width, width, kernel), "norm": _norm(width, len(kernel))})

    def forward(self, x: Tensor) -> Tensor:
        main = conv_norm_act(x, self.conv1["conv"], self.conv1["norm"], slope=_SLOPE)
        main = conv_norm_act(main, self.conv2["conv"], self.conv2["norm"], slope=1.0)
        return functional.leaky_relu_(main + x, _SLOPE)


def _cut(depths: Sequence[int], stage_count: int) -> list[int]:
    """Keep one block from the middle of the list on, whatever the plan asks for, as the original does."""
    return [depth if index < math.ceil(stage_count / 2) else 1 for index, depth in enumerate(depths)]


def _group(
    inputs: int, width: int, kernel: tuple[int, ...], depth: int, stride: tuple[int, ...] | int = 1
) -> nn.Sequential:
    first = _FirstBlock(inputs, width, kernel, stride)
    return nn.Sequential(first, *(_LaterBlock(width, kernel) for _ in range(depth - 1)))


def _conv(inputs: int, width: int, kernel: tuple[int, ...], stride: tuple[int, ...] | int = 1) -> nn.Module:
    kind: Any = {2: nn.Conv2d, 3: nn.Conv3d}[len(kernel)]
    conv = kind(inputs, width, kernel, stride, padding=tuple(size // 2 for size in kernel))
    nn.init.kaiming_normal_(conv.weight, a=_SLOPE)
    nn.init.zeros_(conv.bias)
    return conv


def _norm(width: int, dimensions: int) -> nn.Module:
    return {2: nn.InstanceNorm2d, 3: nn.InstanceNorm3d}[dimensions](width, affine=True)
