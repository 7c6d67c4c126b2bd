"""What a network's stages make of one picture."""

from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray

from nnseg.datasets.squares import Squares
from nnseg.networks.classifiers import Classifier

_STAGES: Final = 5
_CHANNELS: Final = 16


@torch.inference_mode()
def stage_activations(network: Classifier, square: Squares) -> list[NDArray[np.float32]]:
    """Return the (channel, row, column) maps that vary most at the end of each stage."""
    outputs: list[torch.Tensor] = []
    hooks = [
        network.backbone.get_submodule(stage["module"]).register_forward_hook(
            lambda module, inputs, output: outputs.append(output[0].float().clone())
        )
        for stage in network.backbone.feature_info[:_STAGES]
    ]
    try:
        network.eval()(torch.from_numpy(square[None] / np.float32(255)))
    finally:
        for hook in hooks:
            hook.remove()
    return [
        maps[maps.flatten(1).var(dim=1, correction=0).argsort(descending=True)[:_CHANNELS]].numpy() for maps in outputs
    ]
