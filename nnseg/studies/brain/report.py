"""The brain study's page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.datasets.cohorts import TRAIN
from nnseg.evaluation.classes.metrics import ClassScores, score_calls
from nnseg.evaluation.classes.saving import EVERY_CASE, save_scores
from nnseg.evaluation.intervals import Estimate, bootstrap_mean
from nnseg.reports import classes as page
from nnseg.reports.charts import as_picture, chart
from nnseg.reports.page import Picture, Section, Table, Text
from nnseg.runtime.tables import write_csv
from nnseg.studies.brain.similarity import Similarity
from nnseg.studies.classes import report as shared
from nnseg.studies.classes.backbones import Backbone
from nnseg.studies.classes.pictures import TEST, Pictures
from nnseg.studies.classes.tuning import Tuned, describe_tuning
from nnseg.studies.page import Report

_PAPER: Final = (
    "Sukte et al., “Brain Tumor Detection of MRI Images Using CNN Implemented on VGG16 Based Architecture” "
    "(doi:10.5220/0013633900004664)"
)
_FLAWS: Final = (
    "Slices are split at random, so slices of one patient can lie in training and in test. The summary counts "
    "those that are known to.",
    "The probabilities are not calibrated, and the validation set decides nothing.",
    "SSIM is listed among the model's metrics, but compares pictures, and a classifier makes none.",
    "The paper gives one run on one split, with no intervals. Those here count each picture as independent.",
)
_SSIM: Final = (
    "The paper does not say which pictures its SSIM compares, but ties it to augmentation and to keeping a picture's "
    "details. Our reading: SSIM between each test picture and one copy of it that is augmented as in training. It "
    "measures how far the augmentation changes a picture, mirroring and turning included, and says nothing about the "
    "classifier. Beside it stands the SSIM to the most alike training picture, where values near 1 point to leakage."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class BrainFindings:
    """`scores` are those of `tuned` on the test set, whose order `similarities` follow."""

    pictures: Pictures
    backbones: Mapping[str, Backbone]
    tuned: Tuned
    scores: ClassScores
    similarities: Sequence[Similarity]

    @property
    def leaked(self) -> np.ndarray:
        return self.pictures.leaked(self.pictures.part(TEST), self.pictures.part(TRAIN))

    def mean_ssim(self, name: str, chosen: np.ndarray | None = None) -> Estimate:
        rows = np.flatnonzero(np.ones(len(self.similarities)) if chosen is None else chosen).tolist()
        values = [getattr(self.similarities[row], name) for row in rows]
        return bootstrap_mean(values, [self.scores.calls.patients[row] for row in rows])


def report_of(findings: BrainFindings) -> Report:
    pictures, tuned = findings.pictures, findings.tuned
    return Report(
        paper=_PAPER,
        headlines=list(_headlines(findings)),
        caveats=list(shared.caveats(pictures, findings.backbones, [tuned])),
        flaws=_FLAWS,
        sections=[
            *(_with_temperature(each, findings) for each in page.class_sections(findings.scores)),
            _similarity_section(findings),
            _leakage_section(findings),
            shared.data_section(pictures, findings.backbones),
            _training_section(tuned),
        ],
        methods=list(map(Text, (shared.describe_pictures(pictures), describe_tuning([tuned]), *page.METHODS))),
        failures=[*pictures.failures, *tuned.failures],
    )


def save_brain_scores(folder: Path, findings: BrainFindings) -> None:
    """Write the tables of `nnseg evaluate`, and where each picture fell."""
    pictures = findings.pictures
    cases = [pictures.cases[row] for row in pictures.part(TEST)]
    save_scores(folder, cases, {EVERY_CASE: findings.scores}, failures=findings.tuned.failures, caveats=())
    rows = pictures.rows()
    for row, each in zip(pictures.part(TEST), findings.similarities, strict=True):
        rows[row] |= {"ssim_augmented": each.to_augmented, "nearest": each.nearest, "ssim_nearest": each.to_nearest}
    write_csv(folder / "pictures.csv", rows)


def _headlines(findings: BrainFindings) -> Iterator[str]:
    leaked, how = findings.leaked, "group" if findings.pictures.is_grouped else "picture"
    yield (
        f"{findings.tuned.backbone.title} on the test set, split by {how}. Of its {len(leaked)} pictures, "
        f"{leaked.sum()} are known to have one of their own group in training."
    )
    yield from page.headlines(findings.scores)
    yield f"SSIM between a test picture and its augmented copy: {page.shown(findings.mean_ssim('to_augmented'))}."


def _with_temperature(section: Section, findings: BrainFindings) -> Section:
    tuned = findings.tuned
    if section.title != "Calibration" or tuned.temperature is None:
        return section
    stages = {"As trained": score_calls(tuned.raw_calls, findings.pictures.positive), "Calibrated": findings.scores}
    rows = [
        {"Probabilities": name, **page.estimate_cells(each.overall, ("ece", "brier"))} for name, each in stages.items()
    ]
    caption = f"The test set before and after a temperature of {tuned.temperature:.2f}, fitted on the validation set."
    return replace(section, blocks=[*section.blocks, Table(caption, rows, "temperature")])


def _similarity_section(findings: BrainFindings) -> Section:
    truth = findings.scores.calls.truth
    groups = {f"Class {name}": truth == at for at, name in enumerate(findings.pictures.classes) if at in truth}
    rows = [
        {
            "Test pictures": title,
            "To its augmented copy": page.shown(findings.mean_ssim("to_augmented", chosen)),
            "To the most alike training picture": page.shown(findings.mean_ssim("to_nearest", chosen)),
        }
        for title, chosen in {"All": None, **groups}.items()
    ]
    return Section("SSIM", [Text(_SSIM), Table("Mean SSIM.", rows, "ssim"), _similarity_figure(findings.similarities)])


def _similarity_figure(similarities: Sequence[Similarity]) -> Picture:
    examples = [each for each in similarities if each.squares]
    with chart(2.1 * len(examples), 6.6) as figure:
        for column, each in zip(figure.subplots(3, len(examples), squeeze=False).T, examples, strict=True):
            titles = ("Test picture", f"Augmented: {each.to_augmented:.2f}", f"Most alike: {each.to_nearest:.2f}")
            for axes, square, title in zip(column, each.squares, titles, strict=True):
                shared.show_square(axes, square, title)
        return as_picture(figure, "Some test pictures, with the SSIM of each pair.", "ssim")


def _leakage_section(findings: BrainFindings) -> Section | None:
    calls, leaked = findings.scores.calls, findings.leaked
    rows = [
        {
            "Test pictures": title,
            "Count": int(chosen.sum()),
            **page.estimate_cells(score_calls(calls.subset(chosen), None).overall, ["accuracy"]),
        }
        for title, chosen in {"With their group in training": leaked, "The others": ~leaked}.items()
        if chosen.any()
    ]
    caption = "Accuracy on the test pictures whose group the network has seen, and on the others."
    return Section("Leakage", [Table(caption, rows, "leakage")]) if leaked.any() else None


def _training_section(tuned: Tuned) -> Section:
    last = next((point for point in reversed(tuned.curve) if point.score is not None), None)
    row = {"Network": tuned.backbone.title, **shared.length_cells(tuned)}
    row |= {"Training accuracy": last.training_score, "Validation accuracy": last.score} if last else {}
    table = Table("The run, and its accuracy at the end.", [row], "training")
    return Section("Fine-tuning", [table, shared.convergence_figure({"": [tuned]})])
