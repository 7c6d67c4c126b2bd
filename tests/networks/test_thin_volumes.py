import pytest
import torch
from torch import nn
from torch.nn import functional

from nnseg.networks.layers import conv_norm_act


@pytest.mark.parametrize("stride", [1, (1, 2, 2), 2])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_bf16_weight_gradient_of_a_thin_volume_is_right(depth, stride):
    torch.manual_seed(0)
    conv = nn.Conv3d(16, 16, 3, stride, padding=1).to(memory_format=torch.channels_last_3d)
    x = torch.randn(2, depth, 6, 6, 16).movedim(-1, 1)
    exact = functional.instance_norm(functional.conv3d(x.double(), conv.weight.double(), None, stride, 1))
    incoming = torch.randn_like(exact)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = conv_norm_act(x, conv, nn.InstanceNorm3d(16, affine=True), slope=1.0)
    found, expected = (torch.autograd.grad(out, conv.weight, incoming.to(out.dtype))[0] for out in (mixed, exact))
    torch.testing.assert_close(found, expected, rtol=0, atol=0.03 * expected.abs().max().item())
