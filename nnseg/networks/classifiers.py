"""Classifiers of pictures: one of timm's backbones under a head. Building one downloads nothing."""

from pathlib import Path
from typing import Any, Final, Literal

import torch
from torch import Tensor, nn

from nnseg.networks.backbones import import_timm
from nnseg.networks.pretrained import Pretrained
from nnseg.runtime.errors import NnsegError

Head = Literal["linear", "dense"]

SCRATCH: Final = "-scratch"  # Ends the name of a backbone that starts from random weights.
TINY: Final = f"tiny{SCRATCH}"
BACKBONES: Final = {
    name: Pretrained(weights, f"{name}{SCRATCH}")
    for name, weights in {
        "resnet18": "resnet18.a1_in1k",
        "resnet34": "resnet34.a1_in1k",
        "resnet50": "resnet50.a1_in1k",
        "resnet101": "resnet101.a1_in1k",
        "densenet121": "densenet121.ra_in1k",
        "densenet201": "densenet201.tv_in1k",
        "vgg16": "vgg16.tv_in1k",
        "vgg19": "vgg19.tv_in1k",
        "vgg16-bn": "vgg16_bn.tv_in1k",
    }.items()
}

_TINY_SHAPE: Final = {"layers": (1, 1, 1, 1), "channels": (16, 24, 32, 48), "stem_type": "deep", "stem_width": 8}
_IMAGENET: Final = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # Mean and spread, for all of the above.
_DENSE_WIDTH: Final = 4096


class Body(nn.Module):
    """From grey or colour pictures, with values from 0 to 1, to their features."""

    def __init__(self, backbone: Any, head: Head) -> None:
        super().__init__()
        self.backbone, self.width, self.dense = backbone, backbone.head_hidden_size, None
        if head == "dense":
            backbone.pre_logits = nn.Identity()  # VGG's own dense layers, which have no norm.
            self.width, self.dense = _DENSE_WIDTH, _dense_layers(backbone.num_features)

    def maps(self, pictures: Tensor) -> Tensor:
        mean, spread = pictures.new_tensor(_IMAGENET).view(2, 3, 1, 1)
        normalised = ((pictures - mean) / spread).contiguous(memory_format=torch.channels_last)
        return self.backbone.forward_features(normalised)

    def pool(self, maps: Tensor) -> Tensor:
        return self.backbone.forward_head(maps, pre_logits=True) if self.dense is None else self.dense(maps)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.pool(self.maps(pictures))


class Classifier(nn.Module):
    def __init__(self, body: Body, head: nn.Linear) -> None:
        super().__init__()
        self.body, self.head = body, head

    @property
    def backbone(self) -> Any:
        return self.body.backbone

    def forward(self, pictures: Tensor) -> Tensor:
        features = self.body(pictures)
        with torch.autocast(features.device.type, enabled=False):  # 16 bits would make probabilities coarse.
            return self.head(features.float())


def require_backbone(name: str) -> None:
    if name != TINY and name.removesuffix(SCRATCH) not in BACKBONES:
        raise NnsegError(
            f"nnseg has no classifier called '{name}'. Choose one of {', '.join(BACKBONES)}, which are pretrained; "
            f"one of these with {SCRATCH} added, for random weights; or {TINY}."
        )


def locate_backbone(name: str, given: Path | None = None) -> Path | None:
    """Return the file of the weights that `name` starts from, or None if its name asks for random ones."""
    require_backbone(name)
    if name in BACKBONES:
        return BACKBONES[name].locate(name, given)
    if given:
        raise NnsegError(f"{name} starts from random weights, so it has no use for {given}. Leave out one of them.")
    return None


def build_classifier(
    name: str, class_count: int | None, *, weights: Path | None, head: Head = "linear", seed: int = 0
) -> Classifier:
    """With no `class_count`, the head is ImageNet's, with 1,000 outputs. With no `weights`, all are random."""
    require_backbone(name)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        backbone = _backbone(name, weights, {"num_classes": 0} if class_count else {})
        last = backbone.get_classifier()
        backbone.reset_classifier(0)
        body = Body(backbone, head)
        return Classifier(body, nn.Linear(body.width, class_count) if class_count else last)


def _backbone(name: str, weights: Path | None, options: dict[str, int]) -> Any:
    if name == TINY:
        return import_timm().create_model("resnet18", **_TINY_SHAPE, **options)
    pretrained = BACKBONES[name.removesuffix(SCRATCH)]
    return pretrained.read(weights, **options) if weights else import_timm().create_model(pretrained.name, **options)


def _dense_layers(channels: int) -> nn.Sequential:
    """The first two of VGG's three dense layers, with batch norm. Wider backbones are pooled further."""
    side = 7 if channels <= 512 else 3
    layers: list[nn.Module] = [nn.AdaptiveAvgPool2d(side), nn.Flatten()]
    for width in (channels * side**2, _DENSE_WIDTH):
        layers += [nn.Linear(width, _DENSE_WIDTH), nn.BatchNorm1d(_DENSE_WIDTH), nn.ReLU()]
    return nn.Sequential(*layers)
