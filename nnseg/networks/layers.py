"""The block that every network is made of, on its fast path."""

from typing import Any

import torch
from torch import Tensor, nn

from nnseg.networks.norm import norm_act
from nnseg.networks.winograd.convolution import Winograd, suits_winograd


def conv_norm_act(x: Tensor, conv: Any, norm: Any, *, slope: float = 0.01) -> Tensor:
    """Apply an `nn.ConvNd`, an affine `nn.InstanceNormNd` and a leaky ReLU. A slope of 1 is no activation."""
    # The norm subtracts each channel's mean, so the convolution's bias has no effect and is left out.
    return norm_act(_convolve(x, conv), norm.weight, norm.bias, eps=norm.eps, slope=slope)


def _convolve(x: Tensor, conv: Any) -> Tensor:
    if torch.is_grad_enabled() and suits_winograd(x, conv):
        return Winograd.apply(x, conv.weight)
    if x.is_cpu and x.ndim == 5 and x.shape[2] == 2 and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu"):
        # In bfloat16, torch 2.14's weight gradient for a volume two voxels deep is wrong, and differs from run to run.
        with torch.autocast("cpu", enabled=False):
            return conv._conv_forward(x.float(), conv.weight, None).to(torch.get_autocast_dtype("cpu"))
    return conv._conv_forward(x, conv.weight, None)


class ConvNormAct(nn.Module):
    def __init__(self, conv: nn.Module, norm: nn.Module, slope: float) -> None:
        super().__init__()
        self.conv, self.norm, self.slope = conv, norm, slope

    def forward(self, x: Tensor) -> Tensor:
        return conv_norm_act(x, self.conv, self.norm, slope=self.slope)


class Upsampling(nn.Module):
    """A transposed convolution as long as its stride. It spares oneDNN the bias's gradient, which is slow there."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.weight, self.bias, self.stride = conv.weight, conv.bias, conv.stride

    def forward(self, x: Tensor) -> Tensor:
        enlarge = torch.conv_transpose3d if x.ndim == 5 else torch.conv_transpose2d
        return _BiasGradient.apply(enlarge(x, self.weight, self.bias.detach(), self.stride), self.bias)


class _BiasGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, y: Tensor, bias: Tensor) -> Tensor:
        return y.view_as(y)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        return dy, dy.sum((0, *range(2, dy.ndim)))
