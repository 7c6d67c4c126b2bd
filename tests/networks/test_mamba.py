import pytest
import torch
from mambapy.mamba import MambaBlock, MambaConfig

from nnseg.networks.mamba import Mamba, MambaLayer
from tests.networks.scan.oracles import assert_all_close, with_gradients

NEEDS_GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


def outputs_and_gradients(block, tokens):
    names, values = zip(*sorted(block.named_parameters()), strict=True)

    def run(tokens, *values):
        return torch.func.functional_call(block, dict(zip(names, values, strict=True)), tokens)

    return with_gradients(run, [tokens, *values])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize(("length", "width"), [(2, 4), (70, 25), (4100, 8)])
def test_block_and_its_gradients_match_mambapy(length, width, device):
    torch.manual_seed(0)
    ours, theirs = Mamba(width), MambaBlock(MambaConfig(d_model=width, n_layers=1))
    theirs.load_state_dict(ours.state_dict())
    tokens = 3 * torch.randn(2, length, width)
    found = outputs_and_gradients(ours.to(device), tokens.to(device))
    # cuDNN may convolve in TF32.
    assert_all_close(found, outputs_and_gradients(theirs, tokens), tolerance=2e-5 if device == "cpu" else 5e-3)


def test_first_values_are_spread_as_mambapys():
    torch.manual_seed(0)
    ours, theirs = Mamba(512).state_dict(), MambaBlock(MambaConfig(d_model=512, n_layers=1)).state_dict()
    shares = torch.tensor([0.0, 0.25, 0.5, 0.75, 1.0])
    for key, expected in theirs.items():
        assert_all_close([ours[key].quantile(shares)], [expected.quantile(shares)], tolerance=0.1)


@pytest.mark.parametrize("channel_tokens", [False, True])
def test_layer_works_in_float32_under_autocast(channel_tokens):
    layer, x = MambaLayer(12, channel_tokens=channel_tokens), torch.randn(2, 12, 3, 4).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(x)
    assert torch.equal(found, layer(x.float()).bfloat16())
