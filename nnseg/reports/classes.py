"""A classifier's scores on a page: sentences, tables, the confusion matrix, ROC curves and calibration."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Final

import numpy as np

from nnseg.evaluation.classes.calibration import BINS, reliability
from nnseg.evaluation.classes.calls import Calls
from nnseg.evaluation.classes.metrics import FEWEST_RESAMPLED, ClassScores
from nnseg.evaluation.classes.saving import Grouped
from nnseg.evaluation.detection import roc_curve
from nnseg.evaluation.groups import group_title
from nnseg.evaluation.intervals import RESAMPLES, Estimate
from nnseg.reports.charts import COLOURS, as_picture, chart, elided
from nnseg.reports.evaluation_charts import MOST_CURVES, Curve, roc_chart
from nnseg.reports.evaluation_tables import with_interval
from nnseg.reports.matrix import draw_matrix
from nnseg.reports.page import Block, Picture, Section, Table
from nnseg.runtime.tables import Row

TITLES: Final = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "ece": "ECE",
    "brier": "Brier score",
}
METHODS: Final = (
    "Each class is scored against all the others. A case that failed or has no prediction is a wrong call: it is "
    "missed, and is never a true negative. AUC, calibration and the Brier score cover the cases that have "
    "probabilities.",
    f"Intervals are 95% percentile intervals from {RESAMPLES:,} resamples of whole patients, or of cases where no "
    "patient is known. A proportion has a binomial interval instead where no patient has two cases, and where it is 0 "
    "or 1; that interval counts patients. Any other figure has none if all resamples agree, or with fewer than "
    f"{FEWEST_RESAMPLED} patients.",
    f"The expected calibration error (ECE) compares each case's largest probability with the share of right calls, in "
    f"{BINS} equal bins. It runs high on few cases. The Brier score is the mean squared error of the probabilities, "
    "from 0 to 1 for two classes and from 0 to 2 for more.",
)
_OF_GROUPS: Final = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "f1", "auc")
_MOST_PANELS: Final = 6
_FEWEST_JOINED: Final = 5
_LONGEST_NAME: Final = 24


def shown(estimate: Estimate) -> str:
    return with_interval(*astuple(estimate))


def estimate_cells(estimates: Mapping[str, Estimate], names: Iterable[str] = TITLES) -> Row:
    return {TITLES[name]: shown(estimates[name]) for name in names if name in estimates}


def subject_of_rates(calls: Calls, positive: int | None) -> str:
    return "as means over the classes" if positive is None else f"with '{calls.classes[positive]}' as positive"


def headlines(scores: ClassScores) -> list[str]:
    def figures(*names: str) -> str:
        known = [name for name in names if not math.isnan(scores.overall[name].value)]
        return ", ".join(f"{_in_sentence(TITLES[name])} {shown(scores.overall[name])}" for name in known)

    calls = scores.calls
    lines = {
        f"Classification (n = {len(calls)})": figures("accuracy", "balanced_accuracy", "mcc"),
        f"Rates, {subject_of_rates(calls, scores.positive)}": figures(
            "sensitivity", "specificity", "precision", "f1", "auc"
        ),
        "Calibration": figures("ece", "brier"),
    }
    return [f"{lead}: {text}." for lead, text in lines.items() if text]


def class_sections(scores: ClassScores, prefix: str = "") -> list[Section]:
    """`prefix` goes before the names of the saved tables and figures, which `saving.SAVED_BESIDE` lists."""
    calls = scores.calls
    sections = [
        Section("Metrics", [overall_table(scores, prefix), class_table(scores, prefix)]),
        Section("Confusion", [confusion_figure({"": calls}, prefix), confusion_table(calls, prefix)]),
        Section("ROC", roc_figures(scores, prefix)),
        Section("Calibration", calibration_figures(calls, prefix)),
    ]
    return [section for section in sections if section.blocks]


def overall_table(scores: ClassScores, prefix: str = "") -> Table:
    rows = [
        {"Metric": title, "Value (95% interval)": shown(scores.overall[name])}
        for name, title in TITLES.items()
        if not math.isnan(scores.overall[name].value)
    ]
    subject = subject_of_rates(scores.calls, scores.positive)
    caption = f"All {len(scores.calls)} cases. Precision, sensitivity, specificity, F1 and AUC are given {subject}."
    return Table(caption, rows, f"{prefix}class_metrics")


def class_table(scores: ClassScores, prefix: str = "") -> Table:
    counts = scores.calls.confusion().sum(axis=1).tolist()
    rows = [
        {"Class": name, "Cases": count, **estimate_cells(rates)}
        for name, count, rates in zip(scores.calls.classes, counts, scores.by_class, strict=True)
    ]
    return Table("Each class against all the others, with 95% intervals.", rows, f"{prefix}classes")


def group_table(grouped: Grouped) -> Table:
    rows = [
        {"Group": group_title(*group), "Cases": len(scores.calls), **estimate_cells(scores.overall, _OF_GROUPS)}
        for group, scores in grouped.items()
    ]
    return Table("Each cohort and site, with 95% intervals.", rows, "subgroups")


def confusion_table(calls: Calls, prefix: str = "") -> Table:
    counts, called = _confusion(calls)
    columns = [f"Called {name}" for name in calls.classes] + called[len(calls.classes) :]
    rows = [
        {"Truth": name, **dict(zip(columns, row, strict=True))}
        for name, row in zip(calls.classes, counts.tolist(), strict=True)
    ]
    return Table("The same counts.", rows, f"{prefix}confusion")


def confusion_figure(panels: Mapping[str, Calls], prefix: str = "", *, lead: str = "") -> Picture:
    """Draw a matrix for each of `panels`, under its key. `lead` opens the caption."""
    side_in = min(1.4 + 0.65 * len(next(iter(panels.values())).classes), 9)
    with chart((side_in + 0.6) * len(panels), side_in) as figure:
        for place, (title, calls) in enumerate(panels.items(), start=1):
            counts, called = _confusion(calls)
            names = [_short(name) for name in called]
            draw_matrix(figure.add_subplot(1, len(panels), place, title=title), counts, names[: len(counts)], names)
        return as_picture(figure, f"{lead}The calls on each true class, and their share of it.", f"{prefix}confusion")


def class_curve(scores: ClassScores, index: int) -> Curve | None:
    """Return one class's ROC curve against all others, if it has one."""
    rates, given = scores.by_class[index], scores.calls.with_probabilities()
    if given is None or math.isnan(rates["auc"].value):
        return None
    scored, probabilities = given
    point = (1 - rates["specificity"].value, rates["sensitivity"].value)
    return Curve(roc_curve(scored.truth == index, probabilities[:, index]), point)


