"""Weights under nnU-Net's names. Its classes list many of them two to four times; ours list each once."""

import re
from collections.abc import Mapping
from typing import Final

import torch
from torch import Tensor, nn

from nnseg.runtime.errors import NnsegError, list_some

_ALIAS: Final = re.compile(r"^decoder\.encoder\.|\.all_modules\.")
_BLOCK_PART: Final = re.compile(r"(?P<block>.+)\.(?P<part>conv|norm)\.(?P<kind>weight|bias)")


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
        for key, value in network.state_dict().items()
    }


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], what: object = "the weights") -> None:
    given = {key: value for key, value in weights.items() if not _ALIAS.search(key)}
    needed = network.state_dict()
    wrong = sorted(given.keys() ^ needed.keys()) or [key for key in needed if given[key].shape != needed[key].shape]
    if wrong:
        raise NnsegError(
            f"{what}: these do not fit the network that the model's plan describes: {list_some(wrong, most=3)}. "
            "Check that the weights and the plan come from one training run of a network that nnseg has."
        )
    network.load_state_dict(given)


def with_aliases(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the state dict that the classes of nnU-Net and of the original U-Mamba load."""
    whole = dict(weights)
    for key, value in weights.items():
        found = _BLOCK_PART.fullmatch(key)
        if found and all(f"{found['block']}.{part}.weight" in weights for part in ("conv", "norm")):
            whole[f"{found['block']}.all_modules.{int(found['part'] == 'norm')}.{found['kind']}"] = value
    return whole | {f"decoder.{key}": value for key, value in whole.items() if key.startswith("encoder.")}
