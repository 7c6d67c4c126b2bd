"""The ensemble of a project's two best models, scored on validation like any other."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from nnseg.inference.card import CARD_NAME, PARTNER_NAME, Fold, ModelCard, weights_path
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.hashing import hash_files
from nnseg.tasks.concluding import TrainedModel
from nnseg.tasks.records import SUMMARY_NAME
from nnseg.tasks.segmentation.records import ModelFolder, Summary, mean_dice
from nnseg.tasks.segmentation.session import SegmentationSession
from nnseg.tasks.segmentation.validation import predict_cases, score_and_tune
from nnseg.trainers.budget import Budget

logger = logging.getLogger(__name__)


def try_ensemble(session: SegmentationSession, order: Sequence[str]) -> TrainedModel | None:
    """Store the ensemble of the first two single models of `order` beside them."""
    models = session.project.folder / "models"
    names = [name for name in order if not ModelCard.load(models / name / CARD_NAME).has_partner][:2]
    members = [ModelFolder(models / name) for name in names]
    cases = _shared_validation(session, members) if len(members) == 2 else {}
    if not cases:
        logger.warning("No ensemble is tried: it needs two models that were validated on the same fold.")
        return None
    folder = ModelFolder(models / "+".join(names))
    with exclusive_folder(session.run_folder(folder.path.name)):
        summary = folder.summary() if _holds(folder, members, list(cases)) else None
        if summary is None or summary.per != session.per:
            summary = _build(session, folder, members, cases)
    card = ModelCard.load(folder.path / CARD_NAME)
    return TrainedModel(
        name=folder.path.name,
        folder=folder.path,
        network=card.network,
        configuration=card.configuration_name,
        recipe="ensemble",
        steps=0,
        seconds=0,
        validation_cases=sum(map(bool, summary.dice.values())),
        validation_dice=mean_dice(summary.dice),
        validation_accuracy=summary.accuracy,
        notes=summary.notes,
    )


def _shared_validation(session: SegmentationSession, members: Sequence[ModelFolder]) -> dict[Fold, list[str]]:
    first, second = (member.finished_folds() for member in members)
    shared = {
        fold: [name for name in one.validation if name in other.validation]
        for fold, one in first.items()
        if one and (other := second.get(fold)) and one.split == other.split == session.split_hash(fold)
    }
    return {fold: names for fold, names in shared.items() if names}


def _holds(ensemble: ModelFolder, members: Sequence[ModelFolder], folds: Sequence[Fold]) -> bool:
    def weights(*places: Path) -> str:
        return hash_files(weights_path(place, fold) for place in places for fold in folds)

    has_folds = list(ensemble.finished_folds()) == folds
    return has_folds and weights(ensemble.path, ensemble.path / PARTNER_NAME) == weights(
        *(each.path for each in members)
    )


def _build(
    session: SegmentationSession, target: ModelFolder, members: Sequence[ModelFolder], cases: dict[Fold, list[str]]
) -> Summary:
    """It is made outside `models/`, and moved there when whole."""
    folder = ModelFolder(session.run_folder(target.path.name) / "building")
    shutil.rmtree(folder.path, ignore_errors=True)
    for fold in cases:
        members[0].copy_fold(fold, folder.path)
        members[1].copy_fold(fold, folder.path / PARTNER_NAME)
    ModelCard.load(folder.path / CARD_NAME).model_copy(update={"has_partner": True}).save(folder.path / CARD_NAME)
    masked = []
    for fold, names in cases.items():
        own = [session.cases[name].case for name in names]
        predict_cases(session, folder, fold, own, Budget())
        masked += [case for case in own if folder.mask_path(case.name).exists()]
    summary = score_and_tune(session, folder, masked)
    summary.save(folder.path / SUMMARY_NAME)
    replaced = folder.path.with_name("replaced")  # Deleted in place, a killed run would leave half a model.
    shutil.rmtree(replaced, ignore_errors=True)
    if target.path.exists():
        target.path.rename(replaced)
    folder.path.rename(target.path)
    shutil.rmtree(replaced, ignore_errors=True)
    return summary
