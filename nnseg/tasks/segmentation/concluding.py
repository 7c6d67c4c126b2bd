"""What follows the training of a model that segments: its scores, its tuned post-processing and its page."""

from collections.abc import Mapping

from nnseg.evaluation.intervals import bootstrap_mean
from nnseg.inference.card import Fold
from nnseg.reports.page import Block, Items, Section, Table, Text, write_page
from nnseg.runtime.errors import list_some
from nnseg.runtime.tables import Row, write_csv
from nnseg.tasks.concluding import TrainedModel, trained_model, training_section, validation_caveats
from nnseg.tasks.records import SUMMARY_NAME
from nnseg.tasks.segmentation.records import FoldRecord, Summary, mean_dice
from nnseg.tasks.segmentation.run import SegmentationRun
from nnseg.tasks.segmentation.session import SegmentationSession
from nnseg.tasks.segmentation.settling import Setup
from nnseg.tasks.segmentation.validation import score_and_tune


def conclude(run: SegmentationRun) -> TrainedModel:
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
    return trained_model(
        run,
        records,
        validation_cases=sum(map(bool, summary.dice.values())),
        validation_dice=mean_dice(summary.dice),
        validation_accuracy=summary.accuracy,
        notes=(*_caveats(run, records, summary), *summary.notes),
    )


def _caveats(run: SegmentationRun, records: Mapping[Fold, FoldRecord], summary: Summary) -> list[str]:
    return validation_caveats(run, records, summary.dice, "tuned post-processing")


def _write_reports(run: SegmentationRun, records: Mapping[Fold, FoldRecord], summary: Summary) -> None:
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
    sections = [
        Section("Validation", scores),
        training_section(records, _setup_cells, "Dice of validation patches"),
        *([Section("Post-processing", [Items(summary.notes)])] if summary.notes else []),
    ]
    write_page(run.folder.path / "report.html", f"Training of {run.settings.model_name}", sections)


def _label_rows(session: SegmentationSession, summary: Summary) -> list[Row]:
    rows: list[Row] = []
    for label in session.project.plan.data.labels:
        scored = {case: dice[label.value] for case, dice in summary.dice.items() if label.value in dice}
        row: Row = {"label": label.value, "name": label.name, "cases": len(scored)}
        patients = [str(session.cases[case].patient_number) for case in scored]
        rows.append({**row, **(bootstrap_mean(list(scored.values()), patients).columns("dice") if scored else {})})
    return rows


def _setup_cells(setup: Setup) -> Row:
    return {
        "patch": " × ".join(map(str, setup.configuration.patch_size)),
        "batch": setup.configuration.batch_size,
        "mirrored axes": list_some(setup.mirror_axes) or "none",
    }
