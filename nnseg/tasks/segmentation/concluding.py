"""What follows a model's training: its scores, its tuned post-processing, its page, and its rank in the project."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nnseg.evaluation.intervals import bootstrap_mean
from nnseg.inference.card import CARD_NAME, RANKING_NAME, Fold, Ranking
from nnseg.reports.page import Block, Items, Section, Table, Text, write_page
from nnseg.runtime.errors import list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.tables import Row, write_csv
from nnseg.tasks.segmentation.model_run import ModelRun
from nnseg.tasks.segmentation.records import SUMMARY_NAME, FoldRecord, ModelFolder, Summary
from nnseg.tasks.segmentation.session import Session
from nnseg.tasks.segmentation.validation import mean_dice, score_and_tune


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainedModel:
    """`steps` is the mean over the finished folds, and `seconds` their total. Scores are from out-of-fold masks."""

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


def conclude(run: ModelRun) -> TrainedModel:
    folder, session = run.folder, run.session
    with run.holding_model():
        records = run.current_records()
        names = dict.fromkeys(name for record in records.values() for name in record.validation)
        masked = [session.cases[name].case for name in names if folder.mask_path(name).exists()]
        summary = folder.summary()
        if summary is None or summary.per != session.per or summary.dice.keys() != {case.name for case in masked}:
            summary = score_and_tune(session, folder, masked)
            _write_reports(run, records, summary)
            summary.save(folder.path / SUMMARY_NAME)
    return TrainedModel(
        name=run.settings.model_name,
        folder=folder.path,
        network=run.settings.network,
        configuration=run.settings.configuration,
        recipe=run.settings.recipe.name,
        steps=round(statistics.fmean(record.standing.step for record in records.values())),
        seconds=sum(record.standing.seconds for record in records.values()),
        validation_cases=sum(map(bool, summary.dice.values())),
        validation_dice=mean_dice(summary.dice),
        validation_accuracy=summary.accuracy,
        notes=(*_caveats(run, records, summary), *summary.notes),
    )


def rank_models(session: Session) -> tuple[str, ...]:
    """Order the project's models by Dice on the cases that all of them have validated, and store that order."""
    models = session.project.folder / "models"
    with exclusive_folder(session.run_folder(""), wait=True):
        summaries = {card.parent.name: ModelFolder(card.parent).summary() for card in models.glob(f"*/{CARD_NAME}")}
        scores = {
            name: summary.dice
            for name, summary in sorted(summaries.items())
            if summary and summary.inputs == session.inputs and any(summary.dice.values())
        }
        shared = [case for case in session.cases if all(dice.get(case) for dice in scores.values())]
        order = tuple(sorted(scores, key=lambda name: -(mean_dice(scores[name], shared) or 0))) if shared else ()
        Ranking(order=order).save(models / RANKING_NAME)
    return order


def _caveats(run: ModelRun, records: Mapping[Fold, FoldRecord], summary: Summary) -> list[str]:
    listed = {name for record in records.values() for name in record.validation}
    caveats = []
    if seen := sorted({name for fold in records for name in run.session.split(fold).val} - listed):
        caveats.append(f"The starting weights were trained on {list_some(seen, 3)}, so these are not scored.")
    if unscored := listed - summary.dice.keys():
        caveats.append(f"{len(unscored)} validation case(s) are not scored yet. The same command scores them.")
    if not listed:
        caveats.append("No case was held out, so there is no validation score and no tuned post-processing.")
    return caveats


def _write_reports(run: ModelRun, records: Mapping[Fold, FoldRecord], summary: Summary) -> None:
    from nnseg.reports.learning import learning_curves

    folds = {name: fold for fold, record in records.items() for name in record.validation}
    rows = [
        {"case": case, "fold": folds[case], "label": label, "dice": dice}
        for case, by_label in summary.dice.items()
        for label, dice in by_label.items()
    ]
    write_csv(run.folder.path / "validation.csv", rows, ["case", "fold", "label", "dice"])
    scores: list[Block] = [Text(caveat, is_caveat=True) for caveat in _caveats(run, records, summary)]
    if rows:
        caption = (
            "Dice of the raw out-of-fold masks, over the cases that have the label, with 95% intervals by patient."
        )
        lowest = sorted(rows, key=lambda row: row["dice"])[:10]
        scores += [Table(caption, _label_rows(run.session, summary)), Table("The lowest scores.", lowest)]
    notes = list(dict.fromkeys(note for record in records.values() for note in record.setup.notes))
    curves = learning_curves({f"fold {fold}": record.standing.curve for fold, record in records.items()})
    sections = [
        Section("Validation", scores),
        Section("Training", [curves, Table("Each fold's run.", [*map(_fold_row, records.items())]), Items(notes)]),
        *([Section("Post-processing", [Items(summary.notes)])] if summary.notes else []),
    ]
    write_page(run.folder.path / "report.html", f"Training of {run.settings.model_name}", sections)


def _label_rows(session: Session, summary: Summary) -> list[Row]:
    rows: list[Row] = []
    for label in session.project.plan.data.labels:
        scored = {case: dice[label.value] for case, dice in summary.dice.items() if label.value in dice}
        row: Row = {"label": label.value, "name": label.name, "cases": len(scored)}
        patients = [str(session.cases[case].patient_number) for case in scored]
        rows.append({**row, **(bootstrap_mean(list(scored.values()), patients).columns("dice") if scored else {})})
    return rows


def _fold_row(item: tuple[Fold, FoldRecord]) -> Row:
    fold, record = item
    return {
        "fold": fold,
        "steps": record.standing.step,
        "minutes": record.standing.seconds / 60,
        "device": record.device,
        "patch": " × ".join(map(str, record.setup.configuration.patch_size)),
        "batch": record.setup.configuration.batch_size,
        "mirrored axes": list_some(record.setup.mirror_axes) or "none",
        "seed": record.settings.seed,
    }
