"""The sections of an evaluation's page. `prefix` goes before the names of their tables and figures."""

from collections.abc import Sequence
from typing import Final

from nnseg.evaluation.caveats import find_caveats
from nnseg.evaluation.groups import ALL
from nnseg.evaluation.intervals import RESAMPLES
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import MEAN, Statistics, Summary
from nnseg.imaging.units import MILLIMETRES, Units
from nnseg.reports import evaluation_tables as tables
from nnseg.reports.page import Block, Gallery, Items, Picture, Section, Table, Text
from nnseg.runtime.errors import Failure
from nnseg.runtime.tables import Row

# Every table and figure that the sections may save beside the page, with no prefix.
SAVED_BESIDE: Final = (
    *(f"tables/{name}.csv" for name in ("segmentation", "case_detection", "case_detection_by_patient")),
    *(f"tables/{name}.csv" for name in ("lesion_detection", "size_agreement", "failures")),
    *(f"figures/{name}.svg" for name in ("roc", "confusion", "froc", "bland_altman_[1-9]")),
)
_MOST_LABELS_BY_GROUP: Final = 4  # Past this, the page gives each label only for all cases; the files hold the rest.


def headlines(results: Results, summary: Summary) -> list[str]:
    """Return the main figures as sentences."""
    whole, stage = summary.groups[0], results.stages[-1]
    cases, lesions = summary.detection_of(whole, ANY, stage), summary.lesion_detection_of(whole, ANY, stage)
    lines = [f"Cases: {cases['cases']}, of which {cases['positives']} positive and {cases['negatives']} negative."]
    if results.steps is not None:
        lines.append(f"Post-processing: {'; '.join(results.steps) or 'none'}. These figures are taken after it.")
    if (masks := summary.overall_segmentation()) is not None:
        labels = ", mean of the labels" if masks["label"] == MEAN else ""
        missed = sum(
            row["missed"] for row in summary.segmentation if row["group_by"] == ALL and row["label"] in results.names
        )
        penalty = f", with each miss counted as the image's diagonal (misses: {missed})" if missed else ""
        figures = _figures(masks, dice="Dice", hd95_mm="HD95")
        lines.append(results.units.say(f"Segmentation (n = {masks['cases']}{labels}): mean {figures} mm{penalty}."))
    rates = _figures(cases, sensitivity="sensitivity", specificity="specificity", accuracy="accuracy")
    area = _figures(summary.detection_of(whole, ANY, "raw"), auc="AUC" if stage == "raw" else "AUC of the raw masks")
    lines.append(f"Case detection (n = {cases['cases']}): {', '.join(filter(None, [rates, area]))}.")
    if figures := _figures(
        lesions, f1="F1", false_positives_per_scan=results.units.say("false positives for each scan")
    ):
        lines.append(f"Lesion detection ({lesions['true_positives']} of {lesions['lesions']} found): {figures}.")
    return lines


def summary_section(results: Results, summary: Summary, notes: Sequence[str] = ()) -> Section:
    caveats = [Text(caveat, is_caveat=True) for caveat in [*notes, *find_caveats(results, summary)]]
    return Section("Summary", [Items(headlines(results, summary)), Text("Brackets hold 95% intervals."), *caveats])


def segmentation_section(results: Results, summary: Summary, prefix: str = "") -> Section:
    stage = "" if results.steps is None else " after post-processing"
    caption = (
        f"Segmentation{stage}, over the cases whose reference has the label: means with 95% intervals, and medians. "
        "A missed label has Dice 0, and its distances count as the image's diagonal. "
        f"Surface Dice is at {results.metrics.tolerance_mm:g} mm."
    )
    caption = results.units.say(caption)
    rows = tables.segmentation_table(_shown(summary.segmentation, results), results)
    return Section(
        "Segmentation", _table(caption, rows, f"{prefix}segmentation") or [Text("No reference has a label.")]
    )


def detection_section(results: Results, summary: Summary, prefix: str = "") -> Section:
    # A label that every case has, or none, is a matter of segmentation.
    telling = {row["label"] for row in summary.detection if row["positives"] and row["negatives"]} | {ANY}
    rows = [row for row in _shown(summary.detection, results) if row["label"] in telling]
    caption = (
        "Case detection, with 95% intervals. TP, FN, FP, TN: true and false positives and negatives. "
        f"PPV, NPV: predictive values, at the share of positives in each group.{_stage_note(results)}"
    )
    by_patient = "The same rates with intervals from a bootstrap by patient, since patients have several cases."
    blocks = [
        *_table(caption, tables.detection_table(rows, results), f"{prefix}case_detection"),
        *_table(by_patient, tables.patient_table(rows, results), f"{prefix}case_detection_by_patient"),
    ]
    if _has_charts(results):
        from nnseg.reports.evaluation_figures import confusion_figures, roc_figures

        blocks += [*roc_figures(results, summary, prefix), *confusion_figures(results, summary, prefix)]
    return Section("Case detection", blocks)


