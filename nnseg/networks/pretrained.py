"""The ImageNet weights that some encoders start from. Only training reads them: a stored model holds all its own."""

from pathlib import Path
from typing import Final

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from nnseg.networks.backbones import HYBRID_VIT, RESNET, import_timm, padded_size
from nnseg.plans.plan import Configuration
from nnseg.runtime.errors import NnsegError

# By network: timm's name for the weights, and the network to take where they cannot be had.
_PRETRAINED: Final = {
    "unet++-pretrained": (f"{RESNET}.a1_in1k", "unet++"),
    "transunet-pretrained": (f"{HYBRID_VIT}.orig_in21k", "transunet"),
}
_FILE_NAME: Final = "model.safetensors"


def is_pretrained(network: str) -> bool:
    return network in _PRETRAINED


def locate_pretrained(network: str, given: Path | None = None) -> Path:
    """Return the `given` file, or else timm's from the Hugging Face cache, where the first call downloads it."""
    if given:
        if not given.is_file():
            raise NnsegError(f"{given}: there is no such file. {_cure(network)}")
        return given
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(f"timm/{_PRETRAINED[network][0]}", _FILE_NAME))
    except Exception as error:  # The hub's errors differ with its version and its HTTP library.
        cause = type(error).__name__
        raise NnsegError(f"The weights of {network} cannot be downloaded ({cause}). {_cure(network)}") from None


def read_pretrained(network: str, path: Path, configuration: Configuration, input_channels: int) -> dict[str, Tensor]:
    """Return the encoder's weights under the network's keys. timm adapts them to the channels and the patch."""
    name = _PRETRAINED[network][0]
    size = {"img_size": padded_size(configuration.patch_size)} if name.startswith(HYBRID_VIT) else {}
    try:
        if not (weights := load_file(path)):  # For an empty file, timm would go to the hub.
            raise KeyError
        source = {"state_dict": weights}
        encoder = import_timm().create_model(
            name, pretrained=True, pretrained_cfg_overlay=source, in_chans=input_channels, num_classes=0, **size
        )
        # Where it drops a classifier, timm lets any other weight be missing too.
        if {key for key, _ in encoder.named_parameters()} - weights.keys():
            raise KeyError
    except (SafetensorError, RuntimeError, KeyError):
        raise NnsegError(f"{path}: it is no safetensors file of timm's {name}. {_cure(network)}") from None
    return {f"encoder.{key}": value for key, value in encoder.state_dict().items()}


def _cure(network: str) -> str:
    name, plain = _PRETRAINED[network]
    return (
        f"Fetch {_FILE_NAME} from huggingface.co/timm/{name} and give it with --encoder-weights, "
        f"or train '{plain}', which starts from random weights."
    )
