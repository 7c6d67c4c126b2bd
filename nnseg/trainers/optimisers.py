"""The optimisers that a recipe can name."""

from collections.abc import Iterable
from typing import Final

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from nnseg.networks.layers import Upsampling
from nnseg.trainers.recipe import Recipe

# Jordan et al., "Muon: an optimizer for hidden layers in neural networks" (2024).
_NEWTON_SCHULZ: Final = (3.4445, -4.7750, 2.0315)
_ROUNDS: Final = 5
_MOMENTUM: Final = 0.9
_LEAST_SIDE: Final = 8  # Heads are thinner than this, and learn better under Adam.
_ADAM_SHARE: Final = 0.3
_MIXING_LAYERS: Final = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d, Upsampling, nn.Linear)


def build_optimisers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if recipe.optimiser == "sgd":
        return [SGD(parameters, recipe.rate, momentum=0.99, nesterov=True, weight_decay=recipe.weight_decay)]
    if recipe.optimiser == "adam":
        return [Adam(parameters, recipe.rate, weight_decay=recipe.weight_decay, fused=True)]
    hidden = dict.fromkeys(
        layer.weight
        for name, layer in network.named_modules()
        if isinstance(layer, _MIXING_LAYERS)
        and min(len(layer.weight), layer.weight[0].numel()) >= _LEAST_SIDE
        and "seg_layers" not in name
        and layer.weight.requires_grad
    )
    rest = [parameter for parameter in parameters if parameter not in hidden]
    adam = AdamW(rest, recipe.rate * _ADAM_SHARE, betas=(0.9, 0.99), weight_decay=0, fused=True)
    return [adam, Muon(hidden, recipe.rate, recipe.weight_decay)] if hidden else [adam]


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised. Torch's own takes only matrices, and does five times the large products."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(list(parameters), {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                gradient, state = _as_matrix(weight.grad), self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                update = orthogonalise(gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
                rate = group["lr"] * max(1, update.shape[0] / update.shape[1]) ** 0.5
                moved = weight.movedim(1, -1)
                moved.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(moved.shape), alpha=rate)


def _as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).flatten(1)  # No copy, for a channels-last weight.


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1. The Newton-Schulz rounds run on the small Gram matrix alone."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, product = matrix @ matrix.T, None
    for remaining in reversed(range(_ROUNDS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if remaining:
            gram = factor @ gram @ factor
    return product @ matrix  # type: ignore[operator]