def lesion_section(results: Results, summary: Summary, prefix: str = "") -> Section:
    rows = tables.lesion_table(_shown(summary.lesion_detection, results), results)
    blocks = _table(f"Lesion detection, with 95% intervals.{_stage_note(results)}", rows, f"{prefix}lesion_detection")
    if _has_charts(results):
        from nnseg.reports.evaluation_figures import froc_figures

        blocks += froc_figures(results, summary, prefix)
    return Section("Lesion detection", blocks)


def agreement_section(results: Results, summary: Summary, prefix: str = "") -> Section:
    caption = (
        "Bland-Altman agreement of lesion size, prediction minus reference: the bias and the 95% limits of agreement, "
        "each with its 95% interval. It covers matched lesions only, so missed and false ones do not show here."
    )
    rows = [row for row in _shown(summary.agreement, results) if row["group_by"] in (ALL, "cohort") and row["n"] > 1]
    blocks = _table(caption, tables.agreement_table(rows, results), f"{prefix}size_agreement")
    if blocks and _has_charts(results):
        from nnseg.reports.evaluation_figures import agreement_figures

        blocks += agreement_figures(results, prefix)
    return Section("Lesion size", blocks or [Text("Agreement needs two matched lesions of one label.")])


def worst_section(pictures: Sequence[Picture], units: Units = MILLIMETRES) -> Section:
    where = ", in the slice where they differ most. Letters mark the patient's right, anterior and superior sides"
    text = (
        "The lowest Dice, then the largest false positives. Blue outlines the reference and orange the prediction"
        f"{'' if units.in_pixels else where}."
    )
    return Section(
        "Worst cases", [Text(text), Gallery(pictures)] if pictures else [Text("No case has an error to show.")]
    )


def failure_section(failures: Sequence[Failure], prefix: str = "") -> Section:
    rows = [{"Case": failure.case, "Why": failure.message} for failure in failures]
    return Section("Failures", _table("Cases that could not be scored as they are.", rows, f"{prefix}failures"))


def methods_section(results: Results) -> Section:
    return Section("Methods", [Text(paragraph) for paragraph in describe_methods(results)])


def describe_methods(results: Results) -> list[str]:
    metrics = results.metrics
    hd95 = {
        "directed": "the larger of the two directed 95th percentiles of the distances between boundary voxels",
        "pooled": "the 95th percentile of the distances between boundary voxels, both directions pooled (MedPy's form)",
    }[metrics.hd95]
    score = "total predicted volume" if results.per == "case" else "largest predicted lesion's volume"
    overlap = f"an intersection over union of at least {metrics.lesion_iou:g}" if metrics.lesion_iou else "any overlap"
    proportions = tables.INTERVAL_TITLES[metrics.intervals]
    regions = "".join(f" {name} is labels {', '.join(map(str, of))} together." for name, of in results.regions.items())
    sizes = (
        "Pictures have no spacing, so distances and areas are in pixels (px)."
        if results.units.in_pixels
        else "Length runs from head to foot, width from left to right, and height from front to back. "
        "Slice thickness is the step between slices."
    )
    surfaces, *others = [
        f"HD95 is {hd95}. Surface Dice is the share of both boundaries' voxels within {metrics.tolerance_mm:g} mm of "
        f"the other boundary, and the mean surface distance is taken over the same voxels.",
        f"A case is called positive if its mask is not empty, and AUC ranks cases by their {score}. A lesion is a "
        f"fully connected component of one label. Lesions are matched one to one, by {overlap}. The FROC score is the "
        f"mean sensitivity at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false positives for each scan. {sizes}",
        f"Proportions of cases have {proportions} 95% intervals, and Bland-Altman figures have t intervals. All others "
        f"are percentile intervals from {RESAMPLES:,} bootstrap resamples of whole patients; a case with no known "
        "patient counts as a patient of its own.",
    ]
    return [results.units.say(surfaces) + regions, *map(results.units.say, others)]


def _figures(row: Statistics, **titles: str) -> str:
    cells = {title: tables.estimate_cell(row, name) for name, title in titles.items()}
    return ", ".join(f"{title} {cell}" for title, cell in cells.items() if cell[0].isdigit())


def _stage_note(results: Results) -> str:
    return "" if results.steps is None else " Stage: before or after post-processing."


def _shown(rows: Sequence[Statistics], results: Results) -> list[Statistics]:
    if len(results.structures) <= _MOST_LABELS_BY_GROUP:
        return list(rows)
    totals = [row for row in rows if row["label"] in (ANY, MEAN)]
    return totals + [row for row in rows if row["label"] not in (ANY, MEAN) and row["group_by"] == ALL]


def _table(caption: str, rows: Sequence[Row], name: str) -> list[Block]:
    return [Table(caption, rows, name)] if rows else []


def _has_charts(results: Results) -> bool:
    """One case fills no chart, and importing matplotlib would take longer than scoring it."""
    return len(results.scores) > 1
