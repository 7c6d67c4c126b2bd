"""F(2 x 2, 3 x 3) within each plane, and a plain sum across planes: 16 products where a direct sum takes 36.

This is Winograd's minimal filtering. A tile is a window of 4 x 4 voxels, which gives the 2 x 2 at its centre. Mixed, it
has 16 terms, and each term is one matrix product over the channels. Tiles go in groups of `LANES`, and a group walks
through the planes, so that all that it needs stays in the processor's cache.

Volumes are flat, channels-last bfloat16. `places` lists each tile's voxels in the first plane, with -1 outside it.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from nnseg.networks.lanes import LANES, kernel, parallel_kernel
from nnseg.networks.winograd import registers
from nnseg.networks.winograd.registers import store, store_paired, store_rounded, zeros

TERMS: Final = 16
_BLOCK: Final = LANES * LANES
_PAIRS: Final = LANES // 2
_LINE: Final = 32  # The bfloat16 values in one line of the cache.
_GAP: Final = _LINE  # Between the terms of a buffer, lest they all fall into one set of the cache.
_CENTRE: Final = (5, 6, 9, 10)
_MIDDLE: Final = (1, 2, 5, 6, 9, 10, 13, 14)  # The other columns are those of the tiles on either side.
_INPUT: Final = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_WEIGHT: Final = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_OUTPUT: Final = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])

_gather_window, _gather_centre = registers.gathering(range(TERMS)), registers.gathering(_CENTRE)
_scatter_centre = registers.scattering(_CENTRE)
_prefetch_middle, _prefetch_centre = map(registers.prefetching, (_MIDDLE, _CENTRE))
_mix_input, _mix_weight, _mix_output = map(registers.mixing, (_INPUT, _WEIGHT, _OUTPUT))
_mix_output_gradient, _mix_weight_gradient = map(registers.mixing, (_OUTPUT.T, _WEIGHT.T))
_load_9, _load_16 = registers.loading(9), registers.loading(16)
_sum_over_channels = registers.multiplying(row_step=_PAIRS, unrolled=_PAIRS)
_sum_over_tiles = registers.multiplying(row_step=1, unrolled=1)


class Sizes(NamedTuple):
    inputs: int
    outputs: int
    taps: int  # Of the kernel across the planes: 1 or 3.
    planes: int
    plane_voxels: int
    groups: int


@kernel
def pack_weights(weights: NDArray, sizes: Sizes, packed: NDArray) -> None:
    """Mix (input, tap, 3, 3, output) floats into (output block, term, tap, input pair, lane, 2) halves."""
    inputs, outputs, taps = sizes.inputs, sizes.outputs, sizes.taps
    for channel in range(0, inputs, 2):
        for tap in range(taps):
            for block in range(0, outputs, LANES):
                start = (channel * taps + tap) * 9 * outputs + block
                first = _mix_weight(_load_9(weights, start, outputs))
                second = _mix_weight(_load_9(weights, start + taps * 9 * outputs, outputs))
                start = (block * taps * inputs + tap * inputs + channel) * LANES
                store_paired(first, second, packed, start, taps * inputs * LANES)


@kernel
def convolve(x: NDArray, packed: NDArray, places: NDArray, sizes: Sizes, y: NDArray, row: int, end: int) -> None:
    """Fill `y` for the rows from `row` to `end`. A row is one group in one plane."""
    inputs, outputs, taps, planes, plane_voxels, _ = sizes
    reach, step = taps // 2, inputs * LANES + _GAP
    mixed, sums = _aligned(taps * TERMS * step, np.uint16), _aligned(TERMS * (_BLOCK + LANES), np.float32)
    while row < end:
        group, first = divmod(row, planes)
        last = min(planes, first + end - row)
        row += last - first
        for plane in range(first - 2 * reach, last):
            ahead = plane + reach
            for tile in range(LANES if 0 <= ahead < planes else 0):
                for block in range(0, inputs, LANES):
                    start, corner = ahead * plane_voxels * inputs + block, (group * LANES + tile) * TERMS
                    window = _mix_input(_gather_window(x, start, inputs, places, corner))
                    store_rounded(window, mixed, ahead % taps * TERMS * step + (block + tile) * LANES, step)
            for block in range(0, outputs if plane >= first else 0, LANES):
                start = plane * plane_voxels * outputs + block
                for term in range(TERMS):
                    # Behind each product, one tile's share of the next plane comes in from memory.
                    corner = (group * LANES + term) * TERMS
                    for channel in range(block * inputs // outputs, (block + LANES) * inputs // outputs, _LINE):
                        _prefetch_middle(x, (ahead + 1) * plane_voxels * inputs + channel, inputs, places, corner)
                    _prefetch_centre(y, start, outputs, places, corner)
                    rows = zeros()
                    for source in range(max(0, plane - reach), min(planes, ahead + 1)):
                        left = (source % taps * TERMS + term) * step
                        right = ((block + term) * taps + source - plane + reach) * inputs * LANES
                        rows = _sum_over_channels(rows, mixed, left, packed, right, inputs // LANES)
                    store(rows, sums, term * (_BLOCK + LANES), LANES)
                for tile in range(LANES):
                    centre = _mix_output(_load_16(sums, tile * LANES, _BLOCK + LANES))
                    _scatter_centre(centre, y, start, outputs, places, (group * LANES + tile) * TERMS)


@kernel
def add_weight_gradient(
    x: NDArray, dy: NDArray, places: NDArray, sizes: Sizes, depth: int, sums: NDArray, row: int, end: int
) -> None:
    """Add to (term, output block, input block, tap, output, input) `sums`, up to `depth` planes at a time."""
    inputs, outputs, taps, planes, plane_voxels, _ = sizes
    reach, products = taps // 2, TERMS * outputs * inputs // _BLOCK
    x_run, dy_run = (depth + 2 * reach) * LANES, depth * LANES
    x_step, dy_step = inputs * x_run + _GAP, outputs * dy_run + _GAP
    xs, dys = _aligned(TERMS * x_step, np.uint16), _aligned(TERMS * dy_step, np.uint16)
    while row < end:
        group, first = divmod(row, planes)
        last = min(planes, first + min(depth, end - row))
        row += last - first
        for plane in range(max(0, first - reach), min(planes, last + reach)):
            for tile in range(0, LANES, 2):
                corner, place = (group * LANES + tile) * TERMS, (plane - first) * _BLOCK + tile * LANES
                for block in range(0, inputs, LANES):
                    start = plane * plane_voxels * inputs + block
                    one = _mix_input(_gather_window(x, start, inputs, places, corner))
                    other = _mix_input(_gather_window(x, start, inputs, places, corner + TERMS))
                    store_paired(one, other, xs, block * x_run + reach * _BLOCK + place, x_step)
                for block in range(0, outputs if first <= plane < last else 0, LANES):
                    start = plane * plane_voxels * outputs + block
                    one = _mix_output_gradient(_gather_centre(dy, start, outputs, places, corner))
                    other = _mix_output_gradient(_gather_centre(dy, start, outputs, places, corner + TERMS))
                    store_paired(one, other, dys, block * dy_run + place, dy_step)
        (group, ahead), start, owed, fetched = divmod(row, planes), 0, 0, 0
        for term in range(TERMS):
            for output in range(0, outputs, LANES):
                for block in range(0, inputs, LANES):
                    # Spread evenly behind these products, the tiles of the next rows come in from memory.
                    owed += dy_run if row < end else 0
                    while owed >= products:
                        plane, corner = ahead + fetched // LANES, (group * LANES + fetched % LANES) * TERMS
                        for lane in range(0, inputs, _LINE):
                            _prefetch_middle(x, (plane + reach) * plane_voxels * inputs + lane, inputs, places, corner)
                        for lane in range(0, outputs, _LINE):
                            _prefetch_centre(dy, plane * plane_voxels * outputs + lane, outputs, places, corner)
                        owed, fetched = owed - products, fetched + 1
                    for tap in range(taps):
                        low, high = max(first, reach - tap) - first, min(last, planes + reach - tap) - first
                        left = term * dy_step + output * dy_run + low * _BLOCK
                        right = term * x_step + block * x_run + (low + tap) * _BLOCK
                        rows = _load_16(sums, start, LANES)
                        store(_sum_over_tiles(rows, dys, left, xs, right, (high - low) * _PAIRS), sums, start, LANES)
                        start += _BLOCK


@kernel
def unpack_gradient(sums: NDArray, sizes: Sizes, gradient: NDArray) -> None:
    """Mix the sums of `add_weight_gradient` into (output, tap, 3, 3, input) floats."""
    inputs, outputs, taps = sizes.inputs, sizes.outputs, sizes.taps
    for output in range(outputs):
        for block in range(0, inputs, LANES):
            for tap in range(taps):
                start = ((output // LANES * inputs + block) * taps + tap * LANES + output % LANES) * LANES
                taken = _mix_weight_gradient(_load_16(sums, start, outputs * inputs * taps))
                store(taken, gradient, (output * taps + tap) * 9 * inputs + block, inputs)


@kernel
def _aligned(size: int, dtype: Any) -> NDArray:
    """Return an empty array that starts at a line of the cache. Numba's own start at half a line."""
    array = np.empty(size + _LINE, dtype)
    return array[-np.int64(array.ctypes.data) % 64 // array.itemsize :]


@parallel_kernel
def convolve_in_parts(x: NDArray, packed: NDArray, places: NDArray, sizes: Sizes, y: NDArray, rows: NDArray) -> None:
    for part in prange(len(rows) - 1):
        convolve(x, packed, places, sizes, y, rows[part], rows[part + 1])


@parallel_kernel
def add_weight_gradient_in_parts(
    x: NDArray, dy: NDArray, places: NDArray, sizes: Sizes, depth: int, sums: NDArray, rows: NDArray
) -> None:
    for part in prange(len(sums)):
        add_weight_gradient(x, dy, places, sizes, depth, sums[part], rows[part], rows[part + 1])