def roc_figures(scores: ClassScores, prefix: str = "") -> list[Block]:
    classes, most = scores.calls.classes, MOST_CURVES * _MOST_PANELS
    indices = [scores.positive] if len(classes) == 2 and scores.positive is not None else range(len(classes))
    curves = [
        (f"{_short(classes[index])}: AUC {scores.by_class[index]['auc'].value:.3f}", curve)
        for index in indices[:most]
        if (curve := class_curve(scores, index))
    ]
    starts = range(0, len(curves), MOST_CURVES)
    panels = {
        f"Part {part}" if len(starts) > 1 else "": dict(curves[start : start + MOST_CURVES])
        for part, start in enumerate(starts, start=1)
    }
    which = f"The first {most} classes, each" if len(classes) > most else "Each class"
    caption = f"{which} against all the others. A dot marks the calls as they were made."
    return [roc_chart(panels, caption, f"{prefix}roc")] if curves else []


def calibration_figures(calls: Calls, prefix: str = "") -> list[Block]:
    if (given := calls.with_probabilities()) is None:
        return []
    scored, probabilities = given
    largest = reliability(probabilities.max(axis=1), probabilities.argmax(axis=1) == scored.truth)
    panels = {("Largest probability", "Share of right calls"): {"all cases": largest}}
    if len(calls.classes) <= len(COLOURS):
        panels["Probability of the class", "Share that is of the class"] = {
            _short(name): reliability(probabilities[:, index], scored.truth == index)
            for index, name in enumerate(calls.classes)
        }
    with chart(3.7 * len(panels), 3.4) as figure:
        for place, ((across, up), curves) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(1, len(panels), place, xlabel=across, ylabel=up)
            axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=0.8)
            lines = []
            for colour, curve in zip(COLOURS, curves.values(), strict=False):
                joined, areas = curve.counts >= _FEWEST_JOINED, 6 + 200 * curve.counts / len(scored)
                lines += axes.plot(curve.stated, np.where(joined, curve.observed, np.nan), color=colour, linewidth=1)
                axes.scatter(curve.stated, curve.observed, areas, colour, alpha=0.8, linewidths=0, clip_on=False)
            axes.legend(lines, list(curves), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=8)
        caption = (
            "Probabilities that mean what they say lie on the diagonal. A dot's area grows with its cases, and lines "
            f"join neighbours of {_FEWEST_JOINED} or more."
        )
        return [as_picture(figure, caption, f"{prefix}calibration")]


def _confusion(calls: Calls) -> tuple[np.ndarray, list[str]]:
    counts = calls.confusion()
    return (counts, [*calls.classes, "No call"]) if counts[:, -1].any() else (counts[:, :-1], [*calls.classes])


def _short(name: str) -> str:
    return elided(name, most=_LONGEST_NAME)


def _in_sentence(title: str) -> str:
    return title if title.isupper() or title.startswith("Brier") else title.lower()
