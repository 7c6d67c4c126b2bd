"""The choices in nnU-Net's plans and trainers that nnseg can run. Any other is refused by name."""

import re
from collections.abc import Mapping
from typing import Any, Final

from nnseg.plans.nnunet_format import PICTURE_READER
from nnseg.runtime.errors import NnsegError

Json = Mapping[str, Any]

NETWORK_CLASSES: Final = {"unet": "PlainConvUNet", "resenc": "ResidualEncoderUNet"}
UMAMBA_TRAINERS: Final = {
    "nnUNetTrainerUMambaBot": "umamba-bot",
    "nnUNetTrainerUMambaEnc": "umamba-enc",
    "nnUNetTrainerUMambaEncNoAMP": "umamba-enc",
}
PROCESSING: Final = {
    "preprocessor_name": "DefaultPreprocessor",
    **{f"resampling_fn_{kind}": "resample_data_or_seg_to_shape" for kind in ("data", "seg", "probabilities")},
    "resampling_fn_data_kwargs": {"is_seg": False, "order": 3, "order_z": 0, "force_separate_z": None},
    "resampling_fn_seg_kwargs": {"is_seg": True, "order": 1, "order_z": 0, "force_separate_z": None},
    "resampling_fn_probabilities_kwargs": {"is_seg": False, "order": 1, "order_z": 0, "force_separate_z": None},
}
USER_LABELS: Final = "nnseg_label_values"  # In an exported dataset.json: the user's number for each of nnU-Net's.

_VOLUME_READERS: Final = ("SimpleITKIO", "SimpleITKIOWithReorient", "NibabelIO", "NibabelIOWithReorient")
# The words in the names of nnU-Net's own trainers that change only how the weights were learnt.
_TRAINING_ONLY: Final = re.compile(
    r"nnUNet_?Trainer(_?(\d+ep(ochs?)?|NoMirroring|onlyMirror01|DA5((Seg)?ord0)?|NoDA|DASegOrd0|noDummy2DDA|warmup"
    r"|CosAnneal|(Vanilla)?Ada[mn](\den\d)?|(Dice)?(CE|Top[kK]10)?Loss(LS01)?|noSmooth|NoDeepSupervision|BS\d+"
    r"|probabilisticOversampling(_\d{3})?))*"
)
_TOPOLOGY: Final = (
    *("n_stages", "features_per_stage", "kernel_sizes", "strides"),
    *("n_conv_per_stage", "n_blocks_per_stage", "n_conv_per_stage_decoder"),
)


def layer_arguments(axes: int) -> dict[str, Any]:
    """Return the `arch_kwargs` that are the same for all of nnU-Net's networks."""
    return {
        "conv_op": f"torch.nn.modules.conv.Conv{axes}d",
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{axes}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }


def require_usual_processing(plans: Json, settings: Json, what: object) -> None:
    if settings.get("previous_stage"):
        raise NnsegError(
            f"{what}: it is the second stage of a cascade, which nnseg does not run. "
            f"Use its {settings['previous_stage']} stage or a 3d_fullres model, or nnU-Net itself."
        )
    if plans["image_reader_writer"] not in (*_VOLUME_READERS, PICTURE_READER):
        raise _unsupported(what, "the reader", plans["image_reader_writer"])
    if plans.get("label_manager", "LabelManager") != "LabelManager":
        raise _unsupported(what, "the label manager", plans["label_manager"])
    for key, usual in PROCESSING.items():
        if "_seg" not in key and settings[key] != usual:
            raise _unsupported(what, key, settings[key])


def network_name(settings: Json, trainer: str, *, trust_trainer: bool, what: object) -> str:
    """A trainer can build any network, whatever the plans say. U-Mamba's do just that."""
    if trainer in UMAMBA_TRAINERS:
        return UMAMBA_TRAINERS[trainer]
    architecture = settings.get("architecture")
    class_name = _last(architecture["network_class_name"] if architecture else settings["UNet_class_name"])
    name = next((name for name, known in NETWORK_CLASSES.items() if known == class_name), None)
    if name is None:
        raise _unsupported(what, "the network", class_name)
    if architecture:
        _require_usual_layers(architecture["arch_kwargs"], len(settings["patch_size"]), what)
    if not trust_trainer and (len(trainer) > 100 or not _TRAINING_ONLY.fullmatch(trainer)):
        raise NnsegError(
            f"{what}: it was trained by {trainer}, which may build a network that nnseg does not have. "
            "If that trainer changes only the training, such as its loss or length, pass --trust-trainer."
        )
    return name


def _require_usual_layers(arguments: Json, axes: int, what: object) -> None:
    usual = layer_arguments(axes) | {"nonlin_first": False}
    # The classes' own defaults are no norm, no activation and no bias.
    given = dict.fromkeys(("conv_bias", "norm_op", "norm_op_kwargs", "nonlin")) | dict(arguments)
    for key, value in given.items():
        if key in _TOPOLOGY or key.startswith("dropout_op") or key == "deep_supervision":
            continue  # Dropout does nothing in prediction.
        is_usual_slope = key == "nonlin_kwargs" and (value or {}).get("negative_slope", 0.01) == 0.01
        if not is_usual_slope and _last(value) != _last(usual.get(key)):
            raise _unsupported(what, key, value)


def _last(value: Any) -> Any:
    """One class can be reached by several paths."""
    return value.rpartition(".")[2] if isinstance(value, str) else value


def _unsupported(what: object, kind: str, value: object) -> NnsegError:
    return NnsegError(f"{what}: it needs {kind} {value}, which nnseg does not have. Predict with nnU-Net itself.")
