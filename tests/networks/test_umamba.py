"""U-Mamba against values taken from the original code, bowang-lab/U-Mamba at 28459e3."""

import zlib

import numpy as np
import pytest
import torch

from nnseg.networks.umamba import UMamba
from nnseg.networks.weights import load_weights, weights_of, with_aliases
from nnseg.plans.plan import Architecture, Configuration
from nnseg.runtime.errors import NnsegError


def configure(patch, stages, base, most, **changes):
    axes = len(patch)
    regular = {
        "features": [min(base * 2**stage, most) for stage in range(stages)],
        "kernels": [(3,) * axes] * stages,
        "strides": [(1,) * axes] + [(2,) * axes] * (stages - 1),
        "encoder_depths": [2] * stages,
        "decoder_depths": [2] * (stages - 1),
    }
    return Configuration(
        spacing_mm=(1.0,) * axes,
        median_shape=patch,
        patch_size=patch,
        batch_size=2,
        batch_dice=False,
        architecture=Architecture(**regular | changes),
    )


FULL = {2: configure((320, 320), 7, 32, 512), 3: configure((128, 128, 128), 6, 32, 320)}
TINY = {
    2: configure((16, 16), 4, 4, 16),
    3: configure(
        (4, 16, 16),
        4,
        4,
        16,
        kernels=[(1, 3, 3), (3, 3, 3), (3, 3, 3), (3, 3, 3)],
        strides=[(1, 1, 1), (1, 2, 2), (1, 2, 2), (2, 2, 2)],
    ),
}
CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


def build(configuration, mamba):
    torch.manual_seed(0)
    return UMamba(configuration, input_channels=1, output_count=2, mamba=mamba)


def uniform(seed, shape):
    return torch.from_numpy(np.random.RandomState(seed).uniform(-1, 1, shape)).float()


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("axes", "mamba", "parameters"),
    [
        (3, "bot", 42_120_394),
        (3, "enc", 42_750_922),
        (3, "none", 41_444_554),
        (2, "bot", 47_514_892),
        (2, "enc", 46_997_418),
        (2, "none", 45_819_148),
    ],
)
def test_parameter_counts_are_the_originals(axes, mamba, parameters):
    with torch.device("meta"):
        assert count_parameters(build(FULL[axes], mamba)) == parameters


@pytest.mark.parametrize(
    ("axes", "mamba", "counts"),
    [(3, "bot", (397, 207)), (3, "enc", (518, 262)), (2, "bot", (479, 247)), (2, "enc", (556, 280))],
)
def test_key_counts_with_and_without_aliases_are_the_originals(axes, mamba, counts):
    with torch.device("meta"):
        weights = build(FULL[axes], mamba).state_dict()
    assert (len(with_aliases(weights)), len(weights)) == counts


def test_a_state_dict_with_aliases_loads():
    source, target = build(TINY[3], "enc"), UMamba(TINY[3], input_channels=1, output_count=2, mamba="enc")
    load_weights(target, with_aliases(weights_of(source)))
    torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("axes", "mamba", "parameters", "corners"),
    [
        (3, "bot", 80_694, [-620.985, -2860.30, -168.431, -3532.35]),
        (3, "enc", 83_878, [-848.074, -32045.1, -1136.63, -8168.30]),
        (2, "bot", 31_574, [-730.574, -1457.57, -160.214, -3164.07]),
        (2, "enc", 30_054, [-8.3439, -200.504, -4.8614, -206.564]),
    ],
)
def test_logits_are_the_originals(axes, mamba, parameters, corners, channels_last):
    network = build(TINY[axes], mamba)
    shapes = {key: value.shape for key, value in network.state_dict().items()}
    network.load_state_dict({key: uniform(zlib.crc32(key.encode()), shape) for key, shape in shapes.items()})
    x = uniform(0, (1, 1, *TINY[axes].patch_size))
    if channels_last:
        network, x = network.to(memory_format=CHANNELS_LAST[axes]), x.to(memory_format=CHANNELS_LAST[axes])
    with torch.inference_mode():
        alone = network(x)
        network.decoder.deep_supervision = True
        finest, _, coarsest = network(x)
    assert count_parameters(network) == parameters
    assert torch.equal(alone, finest)
    found = [logits.flatten()[place].item() for logits in (finest, coarsest) for place in (0, -1)]
    assert found == pytest.approx(corners, rel=1e-4)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("mamba", ["bot", "enc", "none"])
def test_bf16_training_reaches_every_weight_and_stays_channels_last(axes, mamba):
    network = build(TINY[axes], mamba).to(memory_format=CHANNELS_LAST[axes])
    network.decoder.deep_supervision = True
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(torch.randn(2, 1, *TINY[axes].patch_size).to(memory_format=CHANNELS_LAST[axes]))
    sum(logits.float().square().mean() for logits in outputs).backward()
    assert all(logits.is_contiguous(memory_format=CHANNELS_LAST[axes]) for logits in outputs)
    for name, parameter in network.named_parameters():
        # Instance norm cancels the bias of the convolution before it.
        assert name.endswith("bias") or (parameter.grad.isfinite().all() and parameter.grad.any()), name


def test_enc_with_channel_tokens_refuses_another_patch_size():
    with pytest.raises(NnsegError, match="patch size that it was built for"):
        build(TINY[2], "enc")(torch.zeros(1, 1, 32, 16))
