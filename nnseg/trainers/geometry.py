"""Random turns, zooms and mirrors. A patch is cut from its scan in one interpolation, on the training device."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nnseg.imaging.grid import Box
from nnseg.trainers.augmentation import Augmentation

_FLAT_RATIO: Final = 3  # nnU-Net's threshold for turning a patch only in its plane.


@dataclass(frozen=True, slots=True, eq=False)
class Warp:
    """Takes the offsets of a patch's voxels from its centre to offsets in the scan."""

    patch: tuple[int, ...]
    matrix: NDArray[np.float64] | None = None
    flips: tuple[int, ...] = ()

    def source_box(self, start: Sequence[int]) -> Box:
        """Return the voxels that the patch needs, when it would begin at `start` without the warp."""
        margin = np.zeros(len(self.patch), int)
        if self.matrix is not None:
            half = (np.array(self.patch) - 1) / 2
            margin = np.ceil(np.abs(self.matrix) @ half - half - 1e-6).astype(int)
        return Box(tuple((start - margin).tolist()), tuple((start + margin + self.patch).tolist()))

    def apply(self, block: Tensor, mode: Literal["bilinear", "nearest"]) -> Tensor:
        """Return the patch from the (channel, ...) voxels of `source_box`."""
        if self.matrix is not None:
            block = functional.grid_sample(block[None].float(), self._grid(block), mode, align_corners=False)[0]
        return block.flip([axis + 1 for axis in self.flips]) if self.flips else block

    def _grid(self, block: Tensor) -> Tensor:
        assert self.matrix is not None
        # grid_sample counts from -1 to 1 across the block, and lists the last axis first.
        steps = torch.tensor((2 * self.matrix.T / block.shape[1:])[:, ::-1].copy(), dtype=torch.float32)
        grid = torch.zeros(1, len(self.patch), device=block.device)
        for size, step in zip(self.patch, steps.to(block.device), strict=True):
            offsets = torch.arange(size, device=block.device) - (size - 1) / 2
            grid = grid[..., None, :] + offsets[:, None] * step
        return grid


def draw_warp(
    random: np.random.Generator,
    patch: tuple[int, ...],
    augmentation: Augmentation,
    *,
    strength: float,
    mirror_axes: Sequence[int],
) -> Warp:
    is_flat = len(patch) == 2 or max(patch) / patch[0] > _FLAT_RATIO
    axes = range(len(patch))[-2:] if is_flat else range(3)
    degrees = augmentation.flat_rotation_degrees if is_flat else augmentation.rotation_degrees
    matrix = np.eye(len(patch))
    if random.random() < augmentation.rotation_chance * strength:
        for plane in itertools.combinations(axes, 2):
            angle, turn = np.radians(random.uniform(-degrees, degrees) * strength), np.eye(len(patch))
            turn[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            matrix = turn @ matrix
    if random.random() < augmentation.zoom_chance * strength:
        matrix[list(axes)] *= random.uniform(*augmentation.zoom) ** strength
    flips = tuple(axis for axis in mirror_axes if random.random() < 0.5)
    return Warp(patch, None if np.array_equal(matrix, np.eye(len(patch))) else matrix, flips)
