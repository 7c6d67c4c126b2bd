"""The two operations that Mamba needs, each sent to the best kernel for its tensors' device. Both work in float32."""

import functools
import importlib.util
import logging
from collections.abc import Callable
from typing import Final

import torch
from torch import Tensor

from nnseg.networks.scan import cpu, cuda, portable

logger = logging.getLogger(__name__)

Scan = Callable[..., Tensor]

_CUDA_SCANS: Final = {"mamba_ssm": cuda.mamba_ssm_scan, "triton": cuda.triton_scan}


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Convolve each channel of (sample, token, channel) with its row of `weight`, whose last tap is the token's own."""
    _require_shapes((x, weight, bias), (*x.shape[:2], len(weight)), (len(weight), weight.shape[-1]), (len(weight),))
    return (cpu if x.is_cpu else portable).causal_conv_silu(x.float(), weight.float(), bias.float())


def selective_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    """Return (sum over states of c * h + d * u) * silu(gate), from h = 0 and delta = softplus(step), where

        h[i] = exp(delta[i] * a) * h[i - 1] + delta[i] * u[i] * b[i]

    `u`, `step`, `gate` and the result are (sample, token, channel), `b` and `c` are (sample, token, state), `a` is
    (channel, state) and `d` is (channel).
    """
    inputs = u, step, a, b, c, d, gate
    wide, narrow = (*u.shape[:2], len(a)), (*u.shape[:2], a.shape[-1])
    _require_shapes(inputs, wide, wide, (len(a), a.shape[-1]), narrow, narrow, (len(a),), wide)
    return choose_scan(u.device)(*(each.float() for each in inputs))


def choose_scan(device: torch.device) -> Scan:
    if device.type == "cuda":
        return _first_sound_scan(device)
    return cpu.selective_scan if device.type == "cpu" else portable.selective_scan


def _require_shapes(tensors: tuple[Tensor, ...], *shapes: tuple[int, ...]) -> None:
    """The kernels check no bounds."""
    if (found := tuple(tuple(each.shape) for each in tensors)) != shapes:
        raise ValueError(f"Expected tensors of the shapes {shapes}, but got {found}.")


@functools.cache
def _first_sound_scan(device: torch.device) -> Scan:
    """An installed kernel may still not run: mamba-ssm is built for one torch, and Triton needs a C compiler."""
    for package, scan in _CUDA_SCANS.items():
        if importlib.util.find_spec(package):
            try:
                for found, expected in zip(_try(scan, device), _try(portable.selective_scan, device), strict=True):
                    torch.testing.assert_close(found, expected, rtol=0, atol=1e-3 * expected.abs().max().item())
            except Exception as error:
                logger.warning("The Mamba scan does not use %s, which fails on this GPU: %s", package, error)
            else:
                return scan
    logger.warning("The Mamba scan runs in plain torch, which is slow. A working Triton or mamba-ssm speeds it up.")
    return portable.selective_scan


def _try(scan: Scan, device: torch.device) -> list[Tensor]:
    """Return the result and gradients of a small scan that has several segments."""
    random = torch.Generator().manual_seed(0)
    wide, narrow = (2, 304, 48), (2, 304, 16)
    with torch.inference_mode(False), torch.enable_grad():
        shapes = wide, wide, (48, 16), narrow, narrow, (48,), wide, wide
        *inputs, d_out = (torch.randn(shape, generator=random).to(device).requires_grad_() for shape in shapes)
        u, step, log_a, *others = inputs
        out = scan(u, step - 3, -log_a.exp(), *others)
        return [each.detach() for each in (out, *torch.autograd.grad(out, inputs, d_out))]
