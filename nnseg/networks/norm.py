"""Instance norm and leaky ReLU as one operation. Torch's own leaves channels-last, and is slow in bfloat16."""

from typing import Any, Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nnseg.networks import norm_kernels
from nnseg.networks.threads import as_numbers, torch_threads

_LEAST_LANES: Final = 256


def norm_act(x: Tensor, weight: Tensor, bias: Tensor, *, eps: float, slope: float) -> Tensor:
    if x.device.type == "cpu" and x.dtype in (torch.bfloat16, torch.float32):
        return _FusedNormAct.apply(x, weight, bias, eps, slope)
    normed = functional.instance_norm(x, weight=weight, bias=bias, eps=eps)
    return normed if slope == 1 else functional.leaky_relu_(normed, slope)


class _FusedNormAct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, slope: float) -> Tensor:
        x = x.movedim(1, -1).contiguous()
        out, data, channels = torch.empty_like(x), _as_data(x), x.shape[-1]
        with torch_threads() as threads:
            sums = _zero_sums(x, threads, np.float64)
            norm_kernels.add_moments(data, sums)
            mean, square = _channel_means(sums, x)
            inverse_std = 1 / np.sqrt(np.maximum(square - mean**2, 0) + eps)
            scale = weight.detach().numpy() * inverse_std
            shift = bias.detach().numpy() - mean * scale
            norm_kernels.activate(data, _lanes(channels, scale, shift), np.float32(slope), threads, _as_data(out))
        context.save_for_backward(x)
        context.statistics = mean, inverse_std, scale, shift, np.float32(slope)
        # Detached, as a view of a tensor made in here could not be changed in place.
        return out.movedim(-1, 1).detach()

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x,) = context.saved_tensors
        mean, inverse_std, scale, shift, slope = context.statistics
        dx, data, incoming = torch.empty_like(x), _as_data(x), _as_data(dy.movedim(1, -1).contiguous())
        channels = x.shape[-1]
        with torch_threads() as threads:
            sums = _zero_sums(x, threads, np.float32)
            norm_kernels.add_gradients(data, incoming, _lanes(channels, scale, shift), slope, sums)
            by_bias, products = _channel_means(sums, x)
            by_weight = (products - mean * by_bias) * inverse_std
            gain = -scale * inverse_std * by_weight
            terms = _lanes(channels, scale, shift, gain, -scale * by_bias - mean * gain)
            norm_kernels.pass_back(data, incoming, terms, slope, threads, _as_data(dx))
        totals = torch.from_numpy(np.stack([by_weight, by_bias]).sum(axis=1) * (data.shape[1] // channels)).float()
        return dx.movedim(-1, 1), totals[0], totals[1], None, None


def _as_data(tensor: Tensor) -> NDArray:
    return as_numbers(tensor.view(len(tensor), -1))


def _repeats(channels: int) -> int:
    return -(-_LEAST_LANES // channels)


def _zero_sums(x: Tensor, threads: int, dtype: type) -> NDArray:
    """Return (thread, sample, 2, lane) zeros."""
    return np.zeros((threads, len(x), 2, _repeats(x.shape[-1]) * x.shape[-1]), dtype)


def _channel_means(sums: NDArray, x: Tensor) -> NDArray:
    """Return (2, sample, channel) means over the voxels."""
    channels = x.shape[-1]
    totals = sums.reshape(*sums.shape[:3], -1, channels).sum(axis=(0, 3), dtype=np.float64)
    return totals.swapaxes(0, 1) / (x[0].numel() // channels)


def _lanes(channels: int, *terms: NDArray) -> NDArray[np.float32]:
    return np.tile(np.array(terms, np.float32), _repeats(channels))
