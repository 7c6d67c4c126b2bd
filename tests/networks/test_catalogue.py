import re

import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from torch import nn

from nnseg.inference.nnunet.exporting import trainer_name
from nnseg.networks.catalogue import FLAT_NETWORKS, NETWORKS, build_network, register_network
from nnseg.networks.compute import agrees_with_cpu, choose_compute
from nnseg.networks.weights import load_weights, weights_of, with_aliases
from nnseg.plans.plan import Architecture
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import small_card

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
AXES = {False: (2, 3), True: (2,)}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "axes"), [(name, axes) for name in NETWORKS for axes in AXES[name in FLAT_NETWORKS]])
def test_every_network_learns_in_mixed_precision_and_reloads(name, axes, device):
    configuration, compute = small_card(axes=axes).configuration, choose_compute(device)
    network, twin = (build_network(name, configuration, input_channels=2, output_count=3) for _ in range(2))
    x = compute.put(torch.randn(2, 2, *configuration.patch_size))
    load_weights(twin, with_aliases(weights_of(compute.place(network))))
    with compute.autocast():
        logits = network(x)
        assert logits.shape == (2, 3, *configuration.patch_size)
        torch.testing.assert_close(compute.place(twin)(x), logits)
        levels = [logits]
        if hasattr(network.decoder, "deep_supervision"):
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


@pytest.mark.parametrize("name", FLAT_NETWORKS)
def test_a_2d_network_is_refused_by_name_in_3d_and_by_export(name):
    with pytest.raises(NnsegError, match=f"'{re.escape(name)}' is a 2D network"):
        build_network(name, small_card().configuration, input_channels=1, output_count=2)
    with pytest.raises(NnsegError, match=re.escape(name)):
        trainer_name(small_card(axes=2, network=name))


@pytest.mark.parametrize("name", ["unet3+", "transunet"])
def test_a_deep_plan_with_uneven_strides_is_cut_to_five_stages_and_every_weight_learns(name):
    shape = Architecture(
        features=(4, 4, 8, 8, 8, 8),
        kernels=((3, 3),) * 6,
        strides=((1, 1), (2, 2), (2, 2), (2, 2), (2, 1), (2, 1)),
        encoder_depths=(1,) * 6,
        decoder_depths=(1,) * 5,
    )
    configuration = small_card(axes=2).configuration.model_copy(update={"architecture": shape, "patch_size": (64, 24)})
    network = build_network(name, configuration, input_channels=1, output_count=2)
    network.decoder.deep_supervision = True
    levels = network(torch.randn(1, 1, 64, 24))
    assert [level.shape[2:] for level in levels] == [(64, 24), (32, 12), (16, 6), (8, 3)]
    sum(level.square().mean() for level in levels).backward()
    assert all(weight.grad.any() for weight in network.parameters() if weight.ndim > 1)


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
