"""Gaussian-weighted tiles. A plane of logits is handed on, and forgotten, as soon as its last tile is in."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import torch
from torch import Tensor

from nnseg.imaging.grid import Shape

_MOST_FLOAT32_BYTES: Final = 2**30  # Larger sums are kept in float16, as nnU-Net keeps all of its own.


@dataclass(frozen=True, slots=True)
class Tiling:
    """Tiles over `shape`, which is padded evenly where it is smaller than `patch`. In 2D, `patch[0]` is 1."""

    shape: Shape
    patch: Shape

    @property
    def padded_shape(self) -> Shape:
        return tuple(map(max, self.shape, self.patch))

    @property
    def inside(self) -> tuple[slice, ...]:
        margins = [(padded - size) // 2 for padded, size in zip(self.padded_shape, self.shape, strict=True)]
        return tuple(slice(margin, margin + size) for margin, size in zip(margins, self.shape, strict=True))

    @property
    def starts(self) -> list[list[int]]:
        return [tile_starts(size, length) for size, length in zip(self.padded_shape, self.patch, strict=True)]

    def sum_dtype(self, outputs: int) -> torch.dtype:
        return torch.float32 if 4 * self._open_values(outputs) <= _MOST_FLOAT32_BYTES else torch.float16

    def sum_bytes(self, outputs: int) -> int:
        return self._open_values(outputs) * self.sum_dtype(outputs).itemsize

    def _open_values(self, outputs: int) -> int:
        return self.patch[0] * math.prod(self.padded_shape[1:]) * outputs


def tile_starts(size: int, length: int) -> list[int]:
    """Spread tiles evenly from edge to edge, at most half a tile apart.

    >>> tile_starts(110, 64), tile_starts(3, 1)
    ([0, 23, 46], [0, 1, 2])
    """
    gaps = math.ceil((size - length) / max(length / 2, 1))
    return [round((size - length) / max(gaps, 1) * index) for index in range(gaps + 1)]


def stream_logits(
    voxels: Tensor,
    tiling: Tiling,
    predict: Callable[[Tensor], Tensor],
    *,
    batch_size: int,
    device: torch.device,
    on_share: Callable[[float], None],
) -> Iterator[Tensor]:
    """Yield the (y, x, output) float32 logits of each plane in turn, summed on `device`.

    `predict` takes (tile, channel, z, y, x) and gives (tile, z, y, x, output).
    """
    padded, sums = _padded(voxels, tiling), _OpenPlanes(tiling, device)
    corners = list(itertools.product(*tiling.starts))
    for first in range(0, len(corners), batch_size):
        batch = corners[first : first + batch_size]
        logits = predict(torch.stack([padded[:, *_slices(corner, tiling.patch)] for corner in batch])).to(device)
        for offset, corner in enumerate(batch):
            yield from sums.finish_before(corner[0])
            sums.add(logits[offset], corner)
        del logits  # Before the next batch makes its own.
        on_share((first + len(batch)) / len(corners))
    yield from sums.finish_before(tiling.padded_shape[0])


class _OpenPlanes:
    def __init__(self, tiling: Tiling, device: torch.device) -> None:
        self._tiling, self._device = tiling, device
        self._planes: dict[int, Tensor] = {}
        self._weights = [
            _axis_weights(starts, length) for starts, length in zip(tiling.starts, tiling.patch, strict=True)
        ]

    def add(self, logits: Tensor, corner: Sequence[int]) -> None:
        depths, rows, columns = (weights[start] for weights, start in zip(self._weights, corner, strict=True))
        in_plane = torch.outer(rows, columns)[..., None].to(self._device)
        outputs, inside = logits.shape[-1], self._tiling.inside[0]
        shape, dtype = (*self._tiling.padded_shape[1:], outputs), self._tiling.sum_dtype(outputs)
        window = _slices(corner[1:], self._tiling.patch[1:])
        for z, (plane, weight) in enumerate(zip(logits, depths.tolist(), strict=True), start=corner[0]):
            if inside.start <= z < inside.stop:
                if z not in self._planes:
                    self._planes[z] = torch.zeros(shape, dtype=dtype, device=self._device)
                self._planes[z][window].addcmul_(plane, in_plane, value=weight)

    def finish_before(self, stop: int) -> Iterator[Tensor]:
        for z in [z for z in self._planes if z < stop]:
            yield self._planes.pop(z)[self._tiling.inside[1:]].float().contiguous()


def _axis_weights(starts: Sequence[int], length: int) -> dict[int, Tensor]:
    """Return each tile's Gaussian, scaled so that the tiles over any voxel add up to 1.

    The tiles form a lattice and the Gaussian factors by axis, so no volume of total weights is needed.
    """
    bell = np.exp(-0.5 * ((np.arange(length) - length // 2) / (length / 8)) ** 2)
    total = np.zeros(starts[-1] + length)
    for start in starts:
        total[start : start + length] += bell
    return {start: torch.from_numpy(bell / total[start : start + length]).float() for start in starts}


def _padded(voxels: Tensor, tiling: Tiling) -> Tensor:
    if tiling.padded_shape == tiling.shape:
        return voxels
    padded = voxels.new_zeros((len(voxels), *tiling.padded_shape))
    padded[:, *tiling.inside] = voxels
    return padded


def _slices(corner: Sequence[int], patch: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(corner, patch, strict=True))
