"""Making a trained convolutional network fast at inference."""

import copy
from itertools import pairwise

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from nnseg.networks.compute import Compute, Network


def for_inference(network: Network, compute: Compute) -> Network:
    """Return a copy with each batch norm folded into the convolution before it, and those in the device's type.

    In timm's ResNets and VGGs, a plain batch norm that is listed after a convolution also runs right after it.
    """
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        for (_, layer), (name, norm) in pairwise(list(parent.named_children())):
            if type(layer) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                assert norm.running_mean is not None and norm.running_var is not None
                statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
                setattr(parent, name, nn.Identity())
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(compute.dtype)  # Autocast would convert them for every batch.
    return compute.place(network)
