"""Choosing the device, the precision and the memory layout that a network runs in."""

import ctypes
import functools
import logging
import os
import platform
from dataclasses import dataclass
from typing import Final, Literal, TypeVar

import torch
from torch import Tensor, nn

from nnseg.runtime.errors import NnsegError

logger = logging.getLogger(__name__)

Precision = Literal["auto", "fp32"]
Network = TypeVar("Network", bound=nn.Module)

_CHANNELS_LAST: Final = {4: torch.channels_last, 5: torch.channels_last_3d}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


@dataclass(frozen=True, slots=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    def place(self, network: Network) -> Network:
        for parameter in network.to(self.device).parameters():
            parameter.data = self.put(parameter.data)
        return network

    def put(self, batch: Tensor) -> Tensor:
        # Only the CPU has the fused norm. Elsewhere torch's own would copy out of channels-last at every layer.
        layout = _CHANNELS_LAST.get(batch.ndim) if self.device.type == "cpu" else None
        return batch.to(self.device, memory_format=layout or torch.contiguous_format)

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else torch.bfloat16, enabled=mixed)

    def __str__(self) -> str:
        is_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if is_gpu else self.device.type.upper()
        return f"{name} in {str(self.dtype).removeprefix('torch.')}"


def choose_compute(device: str = "auto", precision: Precision = "auto") -> Compute:
    """Take CUDA where present, else MPS if it agrees with the CPU, else the CPU."""
    _keep_freed_memory()
    chosen = _best_device() if device == "auto" else _named_device(device)
    return Compute(chosen, torch.float32 if precision == "fp32" else _fastest_dtype(chosen))


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("mps" if torch.backends.mps.is_available() and agrees_with_cpu("mps") else "cpu")


def _named_device(name: str) -> torch.device:
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    if name not in present:
        raise NnsegError(f"This machine has no device '{name}'. Choose auto or one of {', '.join(present)}.")
    if name == "mps" and not agrees_with_cpu(name):
        raise NnsegError("The MPS device does not give the CPU's results. Use --device cpu, or upgrade torch.")
    return _best_device() if name == "cuda" else torch.device(name)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    has_bf16 = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bf16 else torch.float32


@functools.cache
def agrees_with_cpu(device: str) -> bool:
    """Run a U-Net's operations forward and backward on both. MPS has lacked some, and got others silently wrong."""
    random = torch.Generator().manual_seed(0)
    start = [torch.randn(shape, generator=random) for shape in ((2, 4, 16, 16, 16), (8, 4, 3, 3, 3), (8, 4, 2, 2, 2))]

    def run(where: str) -> Tensor:
        x, down, up = (tensor.to(where, copy=True).requires_grad_() for tensor in start)
        hidden = nn.functional.leaky_relu(nn.functional.instance_norm(torch.conv3d(x, down, stride=2, padding=1)))
        out = torch.conv_transpose3d(hidden, up, stride=2)
        return torch.cat([each.flatten().cpu() for each in (out, *torch.autograd.grad(out, (x, down, up), x))])

    try:
        return torch.allclose(run(device), run("cpu"), rtol=1e-2, atol=1e-2)
    except (RuntimeError, NotImplementedError):
        logger.debug("%s failed its check.", device, exc_info=True)
        return False


@functools.cache
def _keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the system, and a third of a step goes to page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**30)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
