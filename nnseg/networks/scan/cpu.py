"""The scan and the convolution on the CPU: lays tensors out for the numba kernels and shares the work among threads."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from nnseg.networks.lanes import LANES
from nnseg.networks.scan import cpu_kernels
from nnseg.networks.scan.cpu_kernels import CHUNK


def selective_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    inputs = _blocks(u), _blocks(step), _table(a), b.contiguous(), c.contiguous(), _blocks(d), _blocks(gate)
    return _channels(_Scan.apply(torch.is_grad_enabled(), *inputs), len(d))


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _channels(_Conv.apply(_blocks(x), _table(weight), _blocks(bias)), len(bias))


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, keeps_starts: bool, *inputs: Tensor) -> Tensor:
        u, a = inputs[0], inputs[2]
        out = torch.empty_like(u)
        starts = a.new_empty(len(u), math.ceil(u.shape[1] / CHUNK) if keeps_starts else 0, *a.shape)

        def work(sample: int, _: int, first: int, last: int) -> None:
            written = _arrays(out[sample], starts[sample], torch.zeros_like(a))
            cpu_kernels.scan_forward(_scan_inputs(inputs, sample), *written, first, last)

        _share(work, u)
        context.save_for_backward(starts, *inputs)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        starts, *inputs = context.saved_tensors
        u, _, a, b, _, d, _ = inputs
        d_out = d_out.contiguous()
        d_u, d_step, d_gate = (torch.empty_like(u) for _ in range(3))
        d_a, d_d = a.new_zeros(len(u), *a.shape), d.new_zeros(len(u), *d.shape)
        # B and C serve every channel. Each group of channels has its own sum, so that no order of threads matters.
        d_b, d_c = (b.new_empty(len(_groups(u)), *b.shape) for _ in range(2))

        def work(sample: int, group: int, first: int, last: int) -> None:
            gradients = _arrays(*(each[sample] for each in (d_u, d_step, d_a, d_b[group], d_c[group], d_d, d_gate)))
            given = _arrays(starts[sample], d_out[sample])
            cpu_kernels.scan_backward(_scan_inputs(inputs, sample), *given, gradients, _scratch(a), first, last)

        _share(work, u)
        return None, d_u, d_step, d_a.sum(0), _add_up(d_b), _add_up(d_c), d_d.sum(0), d_gate


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        out = torch.empty_like(x)

        def work(sample: int, _: int, first: int, last: int) -> None:
            cpu_kernels.conv_forward(_arrays(x[sample], weight, bias), *_arrays(out[sample]), first, last)

        _share(work, x)
        context.save_for_backward(x, weight, bias)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        x, weight, bias = context.saved_tensors
        d_out, d_x = d_out.contiguous(), torch.empty_like(x)
        d_weight, d_bias = weight.new_zeros(len(x), *weight.shape), bias.new_zeros(len(x), *bias.shape)

        def work(sample: int, _: int, first: int, last: int) -> None:
            gradients = _arrays(d_x[sample], d_weight[sample], d_bias[sample])
            cpu_kernels.conv_backward(_arrays(x[sample], weight, bias), *_arrays(d_out[sample]), gradients, first, last)

        _share(work, x)
        return d_x, d_weight.sum(0), d_bias.sum(0)


def _blocks(values: Tensor) -> Tensor:
    """Turn a last axis of channels into (block, lane), filled up with zeros."""
    missing = -values.shape[-1] % LANES
    return (functional.pad(values, (0, missing)) if missing else values).contiguous().unflatten(-1, (-1, LANES))


def _table(values: Tensor) -> Tensor:
    """Turn (channel, entry) into (block, entry, lane)."""
    return _blocks(values.T).transpose(0, 1).contiguous()


def _channels(blocks: Tensor, count: int) -> Tensor:
    padded = blocks.flatten(-2)
    return padded if padded.shape[-1] == count else padded[..., :count]


def _add_up(parts: Tensor) -> Tensor:
    return parts[0] if len(parts) == 1 else parts.sum(0)


def _arrays(*tensors: Tensor) -> tuple[NDArray, ...]:
    return tuple(tensor.detach().numpy() for tensor in tensors)


def _scan_inputs(inputs: Sequence[Tensor], sample: int) -> tuple[NDArray, ...]:
    u, step, a, b, c, d, gate = inputs
    return _arrays(u[sample], step[sample], a, b[sample], c[sample], d, gate[sample])


def _scratch(a: Tensor) -> tuple[NDArray, ...]:
    """Return the backward pass's working arrays. Torch makes them because it aligns them with the cache's lines."""
    blocks, states, _ = a.shape
    shapes = [(CHUNK + 1, states)] * 4 + [(CHUNK,)] * 2 + [(states,), (blocks, states)]
    return _arrays(*(a.new_zeros(*shape, LANES) for shape in shapes))


def _groups(tokens: Tensor) -> list[tuple[int, int]]:
    """Cut the blocks into as few ranges as give each of torch's threads an equal share of samples and ranges."""
    samples, _, blocks, _ = tokens.shape
    count = min(blocks, math.lcm(samples, torch.get_num_threads()) // samples)
    return list(pairwise(blocks * group // count for group in range(count + 1)))


def _share(work: Callable[[int, int, int, int], None], tokens: Tensor) -> None:
    """Call `work(sample, group, first block, last block)` for every sample and group."""
    jobs = [(sample, group, *span) for sample in range(len(tokens)) for group, span in enumerate(_groups(tokens))]
    threads = min(torch.get_num_threads(), len(jobs))

    def run(thread: int) -> None:
        for job in jobs[thread::threads]:
            work(*job)

    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(run, range(1, threads))
        run(0)
        list(others)
