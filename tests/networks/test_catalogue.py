import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from torch import nn

from nnseg.networks.catalogue import NETWORKS, build_network, register_network
from nnseg.networks.compute import agrees_with_cpu, choose_compute
from nnseg.networks.weights import load_weights, weights_of, with_aliases
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import small_card

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("name", sorted(NETWORKS))
def test_every_network_learns_in_mixed_precision_and_reloads(name, axes, device):
    configuration, compute = small_card(axes=axes).configuration, choose_compute(device)
    network, twin = (build_network(name, configuration, input_channels=2, output_count=3) for _ in range(2))
    x = compute.put(torch.randn(2, 2, *configuration.patch_size))
    load_weights(twin, with_aliases(weights_of(compute.place(network))))
    with compute.autocast():
        logits = network(x)
        assert logits.shape == (2, 3, *configuration.patch_size)
        torch.testing.assert_close(compute.place(twin)(x), logits)
        network.decoder.deep_supervision = True
        levels = network(x)
    assert len(levels) == len(configuration.architecture.features) - 1
    sum(level.float().square().mean() for level in levels).backward()
    assert next(network.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize(("name", "original"), [("unet", PlainConvUNet), ("resenc", ResidualEncoderUNet)])
def test_fused_networks_give_the_logits_and_gradients_of_nnunets(name, original):
    configuration = small_card().configuration
    shape, compute = configuration.architecture, choose_compute("cpu", "fp32")
    theirs = original(
        *(1, len(shape.features), shape.features, nn.Conv3d, shape.kernels, shape.strides),
        *(shape.encoder_depths, 3, shape.decoder_depths, True, nn.InstanceNorm3d, {"affine": True}),
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={},
    )
    ours = build_network(name, configuration, input_channels=1, output_count=3)
    load_weights(ours, theirs.state_dict())
    assert with_aliases(weights_of(ours)).keys() == theirs.state_dict().keys()
    x = torch.randn(2, 1, *configuration.patch_size)
    found, expected = compute.place(ours)(compute.put(x)), theirs(x)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    (found.square().mean() + expected.square().mean()).backward()
    torch.testing.assert_close(next(ours.parameters()).grad, next(theirs.parameters()).grad, atol=1e-3, rtol=1e-2)


def test_weights_of_another_network_are_refused():
    configuration = small_card().configuration
    unet, resenc = (build_network(name, configuration, input_channels=1, output_count=2) for name in ("unet", "resenc"))
    with pytest.raises(NnsegError, match="do not fit"):
        load_weights(unet, weights_of(resenc))


@pytest.mark.parametrize("name", ["unet", "../up", ""])
def test_a_network_cannot_take_a_used_or_unsafe_name(name):
    with pytest.raises(NnsegError, match="new name"):
        register_network(name, nn.Identity)


def test_an_absent_device_is_refused_and_a_faulty_one_fails_its_check():
    with pytest.raises(NnsegError, match="no device 'cuda:99'"):
        choose_compute("cuda:99")
    assert agrees_with_cpu("cpu")
    assert not agrees_with_cpu("meta")
