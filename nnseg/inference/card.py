"""A stored model: `model.json` says what it is, and each `fold_N/weights.safetensors` holds one network."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Final, Literal, Self

from pydantic import NonNegativeInt, model_validator
from safetensors.torch import save
from torch import Tensor

from nnseg.plans.plan import Configuration, DataPlan
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.files import write_bytes
from nnseg.runtime.stored import Stored, read_json

Fold = int | Literal["all"]

CARD_NAME: Final = "model.json"
WEIGHTS_NAME: Final = "weights.safetensors"
RANKING_NAME: Final = "ranking.json"
FIRST_STAGE_NAME: Final = "first_stage"
PARTNER_NAME: Final = "partner"


class ModelCard(Stored):
    CURE: ClassVar[str] = "Copy the model's folder again, or train it again."

    data: DataPlan
    configuration_name: str
    configuration: Configuration
    network: str
    mirror_axes: tuple[NonNegativeInt, ...] = ()  # The axes of the patch that training mirrored.
    mirrors_by_default: bool = True  # After a short run, mirroring would make prediction outlast training.
    postprocessing: Steps = Steps()
    has_first_stage: bool = False  # A cascade: the model in `first_stage/` segments the scan first.
    has_partner: bool = False  # An ensemble: probabilities are averaged with those of the model in `partner/`.

    @property
    def input_channels(self) -> int:
        return len(self.data.channels) + self.has_first_stage * (len(self.data.mask_values) - 1)

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        self.configuration.require_runnable(self.data.transpose)
        if len(set(self.mirror_axes) & set(range(len(self.configuration.patch_size)))) != len(self.mirror_axes):
            raise ValueError("its mirror_axes are not different axes of its patch")
        return self


class Ranking(Stored):
    """The names of a project's models, best on validation first."""

    CURE: ClassVar[str] = "Run `nnseg train` again, or name one model's folder."

    order: tuple[str, ...]


def is_classifier(model_folder: Path) -> bool:
    card = read_json(model_folder / CARD_NAME, cure=ModelCard.CURE) if (model_folder / CARD_NAME).is_file() else None
    return isinstance(card, dict) and card.get("task") == "classification"


def weights_path(model_folder: Path, fold: Fold) -> Path:
    return model_folder / f"fold_{fold}" / WEIGHTS_NAME


def save_fold(model_folder: Path, fold: Fold, weights: Mapping[str, Tensor]) -> None:
    write_bytes(weights_path(model_folder, fold), save(dict(weights)), durable=True)
