"""The Mamba-1 block (Gu and Dao, arXiv 2312.00752), and the layer that runs it over a feature map."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from nnseg.networks.scan.operations import causal_conv_silu, selective_scan
from nnseg.runtime.errors import NnsegError

_STATES = 16
_CONV_WIDTH = 4
_FIRST_STEPS = (0.001, 0.1)
_MANY_TOKENS = 4096


class Mamba(nn.Module):
    """Mixes tokens (batch, length, width) in order. Parameter names and first values are those of mamba-ssm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner, rank = 2 * width, math.ceil(width / 16)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, _CONV_WIDTH, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * _STATES, bias=False)
        self.dt_proj = nn.Linear(rank, inner)  # PyTorch's default for its weight is already Mamba's.
        steps = torch.empty(inner).uniform_(*map(math.log, _FIRST_STEPS)).exp()
        self.dt_proj.bias = nn.Parameter(steps.expm1().log())
        self.A_log = nn.Parameter(torch.arange(1.0, _STATES + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        # Splitting the weight, not the product, leaves each half contiguous and saves joining their gradients.
        signal, gate = (_project(tokens, weight) for weight in self.in_proj.weight.chunk(2))
        assert self.conv1d.bias is not None
        u = causal_conv_silu(signal, self.conv1d.weight[:, 0], self.conv1d.bias)
        low_rank, b, c = _project(u, self.x_proj.weight).split([self.dt_proj.in_features, _STATES, _STATES], dim=-1)
        step = _project(low_rank, self.dt_proj.weight, self.dt_proj.bias)
        return _project(selective_scan(u, step, -self.A_log.exp(), b, c, self.D, gate), self.out_proj.weight)


def _project(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer. For many narrow tokens, the CPU's convolution is up to three times as fast as its matmul."""
    if not tokens.is_cpu or tokens.shape[1] < _MANY_TOKENS:
        return functional.linear(tokens, weight, bias)
    picture = tokens.contiguous().unsqueeze(1).movedim(-1, 1)
    return functional.conv2d(picture, weight[..., None, None], bias).movedim(1, -1).squeeze(1)


class MambaLayer(nn.Module):
    """Layer norm and Mamba over a feature map's voxels, or over its channels, where `width` counts the voxels."""

    def __init__(self, width: int, *, channel_tokens: bool = False) -> None:
        super().__init__()
        self.channel_tokens = channel_tokens
        self.norm = nn.LayerNorm(width)
        self.mamba = Mamba(width)

    def forward(self, x: Tensor) -> Tensor:
        if self.channel_tokens:
            self._require_planned_size(x)
            return torch.empty_like(x).copy_(self._mix(x.flatten(2)).view(x.shape))  # Keeps the memory format.
        voxels = x.movedim(1, -1)
        return self._mix(voxels.flatten(1, -2)).view(voxels.shape).movedim(-1, 1)

    def _mix(self, tokens: Tensor) -> Tensor:
        # U-Mamba's authors saw NaN from this block under mixed precision.
        with torch.autocast(tokens.device.type, enabled=False):
            return self.mamba(self.norm(tokens.float())).to(tokens.dtype)

    def _require_planned_size(self, x: Tensor) -> None:
        if (found := math.prod(x.shape[2:])) != (planned := self.mamba.in_proj.in_features):
            raise NnsegError(
                f"This U-Mamba Enc has weights for {planned} voxels at a coarse stage, but the patch gives {found}. "
                "Run it at the patch size that it was built for."
            )
