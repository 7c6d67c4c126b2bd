"""nnU-Net's plain and residual-encoder U-Nets, with their blocks swapped for fused ones."""

from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from dynamic_network_architectures.building_blocks.simple_conv_blocks import ConvDropoutNormReLU
from torch import nn

from nnseg.networks.layers import ConvNormAct, Upsampling
from nnseg.plans.plan import Configuration


def build_unet(configuration: Configuration, *, input_channels: int, output_count: int, residual: bool) -> nn.Module:
    shape, is_3d = configuration.architecture, len(configuration.patch_size) == 3
    network = (ResidualEncoderUNet if residual else PlainConvUNet)(
        input_channels,
        len(shape.features),
        shape.features,
        nn.Conv3d if is_3d else nn.Conv2d,
        shape.kernels,
        shape.strides,
        shape.encoder_depths,
        output_count,
        shape.decoder_depths,
        conv_bias=True,
        norm_op=nn.InstanceNorm3d if is_3d else nn.InstanceNorm2d,
        norm_op_kwargs={"eps": 1e-5, "affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )
    network.apply(network.initialize)
    del network.decoder.encoder  # It only repeats every encoder weight under a second name.
    network.decoder.transpconvs = nn.ModuleList(map(Upsampling, network.decoder.transpconvs))
    for parent in list(network.modules()):
        for name, block in parent.named_children():
            if isinstance(block, ConvDropoutNormReLU):
                slope = block.nonlin.negative_slope if hasattr(block, "nonlin") else 1.0
                setattr(parent, name, ConvNormAct(block.conv, block.norm, slope))
    return network


def build_five_stage_unet(configuration: Configuration, *, input_channels: int, output_count: int) -> nn.Module:
    """Return the plan's plain U-Net down to a sixteenth of the patch, which is as deep as the published variants go."""
    whole = configuration.architecture
    cut = {name: values[:5] for name, values in whole} | {"decoder_depths": whole.decoder_depths[-4:]}
    configuration = configuration.model_copy(update={"architecture": whole.model_copy(update=cut)})
    return build_unet(configuration, input_channels=input_channels, output_count=output_count, residual=False)
