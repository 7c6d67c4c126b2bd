"""Random changes of whole pictures, on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnseg.tasks.classification.recipes import ClassRecipe, mirror_axes_of
from nnseg.trainers.geometry import draw_warp
from nnseg.trainers.intensity import vary_intensities


def vary(
    pixels: Tensor,
    recipe: ClassRecipe,
    random: np.random.Generator,
    *,
    mirror_axes: Sequence[int] | None = None,
    strength: float = 1,
) -> Tensor:
    """Return (picture, channel, row, column) values from 0 to 1, of `pixels` from 0 to 255."""
    settings, axes = recipe.augmentation, mirror_axes_of(recipe) if mirror_axes is None else mirror_axes
    transforms = np.zeros((len(pixels), 2, 3), np.float32)
    for transform in transforms:
        warp = draw_warp(random, tuple(pixels.shape[2:]), settings, strength=strength, mirror_axes=axes)
        matrix = (np.eye(2) if warp.matrix is None else warp.matrix) * [
            -1 if axis in warp.flips else 1 for axis in (0, 1)
        ]
        # affine_grid lists columns first, and counts from -1 to 1 across the picture.
        transform[:, :2], transform[:, 2] = matrix[::-1, ::-1], 2 * strength * settings.shift * random.uniform(-1, 1, 2)
    shape = [*pixels.shape[:2], *map(recipe.training_side_px, pixels.shape[2:])]
    grid = functional.affine_grid(torch.from_numpy(transforms).to(pixels.device), shape, align_corners=False)
    # Scans lie on black. Tissue fills its picture, and goes on past the edge.
    padding = "zeros" if pixels.shape[1] == 1 else "reflection"
    moved = functional.grid_sample(pixels / 255, grid, padding_mode=padding, align_corners=False)
    # As one block, so that red, green and blue change alike.
    return torch.cat([vary_intensities(each[None], random, settings, strength) for each in moved]).clamp(0, 1)
