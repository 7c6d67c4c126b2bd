"""2D networks on timm's encoders, with segmentation-models-pytorch's decoders. Building one downloads nothing."""

import importlib
import warnings
from collections.abc import Sequence
from typing import Any, Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from nnseg.plans.plan import Configuration

RESNET: Final = "resnet18"
HYBRID_VIT: Final = "vit_base_r50_s16_224"

_STRIDE: Final = 32
_MOMENTUM: Final = 0.3  # At torch's 0.1, batch norm's averages lag far behind the weights of a short run.


class UNetPlusPlus(nn.Module):
    """UNet++ (Zhou et al. 2018) on a ResNet-18, whatever the plan's width."""

    def __init__(self, configuration: Configuration, *, input_channels: int, output_count: int) -> None:
        super().__init__()
        import_timm()
        from segmentation_models_pytorch import UnetPlusPlus

        whole = UnetPlusPlus(f"tu-{RESNET}", encoder_weights=None, in_channels=input_channels, classes=output_count)
        self.encoder, self.decoder = whole.encoder.model, whole.decoder
        self.seg_layers = whole.segmentation_head
        _quicken_norms(self)

    def forward(self, x: Tensor) -> Tensor:
        padded = _padded(x)
        return self.seg_layers(self.decoder([padded, *self.encoder(padded)]))[..., : x.shape[2], : x.shape[3]]


class HybridTransUNet(nn.Module):
    """TransUNet as first published (arXiv:2102.04306): R50 + ViT-B/16, three skips and a cascade of upsampling."""

    def __init__(self, configuration: Configuration, *, input_channels: int, output_count: int) -> None:
        super().__init__()
        timm = import_timm()
        from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder

        size = padded_size(configuration.patch_size)
        self.encoder: Any = timm.create_model(HYBRID_VIT, img_size=size, in_chans=input_channels, num_classes=0)
        self.decoder = UnetDecoder(
            (input_channels, 64, 256, 512, 768),
            (256, 128, 64, 16),
            4,
            interpolation_mode="bilinear",
        )
        self.seg_layers = nn.Conv2d(16, output_count, 3, padding=1)
        _quicken_norms(self)

    def forward(self, x: Tensor) -> Tensor:
        vit, resnet = self.encoder, self.encoder.patch_embed.backbone
        maps = [_padded(x)]
        maps.append(resnet.stem.norm(resnet.stem.conv(maps[0])))
        hidden = resnet.stem.pool(maps[1])
        for stage in resnet.stages:
            maps.append(hidden := stage(hidden))
        pixels = vit.patch_embed.proj(resnet.norm(hidden)).movedim(1, -1)
        tokens = torch.cat([vit.cls_token.expand(len(x), -1, -1), pixels.flatten(1, 2)], dim=1) + vit.pos_embed
        maps[-1] = vit.norm(vit.blocks(tokens))[:, 1:].reshape(pixels.shape).movedim(-1, 1)
        return self.seg_layers(self.decoder(maps))[..., : x.shape[2], : x.shape[3]]


def import_timm() -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # About its use of TorchScript.
        return importlib.import_module("timm")


def _quicken_norms(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = _MOMENTUM


def padded_size(size: Sequence[int]) -> tuple[int, ...]:
    return tuple(side + -side % _STRIDE for side in size)


def _padded(x: Tensor) -> Tensor:
    rows, columns = padded_size(x.shape[2:])
    return functional.pad(x, (0, columns - x.shape[3], 0, rows - x.shape[2]))
