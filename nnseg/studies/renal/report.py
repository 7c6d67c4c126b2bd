"""The renal study's page: its main figures in sentences, its flaws and its methods."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from nnseg.reports.classes import METHODS, TITLES, shown, subject_of_rates
from nnseg.reports.page import Text, format_cell
from nnseg.runtime.tables import write_csv
from nnseg.studies.classes import report as shared
from nnseg.studies.classes.tuning import describe_tuning
from nnseg.studies.page import Report, joined
from nnseg.studies.renal import sections
from nnseg.studies.renal.classifiers import CLASSIFIERS, METRICS
from nnseg.studies.renal.findings import RenalFindings, features_title, lead_over, trial_title
from nnseg.studies.renal.threshold import WHITE
from nnseg.studies.renal.trials import RAW

_PAPER: Final = "“A framework to distinguish healthy/cancer renal CT images using the fused deep features”"
_FLAWS: Final = (
    "Slices are split at random, so neighbouring slices of one patient lie in training and in test. The section on "
    "leakage shows what that adds.",
    "The best fold is reported, not the mean. Each table gives the mean accuracy beside it.",
    "The best classifier is chosen on the same folds that it is reported on. The paper also chose the two backbones "
    "to fuse that way.",
    "Features are ranked, and the threshold is set, on all pictures, the held-out ones included.",
    "The paper gives no intervals. Those here count each picture as independent, and are too narrow.",
)


def report_of(findings: RenalFindings) -> Report:
    pictures = findings.pictures
    return Report(
        paper=_PAPER,
        headlines=list(_headlines(findings)),
        caveats=[*_caveats(findings), *shared.caveats(pictures, findings.backbones, findings.tuned)],
        flaws=_FLAWS,
        sections=[
            sections.leakage_section(findings),
            shared.data_section(pictures, findings.backbones),
            sections.filter_section(findings),
            sections.backbone_section(findings),
            sections.classifier_section(findings),
            sections.tuning_section(findings),
        ],
        methods=[Text(paragraph) for paragraph in _methods(findings)],
        failures=[*pictures.failures, *(failure for run in findings.tuned for failure in run.failures)],
    )


def save_scores(folder: Path, findings: RenalFindings) -> None:
    """Write every fold's metrics at full precision, and where each picture fell and how the main trial called it."""
    pictures, both, rows = findings.pictures, findings.trials, []
    cases = pictures.rows()
    for way, trials in {"random": both.random, "grouped": both.grouped}.items():
        for trial, result in trials.results.items():
            lead = {"split": way, "pictures": trial.variant, "features": "+".join(trial.backbones)}
            lead["classifier"] = trial.classifier
            rows += [lead | {"fold": at} | metrics for at, metrics in enumerate(result.by_fold)]
        main = trials.results[both.main]
        for row, fold, called in zip(pictures.pool, main.folding.folds.tolist(), main.calls.predicted, strict=True):
            cases[row] |= {f"{way}_fold": fold, f"{way}_predicted": pictures.classes[called]}
    write_csv(folder / "folds.csv", rows)
    write_csv(folder / "pictures.csv", cases)


def _headlines(findings: RenalFindings) -> Iterator[str]:
    both, leading = findings.trials, findings.leading
    result, raw = (findings.own.results[trial] for trial in (leading, leading._replace(variant=RAW)))
    figures = ", ".join(f"{TITLES[name]} {format_cell(findings.reported(result)[name])}" for name in METRICS)
    which = f"mean of {findings.fold_count} grouped" if findings.is_sound else f"best of {findings.fold_count} random"
    subject = subject_of_rates(result.calls, findings.pictures.positive)
    yield f"{trial_title(leading)}, the {which} folds, {subject}: {figures}."
    yield (
        f"The mean accuracy of the folds is {sections.spread(result, 'accuracy')} with the filter, and "
        f"{sections.spread(raw, 'accuracy')} without it. Over all pictures the filter changes it by "
        f"{shown(lead_over(result, raw))}. The best fold has {result.best['accuracy']:.3f}."
    )
    random, grouped = both.random.results[both.main], both.grouped.results[both.main]
    yield (
        f"Leakage: over all held-out pictures, {CLASSIFIERS[both.main.classifier].title} scores "
        f"{random.right.mean():.3f} on random folds and {shown(sections.accuracy_of(grouped))} on grouped ones, so "
        f"{shown(lead_over(random, grouped))} of its accuracy is leakage. The nearest thumbnail, with no network, "
        f"scores {both.random.thumbnails.right.mean():.3f} and {both.grouped.thumbnails.right.mean():.3f}."
    )


def _caveats(findings: RenalFindings) -> Iterator[str]:
    pictures = findings.pictures
    if findings.filtering.threshold == WHITE:
        yield "The filter removes nothing, as no threshold below white was given or found. Give one as renal.threshold."
    if tested := len(pictures.cases) - len(pictures.pool):
        yield f"The data's own {tested} test pictures test the fine-tuned networks, and are in no fold."


def _methods(findings: RenalFindings) -> Iterator[str]:
    filtering, is_sound = findings.filtering, findings.is_sound
    yield shared.describe_pictures(findings.pictures)
    source = "the training set" if is_sound else "all pictures"
    found = f"the bottom of the deepest valley in the brighter half of the histogram of {source}; it uses no label"
    yield (
        f"The filter set every pixel above the grey level {filtering.threshold} to 0, after resizing. The paper finds "
        f"its threshold by hand, and does not state it. Here it was {'given' if filtering.is_given else found}."
    )
    yield (
        "The paper does not say which layer gives its 1,000 deep features. Here they are the 1,000 ImageNet outputs of "
        "each backbone before fine-tuning, so that no fold's features have seen its labels. For the fusion of "
        f"{features_title(findings.trials.main.backbones)}, each backbone's features were ranked by their mean value "
        f"over {'the training pictures of each fold' if is_sound else 'all pictures'}, and the top halves were joined."
    )
    yield (
        "The classifiers are scikit-learn's, on features standardised by each fold's training pictures: "
        f"{joined(f'{each.title} ({each.settings})' for each in CLASSIFIERS.values())}. The paper gives no settings, "
        f"and none was tuned. The {findings.fold_count} folds are balanced for the classes. A best fold is the most "
        "accurate one. In a mean over folds, a metric that is undefined counts as 0."
    )
    yield describe_tuning(findings.tuned)
    yield f"{METHODS[1]} Here a patient is a group, and on random folds each picture counts as one."
