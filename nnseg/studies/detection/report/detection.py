"""Detection: the choice of cuts and models on validation, the test cohorts, and the readers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Final

from nnseg.evaluation.detection import roc_curve
from nnseg.evaluation.groups import Group
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import Statistics, confusion_of
from nnseg.reports import comparison
from nnseg.reports.evaluation_charts import MOST_CURVES, Curve, confusion_chart, roc_chart
from nnseg.reports.evaluation_tables import STAGE_TITLES, detection_table, estimate_cell, lesion_table, patient_table
from nnseg.reports.learning import learning_curves
from nnseg.reports.page import Block, Picture, Section, Table, Text
from nnseg.runtime.durations import spell_duration
from nnseg.runtime.tables import Row
from nnseg.studies.detection.candidates import Scored
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report.cases import cohort_title

Layout = Callable[[Sequence[Statistics], Results], list[Row]]

SUBGROUPS: Final = ("site", "slice thickness")


def validation_section(findings: Findings) -> Section:
    if not findings.validated:
        return Section("Validation", [Text("There is no validation cohort, so nothing was tuned or chosen.")])
    caption = (
        "Every model on the validation cohort, after its post-processing, with 95% intervals. AUC is that "
        "of the volume "
        "before it. Dice and HD95 are means over all positives. The cuts and the models were chosen on these same "
        "cases, so these figures are optimistic."
    )
    chosen = {each.candidate.name for each in findings.finalists}
    rows = [_validation_row(each, each.candidate.name in chosen) for each in findings.validated]
    chosen_first = sorted(findings.validated, key=lambda each: each.candidate.name not in chosen)
    reasons = [{"Model": each.title, "Decision": reason} for each in chosen_first for reason in each.reasons]
    shown_count = sum(len(each.reasons) for each in findings.finalists)
    blocks = [
        Table(caption, rows, "validation"),
        *_roc_figures(findings.validated, findings, "validation_roc"),
        Table("How the post-processing was chosen.", reasons, "postprocessing", most_rows=shown_count),
        *_learning(findings),
    ]
    return Section("Validation and the choice of models", blocks)


def detection_section(findings: Findings) -> Section:
    models = findings.finalists
    caption = (
        "Case detection before and after post-processing, with 95% intervals. TP, FN, FP, TN: true and false positives "
        "and negatives. PPV, NPV: predictive values, at each cohort's share of positives."
    )
    by_patient = "The same rates with intervals from a bootstrap by patient, since patients have several scans."
    lesions = "Lesion detection before and after post-processing, with 95% intervals."
    blocks = [
        *table(caption, by_cohort(findings, "detection", detection_table), "detection"),
        *table(by_patient, by_cohort(findings, "detection", patient_table), "detection_by_patient"),
        *(_roc_figures(models, findings, "test_roc") if findings.is_tested else ()),
        _confusion_figure(findings),
        *table(
            "Case detection after post-processing, by subgroup.",
            by_subgroup(models, "detection", detection_table),
            "detection_subgroups",
        ),
        *table(lesions, by_cohort(findings, "lesion_detection", lesion_table), "lesion_detection"),
    ]
    return Section(f"Detection in the {'test cohorts' if findings.is_tested else 'validation cohort'}", blocks)


def readers_section(findings: Findings) -> Section | None:
    blocks: list[Block] = []
    for number, (cohort, found) in enumerate(findings.comparisons.items(), start=1):
        where, prefix = f" in the {cohort_title(cohort, findings)} cohort", f"cohort{number}_"
        blocks.append(Text(cohort_verdict(cohort, findings)))
        blocks += [Text(caveat, is_caveat=True) for caveat in comparison.reading_caveats(findings.readings[cohort])]
        blocks.append(comparison.readers_chart(found.readers, f"Rates{where}, with 95% intervals.", f"{prefix}readers"))
        blocks += comparison.reader_blocks(found, where=where, prefix=prefix)
    return (
        Section("Models and readers" if findings.enrolment.readers else "Models compared", blocks) if blocks else None
    )


def cohort_verdict(cohort: str, findings: Findings) -> str:
    verdict = comparison.verdict(findings.comparisons[cohort].mcnemar, by=findings.design.rules.judged_by)
    return f"The {cohort_title(cohort, findings)} cohort: {verdict}"


def table(caption: str, rows: Sequence[Row], name: str) -> list[Block]:
    return [Table(caption, rows, name)] if rows else []


def by_cohort(findings: Findings, statistics: str, layout: Layout) -> list[Row]:
    """Lay out one of each finalist's summary tables, such as "detection", cohort by cohort."""
    return [
        {"Cohort": cohort_title(cohort, findings), "Model": model.title} | row
        for cohort in findings.cohorts
        for model in findings.finalists
        if cohort in model.cohorts
        for row in _laid_out(model, model.cohorts[cohort], statistics, layout)
    ]


