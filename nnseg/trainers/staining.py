"""Random changes of a colour picture's stains, hue and saturation.

They work on normalised channels, which are linear in the colours and, near enough, in their optical densities.
"""

from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nnseg.trainers.augmentation import Augmentation

# Rows: how haematoxylin, eosin and DAB absorb red, green and blue, as in scikit-image's `rgb_from_hed`.
_STAINS: Final = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_TO_GREY: Final = np.full((3, 3), 1 / 3)
_QUARTER_TURN: Final = np.cross(np.eye(3), np.full(3, 3**-0.5))  # Around the axis of the greys.


def vary_colours(patch: Tensor, random: np.random.Generator, settings: Augmentation, strength: float) -> Tensor:
    """Return a changed (3, ...) `patch` of red, green and blue."""
    mixing, offsets = np.eye(3), np.zeros(3)
    if random.random() < settings.stain_chance * strength:
        gains, shifts = random.uniform(-settings.stain, settings.stain, (2, 3))
        mixing, offsets = restaining(1 + gains), _STAINS.T @ shifts
    if random.random() < settings.hue_chance * strength:
        degrees = random.uniform(-settings.hue_degrees, settings.hue_degrees)
        mixing = tinting(degrees, random.uniform(*settings.saturation)) @ mixing
    if np.array_equal(mixing, np.eye(3)):
        return patch
    weights, added = (torch.tensor(each, dtype=patch.dtype, device=patch.device) for each in (mixing, offsets[:, None]))
    return torch.addmm(added, weights, patch.flatten(1)).view(patch.shape)


def restaining(gains: NDArray) -> NDArray:
    """Return the matrix that multiplies the amount of each stain by its gain."""
    return _STAINS.T @ np.diag(gains) @ np.linalg.inv(_STAINS.T)


def tinting(degrees: float, saturation: float) -> NDArray:
    """Return the matrix that turns the hue and scales the saturation, and leaves greys as they are."""
    angle = np.radians(degrees)
    return _TO_GREY + saturation * (np.cos(angle) * (np.eye(3) - _TO_GREY) + np.sin(angle) * _QUARTER_TURN)
