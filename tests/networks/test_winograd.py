import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from nnseg.networks.layers import Upsampling
from nnseg.networks.winograd.convolution import Winograd, has_instructions, suits_winograd

needs_instructions = pytest.mark.skipif(not has_instructions(), reason="needs AVX-512 BF16, without AMX")


def results(convolve, x, weight, dy):
    y = convolve(x.requires_grad_(), weight.requires_grad_())
    return y, *torch.autograd.grad(y, (x, weight), dy.to(y.dtype))


def direct(x, weight):
    return (torch.conv3d if x.ndim == 5 else torch.conv2d)(x.float(), weight, padding="same")


@needs_instructions
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 3), st.sampled_from([16, 32, 48]), st.sampled_from([16, 32, 80])),
    st.tuples(st.integers(1, 19), st.integers(1, 11), st.integers(1, 11)),
    st.sampled_from([(3, 3), (1, 3, 3), (3, 3, 3)]),
    st.integers(1, 5),
)
def test_small_whole_numbers_give_the_direct_sums_exactly(counts, shape, kernel, threads):
    (samples, inputs, outputs), shape, before = counts, shape[-len(kernel) :], torch.get_num_threads()
    random = torch.Generator().manual_seed(0)
    sizes = (samples, inputs, *shape), (outputs, inputs, *kernel), (samples, outputs, *shape)
    x, weight, dy = (torch.randint(-2, 3, size, generator=random).float() for size in sizes)
    expected = results(direct, x.bfloat16(), weight, dy)
    torch.set_num_threads(threads)
    try:
        found = results(Winograd.apply, x.bfloat16(), weight, dy)
    finally:
        torch.set_num_threads(before)
    for ours, theirs in zip(found, expected, strict=True):
        assert torch.equal(ours, theirs.to(ours.dtype))


@needs_instructions
def test_rounding_stays_under_half_a_percent_and_nan_passes_on():
    torch.manual_seed(0)
    x, weight, dy = (
        torch.randn(2, 32, 6, 12, 12).bfloat16(),
        torch.randn(32, 32, 3, 3, 3),
        torch.randn(2, 32, 6, 12, 12),
    )
    for ours, exact in zip(results(Winograd.apply, x, weight, dy), results(direct, x, weight, dy), strict=True):
        assert (ours - exact).float().norm() < 0.005 * exact.float().norm()
    x.data[1, 3, 2, 5, 5] = torch.nan
    y = Winograd.apply(x, weight)
    assert y[1, :, 2, 5, 5].isnan().all() and y[0].isfinite().all()


@needs_instructions
@pytest.mark.parametrize(
    "change",
    [
        {"stride": 2},
        {"padding": 0},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
        {"out_channels": 24},
        {"kernel_size": (3, 1, 3), "padding": (1, 0, 1)},
    ],
    ids=str,
)
def test_other_convolutions_stay_with_torch(change):
    x = torch.zeros(2, 16, 16, 16, 16, dtype=torch.bfloat16)
    plain = {"in_channels": 16, "out_channels": 16, "kernel_size": 3, "padding": 1}
    assert suits_winograd(x, nn.Conv3d(**plain))
    assert not suits_winograd(x.float(), nn.Conv3d(**plain))
    assert not suits_winograd(x, nn.Conv3d(**plain | change))


@pytest.mark.parametrize(
    "conv", [nn.ConvTranspose2d(4, 3, 2, 2), nn.ConvTranspose3d(4, 3, (1, 2, 2), (1, 2, 2))], ids=str
)
def test_upsampling_is_the_transposed_convolution(conv):
    x = torch.randn(2, 4, *[5] * len(conv.stride), requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(layer(x).square().sum(), (x, conv.weight, conv.bias)) for layer in (Upsampling(conv), conv)
    )
    torch.testing.assert_close(ours, theirs)
