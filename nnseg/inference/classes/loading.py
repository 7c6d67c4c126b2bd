"""A stored classifier: `model.json` says what it is, and each `fold_N/weights.safetensors` holds one network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeInt

from nnseg.datasets.squares import Look
from nnseg.inference.card import CARD_NAME, Fold, ModelCard
from nnseg.inference.classes.calibration import TEMPERATURE_BOUNDS
from nnseg.inference.loading import locate_model, read_folds
from nnseg.networks.classifiers import Classifier, Head, build_classifier
from nnseg.networks.weights import load_weights
from nnseg.plans.classes.plan import Classes, MirrorAxes
from nnseg.runtime.stored import Stored


class ClassifierCard(Stored):
    CURE: ClassVar[str] = ModelCard.CURE

    task: Literal["classification"] = "classification"
    classes: Classes
    look: Look
    network: str
    head: Head = "linear"
    mirror_axes: MirrorAxes = ()  # Those that training mirrored.
    mirrors_by_default: bool = False
    temperature: Annotated[float, Field(ge=TEMPERATURE_BOUNDS[0], le=TEMPERATURE_BOUNDS[1])] = 1
    calibration_cases: NonNegativeInt = 0  # The out-of-fold predictions that the temperature was fitted on.

    def averaged_axes(self, mirror: bool | None = None) -> MirrorAxes:
        return self.mirror_axes if (self.mirrors_by_default if mirror is None else mirror) else ()

    def describe_calibration(self) -> str:
        if not self.calibration_cases:
            return "Probabilities are not calibrated, since no picture was held out. Train a numbered fold as well."
        return (
            f"Probabilities are calibrated by a temperature of {self.temperature:.2f}, fitted on the out-of-fold "
            f"predictions of {self.calibration_cases} picture(s). They hold for pictures, and shares of the classes, "
            "like those."
        )


@dataclass(frozen=True, slots=True, eq=False)
class StoredClassifier:
    source: Path
    card: ClassifierCard
    networks: Mapping[Fold, Classifier]


def open_classifier(path: Path, *, folds: Sequence[Fold] | None = None) -> StoredClassifier:
    """Read a project's best classifier, a classifier's folder, or one of its folds."""
    found = locate_model(path, folds)
    card, networks = ClassifierCard.load(found.path / CARD_NAME), {}
    for fold, weights in read_folds(found.path, found.folds).items():
        with torch.device("meta"):  # Random weights for a VGG take seconds, and would be replaced at once.
            empty = build_classifier(card.network, len(card.classes), weights=None, head=card.head)
        networks[fold] = empty.to_empty(device="cpu").eval()
        load_weights(networks[fold], weights, f"{found.path}, fold {fold}")
    return StoredClassifier(found.path, card, networks)
