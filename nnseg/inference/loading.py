"""Finding the model that a path stands for."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from nnseg.inference.card import (
    CARD_NAME,
    FIRST_STAGE_NAME,
    PARTNER_NAME,
    RANKING_NAME,
    WEIGHTS_NAME,
    Fold,
    ModelCard,
    Ranking,
    is_classifier,
    weights_path,
)
from nnseg.inference.nnunet.importing import open_results
from nnseg.inference.stored_model import StoredModel, choose_folds
from nnseg.runtime.errors import NnsegError, list_some

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Located:
    """One model's folder, with the folds and the checkpoint that the user's path or options name."""

    path: Path
    folds: Sequence[Fold] | None
    checkpoint: str | None


def open_model(
    path: Path, *, folds: Sequence[Fold] | None = None, checkpoint: str | None = None, trust_trainer: bool = False
) -> StoredModel:
    """Read a project's best model, a model's folder or one of its folds, or nnU-Net's results folder or zip."""
    found = locate_model(path, folds, checkpoint)
    if not (found.path / CARD_NAME).is_file():
        return open_results(found.path, folds=found.folds, checkpoint=found.checkpoint, trust_trainer=trust_trainer)
    if is_classifier(found.path):
        raise NnsegError(f"{found.path}: it classifies pictures, and this needs a model that segments. Name another.")
    if found.checkpoint:
        raise NnsegError(
            f"{found.path}: only nnU-Net's models have checkpoints to choose from. Leave out --checkpoint."
        )
    return _read_model(found.path, found.folds, parts=(PARTNER_NAME, FIRST_STAGE_NAME))


def locate_model(path: Path, folds: Sequence[Fold] | None = None, checkpoint: str | None = None) -> Located:
    if not path.exists() and not any(parent.is_file() for parent in path.parents):  # A path may lead into a zip.
        raise NnsegError(f"{path}: there is no such model. Give a project, a model's folder, or nnU-Net's results.")
    if path.is_file() and (path.suffix == ".pth" or path.name in (CARD_NAME, WEIGHTS_NAME)):
        path, checkpoint = path.absolute().parent, path.name if path.suffix == ".pth" else checkpoint
    if fold := re.fullmatch(r"fold_(all|[0-9]+)", path.absolute().name):
        path, folds = path.absolute().parent, folds or ["all" if fold[1] == "all" else int(fold[1])]
    if (path / "plan.json").is_file():
        path = _best_model(path / "models", path)
    elif any(path.glob(f"*/{CARD_NAME}")) and not (path / CARD_NAME).is_file():
        path = _best_model(path, path)
    return Located(path, folds, checkpoint)


def read_folds(path: Path, wanted: Sequence[Fold] | None) -> dict[Fold, dict[str, Tensor]]:
    return {fold: _read_weights(weights_path(path, fold)) for fold in choose_folds(_finished_folds(path), wanted, path)}


def _read_model(path: Path, folds: Sequence[Fold] | None, parts: tuple[str, ...]) -> StoredModel:
    """A part may have only the `parts` that follow its own name, so models nest two deep at most."""
    card, weights = ModelCard.load(path / CARD_NAME), read_folds(path, folds)

    def read_part(name: str) -> StoredModel:
        part = _read_model(path / name, list(weights), parts[parts.index(name) + 1 :]) if name in parts else None
        if part is None or part.card.data != card.data:
            raise NnsegError(f"{path / name}: it does not belong to the model around it. Copy the model again.")
        return part

    return StoredModel(
        str(path),
        card,
        weights,
        read_part(FIRST_STAGE_NAME) if card.has_first_stage else None,
        read_part(PARTNER_NAME) if card.has_partner else None,
    )


def _finished_folds(model_folder: Path) -> list[str]:
    return [weights.parent.name for weights in model_folder.glob(f"fold_*/{WEIGHTS_NAME}")]


def _best_model(models: Path, what: Path) -> Path:
    trained = sorted(card.parent.name for card in models.glob(f"*/{CARD_NAME}") if _finished_folds(card.parent))
    if not trained:
        raise NnsegError(f"{what}: it has no trained model yet. Run `nnseg train` on the project, or let it finish.")
    ranking = Ranking.load(models / RANKING_NAME).order if (models / RANKING_NAME).is_file() else ()
    best = next((name for name in ranking if name in trained), None)
    if best is None and len(trained) > 1:
        raise NnsegError(
            f"{what}: it has several models, and none is ranked on validation: {list_some(trained)}. "
            f"Name one, such as {models / trained[0]}."
        )
    if unranked := [name for name in trained if best and name not in ranking]:
        logger.info("Passing over %s, with no validation score. Name its folder to use it.", list_some(unranked))
    return models / (best or trained[0])


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise NnsegError(f"{path}: the file is cut short or damaged ({error}). Copy the model again.") from None
