"""What follows a classifier's training: its calibration, its out-of-fold scores and its page."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from nnseg.evaluation.classes.calls import Calls, positive_class
from nnseg.evaluation.classes.metrics import score_calls
from nnseg.inference.card import CARD_NAME, Fold
from nnseg.inference.classes.calibration import fit_temperature, probabilities_of
from nnseg.inference.classes.loading import ClassifierCard
from nnseg.inference.classes.results import result_row
from nnseg.reports.classes import class_sections, headlines
from nnseg.reports.page import Items, Section, Table, Text, write_page
from nnseg.runtime.tables import Row, write_csv
from nnseg.tasks.classification.records import RESULTS_NAME, Call, ClassSummary, HeldOut
from nnseg.tasks.classification.run import ClassifierRun
from nnseg.tasks.classification.settling import ClassSetup
from nnseg.tasks.concluding import TrainedModel, trained_model, training_section, validation_caveats
from nnseg.tasks.records import SUMMARY_NAME

_FITTED_ON_THESE: Final = (
    "The temperature was fitted on these same predictions, so their calibration looks a little better than it will on "
    "new pictures. Accuracy and the confusion matrix do not depend on it."
)


@dataclass(frozen=True, slots=True)
class _Prediction:
    fold: Fold
    logits: Sequence[float]


def conclude(run: ClassifierRun) -> TrainedModel:
    folder = run.folder
    with run.holding_model():
        records = run.current_records()
        predictions = {
            name: _Prediction(fold, logits)
            for fold in records
            if folder.held_out_path(fold).exists()
            for name, logits in HeldOut.load(folder.held_out_path(fold)).logits.items()
        }
        caveats = [*validation_caveats(run, records, predictions, "calibration"), *_leaks(run, records)]
        summary = folder.summary()
        if summary is None or summary.calls.keys() != predictions.keys():
            summary, sections = _calibrate_and_score(run, dict(sorted(predictions.items())), caveats)
            sections.append(training_section(records, _setup_cells, "Accuracy on validation pictures"))
            write_page(folder.path / "report.html", f"Training of {run.settings.model_name}", sections)
            summary.save(folder.path / SUMMARY_NAME)
    return trained_model(
        run,
        records,
        validation_cases=len(summary.calls),
        validation_dice=None,
        validation_accuracy=summary.accuracy,
        notes=(*summary.headlines, *caveats),
    )


def _leaks(run: ClassifierRun, folds: Iterable[Fold]) -> list[str]:
    """A split of the user's own is obeyed even where it parts pictures that look like one scan's."""
    cases, count = run.session.cases, 0
    for split in map(run.session.split, folds):
        trained = {cases[name].patient_number for name in split.train}
        count += sum(cases[name].patient_number in trained for name in split.val)
    caveat = f"{count} validation picture(s) look like neighbouring slices of training ones, so scores are too high."
    return [caveat] if count else []


def _calibrate_and_score(
    run: ClassifierRun, predictions: Mapping[str, _Prediction], caveats: Sequence[str]
) -> tuple[ClassSummary, list[Section]]:
    """Store the temperature in the model, and the calibrated predictions beside it."""
    session, folder, names = run.session, run.folder.path, list(predictions)
    logits, truth = np.array([each.logits for each in predictions.values()]), run.targets(names)
    groups = [session.cases[name].patient_number for name in names]
    temperature = fit_temperature(logits, truth, len(set(groups))) if names else 1.0
    card = ClassifierCard.load(folder / CARD_NAME)
    card = card.model_copy(update={"temperature": temperature, "calibration_cases": len(names)})
    card.save(folder / CARD_NAME)
    warnings = [Text(caveat, is_caveat=True) for caveat in caveats]
    if not names:
        return ClassSummary(inputs=session.inputs, calls={}), [Section("Validation", warnings)]
    probabilities = probabilities_of(logits, temperature)
    rows = [
        result_row(name, card.classes, chances) | {"fold": predictions[name].fold}
        for name, chances in zip(names, probabilities, strict=True)
    ]
    write_csv(folder / RESULTS_NAME, rows)
    calls = {
        name: Call(true=card.classes[true], is_right=bool(chances.argmax() == true), probability=chances[true])
        for name, true, chances in zip(names, truth, probabilities, strict=True)
    }
    scores = score_calls(Calls.of(card.classes, truth, probabilities, groups), positive_class(card.classes))
    summary = ClassSummary(
        inputs=session.inputs, calls=calls, headlines=(*headlines(scores), card.describe_calibration())
    )
    opening = Section("Validation", [Items(summary.headlines), Text(_FITTED_ON_THESE), *warnings])
    return summary, [opening, *class_sections(scores), *_mistakes(calls, rows)]


def _mistakes(calls: Mapping[str, Call], rows: Sequence[Row]) -> list[Section]:
    pairs = sorted(zip(calls.values(), rows, strict=True), key=lambda pair: pair[0].probability)
    wrong = [
        {
            "case": row["case"],
            "class": call.true,
            "called": row["predicted"],
            "probability of its class": call.probability,
        }
        for call, row in pairs
        if not call.is_right
    ]
    caption = "The surest wrong calls first. Check these pictures' labels."
    return [Section("Mistakes", [Table(caption, wrong, most_rows=15)])] if wrong else []


def _setup_cells(setup: ClassSetup) -> Row:
    mirrored = ", ".join(("up-down", "left-right")[axis] for axis in setup.mirror_axes)
    return {"method": setup.method, "pixels": setup.look.size_px, "mirrored": mirrored or "no"}