def by_subgroup(models: Sequence[Scored], statistics: str, layout: Layout) -> list[Row]:
    """The same after post-processing, for each site and slice thickness."""
    rows = [
        (position, {"Subgroup": group.title, "Model": model.title} | row)
        for model in models
        for position, group in enumerate(model.summary.groups)
        if group.by in SUBGROUPS
        for row in _laid_out(model, group, statistics, layout)
        if row.pop("Stage", "") != STAGE_TITLES["raw"]
    ]
    return [row for _, row in sorted(rows, key=lambda item: item[0])]


def _laid_out(model: Scored, group: Group, statistics: str, layout: Layout) -> list[dict[str, object]]:
    rows = [row for row in getattr(model.summary, statistics) if group.columns().items() <= row.items()]
    whole_cases = [row for row in rows if row["label"] == ANY]
    laid_out = layout(whole_cases or rows, model.results)
    return [{name: cell for name, cell in row.items() if name != "Group"} for row in laid_out]


def _validation_row(model: Scored, is_chosen: bool) -> Row:
    masks, cut_mm3 = model.summary.overall_segmentation() or {}, model.steps.min_volume_mm3
    rates = {
        name.capitalize(): estimate_cell(model.detection, name) for name in ("sensitivity", "specificity", "accuracy")
    }
    return {
        "Model": model.title,
        "Chosen": is_chosen,
        "Cut, mm³": cut_mm3 or "none",
        **rates,
        "AUC": estimate_cell(model.summary.detection_of(model.summary.groups[0], ANY, "raw"), "auc"),
        "Dice before": masks.get("raw_dice"),
        "Dice": estimate_cell(masks, "dice"),
        "HD95, mm": estimate_cell(masks, "hd95_mm"),
    }


def _roc_figures(models: Sequence[Scored], findings: Findings, name: str) -> Iterator[Picture]:
    """Validation gets a panel for each model, so that each cut shows. The test gets one for each cohort."""
    panels: dict[str, dict[str, Curve]] = {}
    for model in models:
        for cohort, group in model.cohorts.items():
            raw, made = (model.summary.detection_of(group, ANY, stage) for stage in ("raw", "processed"))
            if raw["positives"] and raw["negatives"]:
                scores = [score.rank(ANY, "raw", model.steps.per) for score in group.scores]
                line = roc_curve([score.has() for score in group.scores], scores)
                cut = f"cut {model.steps.min_volume_mm3:,.0f} mm³" if model.steps.min_volume_mm3 else "no cut"
                is_tuning = models is findings.validated
                panel, legend = (model.title, cut) if is_tuning else (cohort_title(cohort, findings), model.title)
                point = (1 - made["specificity"], made["sensitivity"])
                panels.setdefault(panel, {})[f"{legend}, AUC {raw['auc']:.3f}"] = Curve(line, point)
    if panels:
        score = "predicted volume" if findings.design.selection.per == "case" else "largest predicted lesion's volume"
        caption = f"ROC curves of each case's {score}. Dots mark the calls at the cut that was chosen on validation."
        yield roc_chart(panels, caption, name)


def _confusion_figure(findings: Findings) -> Picture:
    rows = {
        f"{model.title}, {cohort_title(cohort, findings)}": {
            f"{STAGE_TITLES[stage]} the filter": confusion_of(model.cohorts[cohort], ANY, stage)
            for stage in model.results.stages
        }
        for cohort in findings.cohorts
        for model in findings.finalists
        if cohort in model.cohorts
    }
    caption = "Calls against the truth, before and after the volume filter: cases, and their share of each row."
    return confusion_chart(rows, caption, "confusion")


def _learning(findings: Findings) -> Iterator[Block]:
    trained = findings.trainings
    if not trained:
        return
    rows = [
        {
            "Model": title,
            "Fold": fold,
            "Steps": record.standing.step,
            "Time": spell_duration(record.standing.seconds),
            "Spacing, mm": " × ".join(f"{mm:.3g}" for mm in record.setup.configuration.spacing_mm),
            "Patch": " × ".join(map(str, record.setup.configuration.patch_size)),
            "Batch": record.setup.configuration.batch_size,
            "Features": ", ".join(map(str, record.setup.configuration.architecture.features)),
            "Mirrored axes": len(record.setup.mirror_axes),
        }
        for title, training in trained.items()
        for fold, record in training.folds.items()
    ]
    yield Table("The training as it ran.", rows, "training")
    curves = {title: training.first.standing.curve for title, training in list(trained.items())[:MOST_CURVES]}
    yield replace(learning_curves(curves), caption="The learning curve of each model's first fold.")
