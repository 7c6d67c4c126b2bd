"""UNet 3+ (Huang et al. 2020, arXiv:2004.08790): each decoder stage sees every scale."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nnseg.networks.layers import ConvNormAct
from nnseg.networks.unet import build_five_stage_unet
from nnseg.plans.plan import Configuration


class UNet3Plus(nn.Module):
    """The encoder is the plan's, and the first stage's width is that of each link, as in the paper."""

    def __init__(self, configuration: Configuration, *, input_channels: int, output_count: int) -> None:
        super().__init__()
        unet: Any = build_five_stage_unet(configuration, input_channels=input_channels, output_count=output_count)
        self.encoder = unet.encoder
        self.decoder = _FullScaleDecoder(unet.encoder.output_channels, output_count)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        return self.decoder(self.encoder(x))


class _FullScaleDecoder(nn.Module):
    def __init__(self, widths: Sequence[int], output_count: int) -> None:
        super().__init__()
        link, joined, stages = widths[0], widths[0] * len(widths), range(len(widths) - 1)
        self.links = nn.ModuleList(
            nn.ModuleList(
                _block(joined if stage < source < len(widths) - 1 else width, link)
                for source, width in enumerate(widths)
            )
            for stage in stages
        )
        self.joins = nn.ModuleList(_block(joined, joined) for _ in stages)
        self.seg_layers = nn.ModuleList(nn.Conv2d(joined, output_count, 3, padding=1) for _ in stages)
        self.deep_supervision = False

    def forward(self, skips: Sequence[Tensor]) -> Tensor | list[Tensor]:
        maps = list(skips)  # From the coarsest up, each encoder map gives way to the decoder's.
        for stage in reversed(range(len(self.joins))):
            links: Any = self.links[stage]
            linked = [link(_resized(source, skips[stage].shape[2:])) for link, source in zip(links, maps, strict=True)]
            maps[stage] = self.joins[stage](torch.cat(linked, dim=1))
        if self.deep_supervision:
            return [head(each) for head, each in zip(self.seg_layers, maps[:-1], strict=True)]
        return self.seg_layers[0](maps[0])


def _block(inputs: int, outputs: int) -> ConvNormAct:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return ConvNormAct(conv, nn.InstanceNorm2d(outputs, affine=True), slope=0.01)


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    if x.shape[2:] == size:
        return x
    if x.shape[2:].numel() > size[0] * size[1]:
        return functional.max_pool2d(x, (x.shape[2] // size[0], x.shape[3] // size[1]))
    with torch.autocast(x.device.type, enabled=False):  # Which would make the largest maps fp32.
        return functional.interpolate(x, size, mode="bilinear")
