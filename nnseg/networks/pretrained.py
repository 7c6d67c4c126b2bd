"""The ImageNet weights that some networks start from. Only training reads them: a stored model holds all its own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from nnseg.networks.backbones import HYBRID_VIT, RESNET, import_timm, padded_size
from nnseg.plans.plan import Configuration
from nnseg.runtime.errors import NnsegError

_FILE_NAME: Final = "model.safetensors"


class WeightsUnavailableError(NnsegError):
    """Pretrained weights are not in the cache, and cannot be downloaded."""


@dataclass(frozen=True, slots=True)
class Pretrained:
    """timm's name for some weights, and the network to take where they cannot be had."""

    name: str
    plain_network: str

    def locate(self, network: str, given: Path | None = None) -> Path:
        """Return the `given` file, or else timm's from the Hugging Face cache, where the first call downloads it."""
        if given:
            if not given.is_file():
                raise NnsegError(f"{given}: there is no such file. {self._cure}")
            return given
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(f"timm/{self.name}", _FILE_NAME)
            return Path(cached if isinstance(cached, str) else hf_hub_download(f"timm/{self.name}", _FILE_NAME))
        except Exception as error:  # The hub's errors differ with its version and its HTTP library.
            problem = f"The weights of {network} cannot be downloaded ({type(error).__name__})."
            raise WeightsUnavailableError(f"{problem} {self._cure}") from None

    def read(self, path: Path, **options: Any) -> Any:
        """Return timm's model with these weights, which timm adapts to the `options`."""
        try:
            if not (weights := load_file(path)):  # For an empty file, timm would go to the hub.
                raise KeyError
            source = {"state_dict": weights}
            model = import_timm().create_model(self.name, pretrained=True, pretrained_cfg_overlay=source, **options)
            # Where it drops a classifier, timm lets any other weight be missing too.
            if {key for key, _ in model.named_parameters()} - weights.keys():
                raise KeyError
        except (SafetensorError, RuntimeError, KeyError):
            raise NnsegError(f"{path}: it is no safetensors file of timm's {self.name}. {self._cure}") from None
        return model

    @property
    def _cure(self) -> str:
        return (
            f"Fetch {_FILE_NAME} from huggingface.co/timm/{self.name} and give it with --encoder-weights, "
            f"or train '{self.plain_network}', which starts from random weights."
        )


_ENCODERS: Final = {
    "unet++-pretrained": Pretrained(f"{RESNET}.a1_in1k", "unet++"),
    "transunet-pretrained": Pretrained(f"{HYBRID_VIT}.orig_in21k", "transunet"),
}


def is_pretrained(network: str) -> bool:
    return network in _ENCODERS


def locate_pretrained(network: str, given: Path | None = None) -> Path:
    return _ENCODERS[network].locate(network, given)


def read_pretrained(network: str, path: Path, configuration: Configuration, input_channels: int) -> dict[str, Tensor]:
    """Return the encoder's weights under the network's keys, adapted to the channels and the patch."""
    pretrained = _ENCODERS[network]
    size = {"img_size": padded_size(configuration.patch_size)} if pretrained.name.startswith(HYBRID_VIT) else {}
    encoder = pretrained.read(path, in_chans=input_channels, num_classes=0, **size)
    return {f"encoder.{key}": value for key, value in encoder.state_dict().items()}
