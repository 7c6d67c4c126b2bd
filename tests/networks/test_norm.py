import pytest
import torch
from torch.nn import functional

from nnseg.networks.norm import norm_act


def both_ways(operation, x, weight, bias, incoming):
    x, weight, bias = (each.clone().requires_grad_() for each in (x, weight, bias))
    y = operation(x, weight, bias)
    return y.detach(), *torch.autograd.grad(y, (x, weight, bias), incoming.to(y.dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 6, 5, 7, 9), (1, 320, 2, 1, 3), (3, 16, 33, 17), (2, 1, 4, 4)])
@pytest.mark.parametrize("slope", [0.01, 1.0])
def test_values_and_gradients_are_torchs(dtype, shape, slope):
    torch.manual_seed(0)
    x, incoming = (torch.randn(shape) * 3 + 20).to(dtype), torch.randn(shape).to(dtype)
    weight, bias = torch.randn(2, shape[1])

    def plain(x, weight, bias):
        return functional.leaky_relu(functional.instance_norm(x, weight=weight, bias=bias), slope)

    expected = both_ways(plain, x.double(), weight.double(), bias.double(), incoming)
    found = both_ways(lambda *each: norm_act(*each, eps=1e-5, slope=slope), x, weight, bias, incoming)
    for ours, theirs in zip(found, expected, strict=True):
        tolerance = 1e-2 if ours.dtype == torch.bfloat16 else 1e-3
        torch.testing.assert_close(ours.double(), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_is_passed_on_and_a_constant_channel_gives_its_bias(dtype):
    x = torch.full((1, 2, 4, 4), 1000.0, dtype=dtype)
    x[0, 0, 0, 0] = torch.nan
    y = norm_act(x, torch.ones(2), torch.full((2,), 2.0), eps=1e-5, slope=0.01)
    assert y[0, 0].isnan().all()
    torch.testing.assert_close(y[0, 1].float(), torch.full((4, 4), 2.0), atol=0.05, rtol=0)


def test_the_thread_count_is_left_alone():
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        norm_act(torch.randn(1, 2, 4, 4), torch.ones(2), torch.zeros(2), eps=1e-5, slope=1)
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)
