"""The backbones that a study asks for, and those that stand in where their weights cannot be had."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.networks.classifiers import locate_backbone, require_backbone
from nnseg.networks.pretrained import WeightsUnavailableError
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.studies.design import Classes

logger = logging.getLogger(__name__)

_LAST_RESORT: Final = "resnet18"
_SUBSTITUTES: Final = {"vgg19": "resnet50", "resnet101": "resnet50", "densenet201": "densenet121"}
_SPELLINGS: Final = {
    "vgg": "VGG",
    "resnet": "ResNet",
    "densenet": "DenseNet",
    "-bn": "-BN",
    "-scratch": " from scratch",
}


@dataclass(frozen=True, slots=True)
class Backbone:
    """`weights` is None for one that starts from random weights, on request."""

    name: str
    weights: Path | None

    @property
    def title(self) -> str:
        return backbone_title(self.name)


def backbone_title(name: str) -> str:
    """
    >>> backbone_title("densenet121"), backbone_title("vgg16-bn-scratch")
    ('DenseNet121', 'VGG16-BN from scratch')
    """
    for plain, spelled in _SPELLINGS.items():
        name = name.replace(plain, spelled)
    return name


def check_backbones(asked: Iterable[str], options: Classes) -> None:
    for name in (*asked, *options.weights, *options.substitutes, *options.substitutes.values()):
        require_backbone(name)


def find_backbones(asked: Iterable[str], options: Classes) -> dict[str, Backbone]:
    """Return the backbone that serves for each name. Weights are downloaded here."""
    tried: dict[str, Backbone | NnsegError] = {}
    found = {name: _first_available(name, options, tried) for name in asked}
    for text in substitutions(found):
        logger.warning(text)
    return found


def substitutions(backbones: Mapping[str, Backbone]) -> list[str]:
    swaps = [f"{each.title} for {backbone_title(name)}" for name, each in backbones.items() if each.name != name]
    text = (
        f"Some pretrained weights could not be had, so other networks stand in: {', '.join(swaps)}. The figures are "
        "those of the substitutes. To use a missing network, name its file under the key 'weights'."
    )
    return [text] if swaps else []


def _first_available(asked: str, options: Classes, tried: dict[str, Backbone | NnsegError]) -> Backbone:
    chain = [asked]
    while True:
        name = chain[-1]
        if name not in tried:
            tried[name] = _locate(name, options.weights.get(name))
        if isinstance(outcome := tried[name], Backbone):
            return outcome
        following = options.substitutes.get(name) or _SUBSTITUTES.get(name, _LAST_RESORT)
        if not options.substitute or following in chain:
            others = f" Nor can those of {list_some(chain[1:])}, which would stand in." if chain[1:] else ""
            raise NnsegError(f'{tried[asked]}{others} In a study, give such a file as weights.{asked} = "FILE".')
        chain.append(following)


def _locate(name: str, given: Path | None) -> Backbone | NnsegError:
    try:
        return Backbone(name, locate_backbone(name, given))
    except WeightsUnavailableError as error:
        if given:  # A file that the user names is never replaced.
            raise
        return error
