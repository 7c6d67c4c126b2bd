"""The Winograd kernels as one differentiable operation, and the rule for when they beat torch's own."""

import functools
import math
from typing import Any, Final

import numpy as np
import torch
from numba.core.registry import cpu_target
from numpy.typing import NDArray
from torch import Tensor

from nnseg.networks.lanes import LANES
from nnseg.networks.threads import as_numbers, torch_threads
from nnseg.networks.winograd import kernels
from nnseg.networks.winograd.kernels import TERMS, Sizes

_CACHE_BYTES: Final = 500_000
_DEPTHS: Final = (4, 16)
_LEAST_VOXELS: Final = 2_000  # In a batch. With fewer, mixing the weights costs more than the products save.
_LEAST_FILL: Final = 0.7  # Of the tiles' voxels, those that lie inside the volume.


def suits_winograd(x: Tensor, conv: Any) -> bool:
    *across, height, width = conv.kernel_size
    is_plain = (height, width) == (3, 3) and across in ([], [1], [3]) and conv.padding_mode == "zeros"
    keeps_size = conv.padding == tuple(size // 2 for size in conv.kernel_size)
    if not (is_plain and keeps_size and {*conv.stride, *conv.dilation, conv.groups} == {1}):
        return False
    if not (x.is_cpu and x.dtype == torch.bfloat16 and conv.weight.dtype == torch.float32 and has_instructions()):
        return False
    if conv.in_channels % LANES or conv.out_channels % LANES or not _LEAST_VOXELS <= x[:, 0].numel() < 2**31:
        return False
    sizes, _ = _lay_out(x.movedim(1, -1), conv.out_channels, conv.kernel_size)
    return x[:, 0].numel() >= _LEAST_FILL * 4 * LANES * sizes.groups * sizes.planes


@functools.cache
def has_instructions() -> bool:
    """With AMX, torch's own convolution has matrix instructions, which are several times faster than these."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return "+avx512bf16" in features and not torch.cpu._is_amx_tile_supported()


class Winograd(torch.autograd.Function):
    """`apply(x, weight)` is the convolution of bfloat16 `x` with float32 `weight`, padded to keep its size."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        x = x.movedim(1, -1).contiguous()
        context.save_for_backward(x, weight)
        return _convolve(x, weight.movedim(0, -1)).movedim(-1, 1).detach()

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), dy = context.saved_tensors, dy.movedim(1, -1).contiguous()
        dx = dw = None
        if context.needs_input_grad[0]:
            dx = _convolve(dy, weight.movedim(1, -1).flip(tuple(range(1, x.ndim - 1)))).movedim(-1, 1)
        if context.needs_input_grad[1]:
            dw = _weight_gradient(x, dy, weight.movedim(1, -1)).movedim(-1, 1)
        return dx, dw


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`weight` is (input, ..., output)."""
    sizes, places = _lay_out(x, weight.shape[-1], weight.shape[1:-1])
    y, packed = x.new_empty(*x.shape[:-1], sizes.outputs), x.new_empty(weight.numel() // 9 * TERMS)
    kernels.pack_weights(_flat(weight.contiguous()), sizes, _flat(packed))
    with torch_threads() as threads:
        kernels.convolve_in_parts(_flat(x), _flat(packed), places, sizes, _flat(y), _share_rows(sizes, threads))
    return y


def _weight_gradient(x: Tensor, dy: Tensor, weight: Tensor) -> Tensor:
    """`weight` is (output, ..., input)."""
    sizes, places = _lay_out(x, len(weight), weight.shape[1:-1])
    depth = int(np.clip(_CACHE_BYTES // ((sizes.inputs + sizes.outputs) * TERMS * LANES * 2), *_DEPTHS))
    with torch_threads() as threads:
        sums, rows = weight.new_zeros(threads, weight.numel() // 9 * TERMS), _share_rows(sizes, threads)
        kernels.add_weight_gradient_in_parts(_flat(x), _flat(dy), places, sizes, depth, sums.numpy(), rows)
    gradient = weight.new_empty(weight.shape)
    kernels.unpack_gradient(_flat(sums.sum(dim=0)), sizes, _flat(gradient))
    return gradient


def _lay_out(x: Tensor, outputs: int, kernel: tuple[int, ...]) -> tuple[Sizes, NDArray]:
    """Where the kernel stays within a plane, the planes of all samples count as those of one."""
    taps, (height, width, inputs) = math.prod(kernel[:-2]), x.shape[-3:]
    samples = len(x) if taps > 1 else 1
    planes = math.prod(x.shape[:-3]) // samples
    places = _places(samples, planes if samples > 1 else 0, height, width)
    return Sizes(inputs, outputs, taps, planes, height * width, len(places) // (LANES * TERMS)), places


@functools.lru_cache(maxsize=32)
def _places(samples: int, planes: int, height: int, width: int) -> NDArray[np.int32]:
    firsts = np.arange(samples)[:, None, None] * planes * height * width
    voxels = firsts + np.arange(height * width).reshape(height, width)
    padded = np.pad(voxels, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2)), constant_values=-1)
    tiles = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (1, 2))[:, ::2, ::2].reshape(-1, TERMS)
    return np.pad(tiles, ((0, -len(tiles) % LANES), (0, 0)), constant_values=-1).astype(np.int32).ravel()


def _share_rows(sizes: Sizes, threads: int) -> NDArray[np.int64]:
    return np.arange(threads + 1) * sizes.groups * sizes.planes // threads


def _flat(tensor: Tensor) -> NDArray:
    return as_numbers(tensor.view(-1))
