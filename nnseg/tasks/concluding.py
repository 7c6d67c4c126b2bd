"""What follows a model's training, whatever the task: its result, its page's account of the run, and its rank."""

import statistics
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnseg.inference.card import CARD_NAME, RANKING_NAME, Fold, Ranking, is_classifier
from nnseg.reports.page import Items, Section, Table
from nnseg.runtime.errors import list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.tables import Row
from nnseg.tasks.model_run import ModelRun
from nnseg.tasks.records import Record, TrainedFolder
from nnseg.tasks.session import Session


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainedModel:
    """`steps` is the mean over the finished folds, and `seconds` their total. Scores are out of fold.

    A classifier has no Dice.
    """

    name: str
    folder: Path
    network: str
    configuration: str
    recipe: str
    steps: int
    seconds: float
    validation_cases: int
    validation_dice: float | None
    validation_accuracy: float | None
    notes: tuple[str, ...]


def trained_model(run: ModelRun, records: Mapping[Fold, Record], **scores: Any) -> TrainedModel:
    return TrainedModel(
        name=run.settings.model_name,
        folder=run.folder.path,
        network=run.settings.network,
        configuration=run.settings.configuration,
        recipe=run.settings.recipe.name,
        steps=round(statistics.fmean(record.standing.step for record in records.values())),
        seconds=sum(record.standing.seconds for record in records.values()),
        **scores,
    )


def rank_models(session: Session, folder_type: type[TrainedFolder]) -> tuple[str, ...]:
    """Order the project's models on the cases that all of them have validated, and store that order."""
    models, classifies = session.project.folder / "models", session.project.inventory.origin.task == "classification"
    with exclusive_folder(session.run_folder(""), wait=True):
        paths = [card.parent for card in sorted(models.glob(f"*/{CARD_NAME}"))]
        summaries = {path.name: folder_type(path).summary() for path in paths if is_classifier(path) == classifies}
        scores = {
            name: summary
            for name, summary in summaries.items()
            if summary and summary.inputs == session.inputs and summary.ranked_cases()
        }
        shared = sorted(set(session.cases).intersection(*(summary.ranked_cases() for summary in scores.values())))
        order = tuple(sorted(scores, key=lambda name: scores[name].merit(shared), reverse=True)) if shared else ()
        Ranking(order=order).save(models / RANKING_NAME)
    return order


def validation_caveats(run: ModelRun, records: Mapping[Fold, Record], scored: Collection[str], tuned: str) -> list[str]:
    """`tuned` names what the task fits on validation."""
    session, caveats = run.session, []
    listed = {name for record in records.values() for name in record.validation}
    for fold, record in records.items():
        seen = set(record.seen)
        if lost := [name for name in session.split(fold).train if session.scan_key(name) not in seen]:
            cure = "Delete the fold's folder to train it again."
            caveats.append(f"Fold {fold} was trained without {list_some(lost, 3)}, which could not be prepared. {cure}")
    if known := sorted({name for fold in records for name in session.split(fold).val} - listed):
        caveats.append(f"The starting weights were trained on {list_some(known, 3)}, so these are not scored.")
    if unscored := listed.difference(scored):
        caveats.append(f"{len(unscored)} validation case(s) are not scored yet. The same command scores them.")
    if not listed:
        caveats.append(f"No case was held out, so there is no validation score and no {tuned}.")
    return caveats


def training_section(records: Mapping[Fold, Record], describe: Callable[[Any], Row], score: str) -> Section:
    """`describe` gives the cells that show a fold's setup, and `score` names the curve of its validation."""
    from nnseg.reports.learning import learning_curves

    rows = [
        {"fold": fold, "steps": record.standing.step, "minutes": record.standing.seconds / 60, "device": record.device}
        | {**describe(record.setup), "seed": record.settings.seed}
        for fold, record in records.items()
    ]
    curves = learning_curves({f"fold {fold}": record.standing.curve for fold, record in records.items()}, score)
    notes = list(dict.fromkeys(note for record in records.values() for note in record.setup.notes))
    return Section("Training", [curves, Table("Each fold's run.", rows), Items(notes)])
