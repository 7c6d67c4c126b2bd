"""The scan and the convolution in plain torch, for any device and any floating type."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

_STATES_AT_ONCE = 2**21


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels, width = weight.shape
    padded = functional.pad(x.mT, (width - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=channels)).mT


def selective_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    """Scan chunk by chunk. Only the state between chunks is kept; the backward pass makes the others again."""
    length = max(32, _STATES_AT_ONCE // (len(u) * a.numel()))
    state = u.new_zeros(len(u), 1, *a.shape)
    outputs = []
    for chunk in zip(*(tokens.split(length, dim=1) for tokens in (u, step, b, c)), strict=True):
        y, state = checkpoint(_scan_chunk, state, a, *chunk, use_reentrant=False, preserve_rng_state=False)
        outputs.append(y)
    return (torch.cat(outputs, dim=1) + d * u) * functional.silu(gate)


def _scan_chunk(state: Tensor, a: Tensor, u: Tensor, step: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    delta = functional.softplus(step)
    states = _recur((delta[..., None] * a).exp(), (delta * u)[..., None] * b[:, :, None], state)
    return (states * c[:, :, None]).sum(-1), states[:, -1:].clone()  # A view would keep the whole chunk alive.


def _recur(decay: Tensor, drive: Tensor, start: Tensor) -> Tensor:
    """Solve h[i] = decay[i] * h[i-1] + drive[i] by merging tokens in pairs. Nothing is divided, so 0 is safe."""
    length = decay.shape[1]
    if length == 1:
        return decay * start + drive
    if length % 2:
        decay, drive = (functional.pad(each, (0, 0, 0, 0, 0, 1)) for each in (decay, drive))
    even_decay, odd_decay = decay.unflatten(1, (-1, 2)).unbind(2)
    even_drive, odd_drive = drive.unflatten(1, (-1, 2)).unbind(2)
    odd = _recur(odd_decay * even_decay, odd_decay * even_drive + odd_drive, start)
    even = even_decay * torch.cat([start, odd[:, :-1]], dim=1) + even_drive
    return torch.stack([even, odd], dim=2).flatten(1, 2)[:, :length]
