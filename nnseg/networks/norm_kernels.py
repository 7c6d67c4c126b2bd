"""CPU kernels for instance norm with leaky ReLU, on channels-last data.

Data is (sample, voxel * channel): float32, or bfloat16 seen as uint16. Values for each channel come as (sample, lane),
repeated over a run of lanes that is long enough for the loops to vectorise however few the channels are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, prange, types
from numba.extending import overload
from numpy.typing import NDArray

from nnseg.networks.lanes import parallel_kernel

# Reassociation lets the loops vectorise. The flags that would assume away NaN and infinity stay off.
_serial: Any = njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")


def _widen(stored: Any) -> Any:
    """Return a stored value as float32."""


def _narrow(value: Any, like: Any) -> Any:
    """Return a float32 as the array `like` stores it."""


@overload(_widen, strict=False)
def _widen_by_type(stored: Any) -> Callable:
    if stored == types.uint16:
        return lambda stored: np.uint32(np.uint32(stored) << 16).view(np.float32)
    return lambda stored: stored


@overload(_narrow, strict=False)
def _narrow_by_type(value: Any, like: Any) -> Callable:
    if like.dtype == types.uint16:
        return lambda value, like: np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return lambda value, like: value


@_serial
def _part_of(size: int, lanes: int, part: int, parts: int) -> tuple[int, int]:
    runs = -(-size // lanes)
    return runs * part // parts * lanes, min(runs * (part + 1) // parts * lanes, size)


@_serial
def _add_moments(x: NDArray, sums: NDArray, part: int, parts: int) -> None:
    lanes = sums.shape[-1]
    first, last = _part_of(x.shape[1], lanes, part, parts)
    for sample in range(len(x)):
        total, squares = sums[sample, 0], sums[sample, 1]
        for start in range(first, last, lanes):
            run = x[sample, start : start + lanes]
            for lane in range(len(run)):
                value = np.float64(_widen(run[lane]))
                total[lane] += value
                squares[lane] += value * value


@_serial
def _activate(x: NDArray, terms: NDArray, slope: np.float32, part: int, parts: int, out: NDArray) -> None:
    lanes = terms.shape[-1]
    first, last = _part_of(x.shape[1], lanes, part, parts)
    for sample in range(len(x)):
        scale, shift = terms[0, sample], terms[1, sample]
        for start in range(first, last, lanes):
            run, result = x[sample, start : start + lanes], out[sample, start : start + lanes]
            for lane in range(len(run)):
                value = _widen(run[lane]) * scale[lane] + shift[lane]
                result[lane] = _narrow(value if value > 0 else value * slope, out)


@_serial
def _add_gradients(
    x: NDArray, dy: NDArray, terms: NDArray, slope: np.float32, sums: NDArray, part: int, parts: int
) -> None:
    lanes = terms.shape[-1]
    first, last = _part_of(x.shape[1], lanes, part, parts)
    for sample in range(len(x)):
        scale, shift, total, products = terms[0, sample], terms[1, sample], sums[sample, 0], sums[sample, 1]
        for start in range(first, last, lanes):
            run, incoming = x[sample, start : start + lanes], dy[sample, start : start + lanes]
            for lane in range(len(run)):
                value, gradient = _widen(run[lane]), _widen(incoming[lane])
                gradient = gradient if value * scale[lane] + shift[lane] > 0 else gradient * slope
                total[lane] += gradient
                products[lane] += gradient * value


@_serial
def _pass_back(x: NDArray, dy: NDArray, terms: NDArray, slope: np.float32, part: int, parts: int, dx: NDArray) -> None:
    lanes = terms.shape[-1]
    first, last = _part_of(x.shape[1], lanes, part, parts)
    for sample in range(len(x)):
        scale, shift, gain, offset = terms[0, sample], terms[1, sample], terms[2, sample], terms[3, sample]
        for start in range(first, last, lanes):
            run, incoming = x[sample, start : start + lanes], dy[sample, start : start + lanes]
            result = dx[sample, start : start + lanes]
            for lane in range(len(run)):
                value, gradient = _widen(run[lane]), _widen(incoming[lane])
                gradient = gradient if value * scale[lane] + shift[lane] > 0 else gradient * slope
                result[lane] = _narrow(gradient * scale[lane] + value * gain[lane] + offset[lane], dx)


@parallel_kernel
def add_moments(x: NDArray, sums: NDArray) -> None:
    """Add x and its square to `sums`, which is (part, sample, 2, lane)."""
    for part in prange(len(sums)):
        _add_moments(x, sums[part], np.int64(part), len(sums))


@parallel_kernel
def activate(x: NDArray, terms: NDArray, slope: np.float32, parts: int, out: NDArray) -> None:
    """Write leaky_relu(x * scale + shift) to `out`. `terms` is (scale, shift)."""
    for part in prange(parts):
        _activate(x, terms, slope, np.int64(part), parts, out)


@parallel_kernel
def add_gradients(x: NDArray, dy: NDArray, terms: NDArray, slope: np.float32, sums: NDArray) -> None:
    """Add g and g * x to `sums`, where g is the gradient before the activation."""
    for part in prange(len(sums)):
        _add_gradients(x, dy, terms, slope, sums[part], np.int64(part), len(sums))


@parallel_kernel
def pass_back(x: NDArray, dy: NDArray, terms: NDArray, slope: np.float32, parts: int, dx: NDArray) -> None:
    """Write g * scale + x * gain + offset to `dx`. `terms` is (scale, shift, gain, offset)."""
    for part in prange(parts):
        _pass_back(x, dy, terms, slope, np.int64(part), parts, dx)
