"""Random changes of a patch's intensities, on the training device."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnseg.trainers.augmentation import Augmentation, Span


def vary_intensities(patch: Tensor, random: np.random.Generator, settings: Augmentation, strength: float) -> Tensor:
    """Return a changed (channel, ...) `patch`. All channels undergo the same changes, each by its own amount."""
    changes = (
        (settings.noise_chance, settings.noise_std, lambda voxels, std: voxels + std * _noise(voxels, random)),
        (settings.blur_chance, settings.blur_sigma, blur),
        (settings.brightness_chance, settings.brightness, torch.mul),
        (settings.contrast_chance, settings.contrast, _stretch),
        (settings.coarsening_chance, settings.coarsening, _coarsen),
        (settings.inverted_gamma_chance, settings.gamma, lambda voxels, power: -_bend(-voxels, power)),
        (settings.gamma_chance, settings.gamma, _bend),
    )
    for chance, span, change in changes:
        if random.random() < chance * strength:
            patch = torch.stack([change(channel, _draw(random, span)) for channel in patch])
    return patch


def _draw(random: np.random.Generator, span: Span) -> float:
    """A range around 1 is drawn below and above 1 equally often."""
    low, high = span
    if low < 1 < high:
        low, high = (low, 1) if random.random() < 0.5 else (1, high)
    return random.uniform(low, high)


def _noise(voxels: Tensor, random: np.random.Generator) -> Tensor:
    generator = torch.Generator(voxels.device).manual_seed(int(random.integers(2**62)))
    return torch.randn(voxels.shape, generator=generator, device=voxels.device)


def blur(voxels: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian along each axis, as one small matrix whose rows sum to 1."""
    for _ in range(voxels.ndim):
        places = torch.arange(len(voxels), device=voxels.device)
        distances = (places[:, None] - places).abs()
        weights = torch.exp(-0.5 * (distances / sigma) ** 2) * (distances <= math.ceil(3 * sigma))
        voxels = torch.tensordot(voxels, weights / weights.sum(dim=0), dims=([0], [0]))
    return voxels


def _stretch(voxels: Tensor, factor: float) -> Tensor:
    mean = voxels.mean()
    return ((voxels - mean) * factor + mean).clamp(*voxels.aminmax())


def _coarsen(voxels: Tensor, share: float) -> Tensor:
    coarse = functional.interpolate(
        voxels[None, None], [max(1, round(size * share)) for size in voxels.shape], mode="nearest-exact"
    )
    return functional.interpolate(coarse, voxels.shape, mode="trilinear" if voxels.ndim == 3 else "bilinear")[0, 0]


def _bend(voxels: Tensor, power: float) -> Tensor:
    """Apply a gamma curve, and restore the mean and the spread."""
    lowest, highest = voxels.aminmax()
    bent = ((voxels - lowest) / (highest - lowest + 1e-7)) ** power
    return (bent - bent.mean()) * (voxels.std() / (bent.std() + 1e-7)) + voxels.mean()
