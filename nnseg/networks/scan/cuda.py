"""The scan on CUDA, through mamba-ssm or through the Triton kernels. Each is imported only when it is called."""

import math
from dataclasses import dataclass
from typing import Any, Final, Self

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_BLOCK: Final = 32  # Channels in a program, which is one warp.
_CHUNK: Final = 32  # Tokens between kept states.
_LEAST_CHUNKS: Final = 8  # A program holds one chunk's states, so this bounds their share of all states.
_PROGRAMS: Final = 2048  # About 16 warps for each multiprocessor of a large GPU.


def mamba_ssm_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    return selective_scan_fn(u.mT, step.mT, a, b.mT, c.mT, d, z=gate.mT, delta_softplus=True).mT


def triton_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    """The number of states must be a power of two."""
    return _Scan.apply(torch.is_grad_enabled(), *(each.contiguous() for each in (u, step, a, b, c, d, gate)))


@dataclass(frozen=True, slots=True)
class _Layout:
    """How one scan is cut into programs. `span` counts a segment's tokens."""

    samples: int
    length: int
    channels: int
    states: int
    blocks: int
    span: int
    segments: int

    @classmethod
    def of(cls, u: Tensor, a: Tensor) -> Self:
        samples, length, channels = u.shape
        blocks, chunks = math.ceil(channels / _BLOCK), math.ceil(length / _CHUNK)
        span = _CHUNK * min(chunks, max(_LEAST_CHUNKS, math.ceil(chunks * samples * blocks / _PROGRAMS)))
        return cls(samples, length, channels, a.shape[1], blocks, span, math.ceil(length / span))

    def tables(self, like: Tensor, each_segment: int = 1) -> Tensor:
        return like.new_empty(self.samples * self.segments * each_segment, self.channels, self.states)

    def run(self, kernel: Any, *tensors: Tensor, **constants: int) -> None:
        self._launch(kernel, self.segments, *tensors, self.length, self.channels, self.span, **constants)

    def link(self, kernel: Any, summaries: Tensor, decays: Tensor, *, back: bool) -> Tensor:
        edges = torch.empty_like(summaries)
        self._launch(kernel, 1, summaries, decays, edges, self.segments, self.channels, BACK=back)
        return edges

    def _launch(self, kernel: Any, segments: int, *arguments: Any, **constants: int) -> None:
        with torch.cuda.device_of(arguments[0]):  # Triton launches on the current device, wherever the tensors are.
            grid = segments, self.blocks, self.samples
            kernel[grid](*arguments, **constants, BLOCK=_BLOCK, STATES=self.states, num_warps=1)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, keeps_starts: bool, *inputs: Tensor) -> Tensor:
        from nnseg.networks.scan import triton_kernels as kernels

        u, step, a, b, *_ = inputs
        layout = _Layout.of(u, a)
        summaries, decays, out = layout.tables(a), layout.tables(a), torch.empty_like(u)
        starts = layout.tables(a, layout.span // _CHUNK if keeps_starts else 1)
        layout.run(kernels.summarise, u, step, a, b, summaries, decays)
        edges = layout.link(kernels.link, summaries, decays, back=False)
        layout.run(kernels.forward, *inputs, edges, out, starts, KEEP=keeps_starts, CHUNK=_CHUNK)
        context.save_for_backward(starts, decays, *inputs)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from nnseg.networks.scan import triton_kernels as kernels

        starts, decays, *inputs = context.saved_tensors
        u, step, a, _, c, _, gate = inputs
        layout, d_out = _Layout.of(u, a), d_out.contiguous()
        summaries, scratch = layout.tables(a), layout.tables(a, _CHUNK)
        layout.run(kernels.summarise_back, step, a, c, gate, d_out, summaries)
        edges = layout.link(kernels.link, summaries, decays, back=True)
        # Each program has its own share of a sum, and torch adds the shares. Atomic additions would not repeat exactly.
        d_u, d_step, d_gate = (torch.empty_like(u) for _ in range(3))
        d_a, d_d = layout.tables(a), a.new_empty(len(edges), layout.channels)
        d_b, d_c = (a.new_empty(layout.samples, layout.length, layout.blocks, layout.states) for _ in range(2))
        gradients = d_u, d_step, d_a, d_b, d_c, d_d, d_gate
        layout.run(kernels.backward, *inputs, starts, edges, d_out, scratch, *gradients, CHUNK=_CHUNK)
        return None, d_u, d_step, d_a.sum(0), d_b.sum(2), d_c.sum(2), d_d.sum(0), d_gate
