"""Every network by name. A stored model can ask only for what is listed here."""

import re
from collections.abc import Callable
from functools import partial
from typing import Final

from torch import nn

from nnseg.networks.backbones import HybridTransUNet, UNetPlusPlus
from nnseg.networks.transunet import TransUNet
from nnseg.networks.umamba import UMamba
from nnseg.networks.unet import build_unet
from nnseg.networks.unet3plus import UNet3Plus
from nnseg.plans.plan import Configuration
from nnseg.runtime.errors import NnsegError

FLAT_NETWORKS: Final[dict[str, Callable[..., nn.Module]]] = {
    "unet++": UNetPlusPlus,
    "unet++-pretrained": UNetPlusPlus,
    "unet3+": UNet3Plus,
    "transunet": TransUNet,
    "transunet-pretrained": HybridTransUNet,
}
NETWORKS: Final[dict[str, Callable[..., nn.Module]]] = {
    "unet": partial(build_unet, residual=False),
    "resenc": partial(build_unet, residual=True),
    "umamba-bot": partial(UMamba, mamba="bot"),
    "umamba-enc": partial(UMamba, mamba="enc"),
    "umamba-twin": partial(UMamba, mamba="none"),
    **FLAT_NETWORKS,
}


def register_network(name: str, build: Callable[..., nn.Module]) -> None:
    """List `build(configuration, input_channels=, output_count=)`, for training and for loading what it trained."""
    if not re.fullmatch(r"\w[\w.+-]*", name) or NETWORKS.get(name, build) is not build:
        raise NnsegError(f"'{name}' is taken, or cannot name a folder. Choose a new name of letters and digits.")
    NETWORKS[name] = build


def require_known_network(name: str) -> None:
    if name not in NETWORKS:
        raise NnsegError(
            f"nnseg has no network called '{name}'. Choose one of {', '.join(NETWORKS)}, or register yours."
        )


def has_fixed_width(name: str) -> bool:
    return NETWORKS[name] in (UNetPlusPlus, HybridTransUNet)


def require_network_fits(name: str, configuration: Configuration) -> None:
    require_known_network(name)
    if name in FLAT_NETWORKS and len(configuration.patch_size) != 2:
        raise NnsegError(f"'{name}' is a 2D network, and this run is 3D. Pass --config 2d, or choose another network.")


def build_network(name: str, configuration: Configuration, *, input_channels: int, output_count: int) -> nn.Module:
    """Return a network with fresh weights.

    It gives the finest logits or, once `network.decoder.deep_supervision` is set, a list with the finest first.
    A network whose decoder has no such attribute always gives the finest.
    """
    require_network_fits(name, configuration)
    return NETWORKS[name](configuration, input_channels=input_channels, output_count=output_count)
