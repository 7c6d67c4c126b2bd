"""Heat maps by Grad-CAM (Selvaraju et al. 2017): where in a picture the evidence for a class lies."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from nnseg.datasets.squares import Squares
from nnseg.inference.classes.features import as_pictures, batch_size
from nnseg.networks.classifiers import Classifier
from nnseg.networks.compute import Compute


def heat_maps(
    network: Classifier, pixels: Squares, class_indices: Sequence[int], compute: Compute
) -> NDArray[np.float32]:
    """Return a (row, column) map for each picture's class. Its largest value is 1, unless nothing speaks for it."""
    compute.place(network).eval()
    size = batch_size(pixels.shape[-1], compute)
    parts = [slice(first, first + size) for first in range(0, len(pixels), size)]
    return np.concatenate([_heat(network, pixels[part], class_indices[part], compute) for part in parts])


def _heat(network: Classifier, pixels: Squares, class_indices: Sequence[int], compute: Compute) -> NDArray[np.float32]:
    with torch.no_grad(), compute.autocast():
        maps = network.body.maps(as_pictures(pixels, compute)).float()
    with torch.enable_grad():
        logits = network.head(network.body.pool(maps.requires_grad_()))
        # A softmax ignores what raises all classes alike, so the map does too.
        evidence = (logits - logits.mean(dim=1, keepdim=True))[range(len(logits)), list(class_indices)]
        (gradients,) = torch.autograd.grad(evidence.sum(), maps)
    coarse = (gradients.mean(dim=(2, 3), keepdim=True) * maps.detach()).sum(dim=1, keepdim=True).relu()
    fine = functional.interpolate(coarse, pixels.shape[-2:], mode="bilinear")[:, 0]
    return (fine / fine.amax(dim=(1, 2), keepdim=True).clamp(min=1e-20)).cpu().numpy()
