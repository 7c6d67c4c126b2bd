"""Every network by name. A stored model can ask only for what is listed here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Final

from torch import nn

from nnseg.networks.unet import build_unet
from nnseg.plans.plan import Configuration
from nnseg.runtime.errors import NnsegError

NETWORKS: Final[Mapping[str, Callable[..., nn.Module]]] = {
    "unet": partial(build_unet, residual=False),
    "resenc": partial(build_unet, residual=True),
}


def require_known_network(name: str) -> None:
    if name not in NETWORKS:
        raise NnsegError(f"nnseg has no network called '{name}'. Choose one of {', '.join(NETWORKS)}.")


def build_network(name: str, configuration: Configuration, *, input_channels: int, output_count: int) -> nn.Module:
    """Return a network with fresh weights.

    It gives the finest logits or, once `network.decoder.deep_supervision` is set, a list with the finest first.
    """
    require_known_network(name)
    return NETWORKS[name](configuration, input_channels=input_channels, output_count=output_count)
