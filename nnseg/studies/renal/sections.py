"""The renal study's results as tables and figures."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from nnseg.evaluation.classes.calls import Calls
from nnseg.evaluation.classes.metrics import score_calls
from nnseg.evaluation.intervals import Estimate
from nnseg.reports.classes import TITLES, class_curve, confusion_figure, estimate_cells, shown, subject_of_rates
from nnseg.reports.evaluation_charts import Curve, roc_chart
from nnseg.reports.page import Block, Picture, Section, Table, Text
from nnseg.runtime.tables import Row
from nnseg.studies.classes.backbones import backbone_title
from nnseg.studies.classes.report import convergence_figure, length_cells
from nnseg.studies.renal import figures
from nnseg.studies.renal.classifiers import CLASSIFIERS, METRICS, NEAREST, CrossValidated
from nnseg.studies.renal.findings import RenalFindings, features_title, lead_over, trial_title
from nnseg.studies.renal.trials import VARIANTS, Trial

_PANEL_TITLES: Final = {variant: f"{variant.capitalize()} pictures" for variant in VARIANTS}


def accuracy_of(result: CrossValidated) -> Estimate:
    return score_calls(result.calls, result.folding.positive).overall["accuracy"]


def leakage_section(findings: RenalFindings) -> Section:
    both = findings.trials
    trials = {each.title: both.main._replace(classifier=name) for name, each in CLASSIFIERS.items()}
    pairs = {title: (both.random.results[trial], both.grouped.results[trial]) for title, trial in trials.items()}
    pairs[NEAREST.title] = (both.random.thumbnails, both.grouped.thumbnails)
    rows = [
        {
            "Classifier": title,
            "Random folds": shown(accuracy_of(random)),
            "Grouped folds": shown(accuracy_of(grouped)),
            "Leakage": shown(lead_over(random, grouped)),
        }
        for title, (random, grouped) in pairs.items()
    ]
    explained = (
        f"On random folds, {both.random.leaked_share:.0%} of the held-out pictures have one of their own group in "
        "training, so a classifier can be right by knowing the patient. On grouped folds none has. The nearest "
        "thumbnail needs no network: it gives each picture the class of the most alike one in training."
    )
    caption = "Accuracy over all held-out pictures, on the fused features of the filtered pictures. Leakage is the gap."
    accuracies = {title: (random.right.mean(), grouped.right.mean()) for title, (random, grouped) in pairs.items()}
    truth = both.grouped.thumbnails.calls.truth
    chart = figures.leakage_figure(accuracies, np.bincount(truth).max() / len(truth))
    return Section("Leakage", [Text(explained), _ladder(findings), Table(caption, rows, "leakage"), chart])


def filter_section(findings: RenalFindings) -> Section:
    filtering = findings.filtering
    removed = filtering.counts[filtering.threshold + 1 :].sum() / max(1, filtering.counts[1:].sum())
    text = (
        f"Pixels brighter than {filtering.threshold} turn black. That is {removed:.1%} of all that were not black. "
        f"The threshold was {'given' if filtering.is_given else 'found from the histogram'}."
    )
    return Section(
        "The threshold filter",
        [Text(text), figures.filter_figure(filtering.examples, filtering.counts, filtering.threshold)],
    )


def backbone_section(findings: RenalFindings) -> Section:
    results = findings.own.results
    trials = [trial for trial in results if trial.classifier == "softmax" and not trial.backbones[1:]]
    rows = [
        {"Pictures": trial.variant, "Backbone": features_title(trial.backbones), **_cells(findings, results[trial])}
        for trial in trials
    ]
    glyphs = {
        variant: {
            features_title(trial.backbones): findings.reported(results[trial])
            for trial in trials
            if trial.variant == variant
        }
        for variant in VARIANTS
    }
    caption = f"The softmax on each backbone's deep features. {_basis(findings)}"
    figure = figures.glyph_figure(glyphs, "The same table as glyphs.")
    return Section("Each backbone's features", [Table(caption, rows, "backbone_features"), figure])


def classifier_section(findings: RenalFindings) -> Section:
    results, fused = findings.own.results, findings.trials.main.backbones
    rows: list[Row] = []
    webs: dict[str, dict[str, dict[str, figures.Figures]]] = {variant: {} for variant in VARIANTS}
    for variant in VARIANTS:
        for names in (fused[:1], fused[1:], fused):
            title = features_title(names)
            of_each = {each.title: results[Trial(names, variant, name)] for name, each in CLASSIFIERS.items()}
            webs[variant][title] = {name: findings.reported(result) for name, result in of_each.items()}
            rows += [
                {"Pictures": variant, "Features": title, "Classifier": name, **_cells(findings, result)}
                for name, result in of_each.items()
            ]
    return Section(
        "Single and fused features",
        [
            Table(f"Six classifiers on each set of features. {_basis(findings)}", rows, "classifiers"),
            figures.spider_figure(webs, "The same table as spider plots."),
            _fold_table(findings),
            *_confusion_and_roc(findings),
        ],
    )


def tuning_section(findings: RenalFindings) -> Section:
    rows = [
        {
            "Pictures": run.variant,
            "Network": run.backbone.title,
            **length_cells(run),
            **estimate_cells(score_calls(run.calls, findings.pictures.positive).overall, METRICS),
        }
        for run in findings.tuned
    ]
    panels = {title: [run for run in findings.tuned if run.variant == name] for name, title in _PANEL_TITLES.items()}
    caption = (
        f"What the stages of the fine-tuned {backbone_title(findings.trials.main.backbones[0])} make of one filtered "
        "test picture: the most varied channels of each, each scaled from black to white."
    )
    return Section(
        "Fine-tuning",
        [
            Table("Each fine-tuned network, with its own softmax, on the test set.", rows, "training"),
            convergence_figure(panels),
            figures.activation_figure(findings.activations, caption),
        ],
    )


def _ladder(findings: RenalFindings) -> Table:
    both = findings.trials
    random, grouped = both.random.results[both.main], both.grouped.results[both.main]
    best, named = (CLASSIFIERS[trial.classifier].title for trial in (findings.papers_choice, both.main))
    steps = {
        f"As in the paper: random folds, the best classifier ({best}) and its best fold": both.random.results[
            findings.papers_choice
        ].best["accuracy"],
        f"The classifier named beforehand ({named}), and its best fold": random.best["accuracy"],
        "The mean of the folds, not the best": random.values("accuracy").mean(),
        "Features ranked without the held-out fold": both.ranked_inside.values("accuracy").mean(),
        "Folds that keep each group on one side: the sound figure": grouped.values("accuracy").mean(),
    }
    values = list(steps.values())
    rows = [
        {"Step": step, "Accuracy": value, "Change": f"{value - before:+z.3f}" if at else None}
        for at, (step, value, before) in enumerate(zip(steps, values, [0, *values], strict=False))
    ]
    return Table("From the paper's figure to a sound one. Each row mends one more flaw.", rows, "flaws")


def _basis(findings: RenalFindings) -> str:
    which = "mean ± SD of" if findings.is_sound else "best of"
    subject = subject_of_rates(findings.own.thumbnails.calls, findings.pictures.positive)
    way = "grouped" if findings.is_sound else "random"
    return f"Figures are the {which} {findings.fold_count} {way} folds, {subject}."


def spread(result: CrossValidated, metric: str) -> str:
    values = result.values(metric)
    return f"{values.mean():z.3f}\u00a0±\u00a0{values.std(ddof=1):.3f}"


def _cells(findings: RenalFindings, result: CrossValidated) -> Row:
    if findings.is_sound:
        return {**{TITLES[name]: spread(result, name) for name in METRICS}, "Best fold": result.best["accuracy"]}
    return {**{TITLES[name]: result.best[name] for name in METRICS}, "Mean accuracy": spread(result, "accuracy")}


def _fold_table(findings: RenalFindings) -> Table:
    result = findings.own.results[findings.leading]
    rows: list[Row] = [
        {"Fold": f"{at} (best)" if at == result.best_fold else at, "Pictures": int(held.sum())}
        | {TITLES[name]: fold[name] for name in METRICS}
        for at, (held, fold) in enumerate(zip(result.folding.held_out, result.by_fold, strict=True))
    ]
    rows.append({"Fold": "mean", **{TITLES[name]: spread(result, name) for name in METRICS}})
    pooled = estimate_cells(score_calls(result.calls, result.folding.positive).overall, METRICS)
    rows.append({"Fold": "pooled", "Pictures": len(result.calls), **pooled})
    return Table(f"Each fold of {trial_title(findings.leading)}.", rows, "folds")


def _shown_calls(findings: RenalFindings, trial: Trial) -> Calls:
    result = findings.own.results[trial]
    return result.calls if findings.is_sound else result.calls.subset(result.folding.held_out[result.best_fold])


def _confusion_and_roc(findings: RenalFindings) -> Iterator[Block]:
    leading = findings.leading
    over = "all held-out pictures" if findings.is_sound else "the best fold of each"
    panels = {title: _shown_calls(findings, leading._replace(variant=name)) for name, title in _PANEL_TITLES.items()}
    yield confusion_figure(panels, lead=f"{CLASSIFIERS[leading.classifier].title} on the fused features, over {over}. ")
    yield _roc_figure(findings, over)


def _roc_figure(findings: RenalFindings, over: str) -> Picture:
    pictures = findings.pictures
    index = pictures.positive or 0
    panels: dict[str, dict[str, Curve]] = {title: {} for title in _PANEL_TITLES.values()}
    for variant, title in _PANEL_TITLES.items():
        for name, learner in CLASSIFIERS.items():
            scores = score_calls(_shown_calls(findings, Trial(findings.leading.backbones, variant, name)), index)
            if curve := class_curve(scores, index):
                panels[title][f"{learner.title}: AUC {scores.overall['auc'].value:.3f}"] = curve
    caption = f"ROC curves for '{pictures.classes[index]}' on the fused features, over {over}. A dot marks the calls."
    return roc_chart(panels, caption, "roc")
