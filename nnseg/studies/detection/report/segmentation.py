"""Segmentation, lesion size, radiomics and the worst cases."""

from collections.abc import Iterator

from nnseg.evaluation.paired import ALL_POSITIVES, FOUND_BY_BOTH
from nnseg.reports import comparison
from nnseg.reports.evaluation import worst_section
from nnseg.reports.evaluation_tables import agreement_table, segmentation_table
from nnseg.reports.page import Block, Section, Table, Text
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report.cases import cohort_title
from nnseg.studies.detection.report.detection import by_cohort, by_subgroup, table

_MISSES = "A miss has Dice 0, and its distances count as the image's diagonal."


def segmentation_section(findings: Findings) -> Section:
    caption = (
        f"Segmentation over all positives, after post-processing: means with 95% intervals, and medians. {_MISSES}"
    )
    sizes = (
        "Bland-Altman agreement of lesion size, prediction minus reference, over the matched lesions: the bias and the "
        "95% limits of agreement, each with its 95% interval."
    )
    subgroups = by_subgroup(findings.finalists, "segmentation", segmentation_table)
    overall = [*table(caption, by_cohort(findings, "segmentation", segmentation_table), "segmentation")]
    overall += _paired(findings, ALL_POSITIVES, _MISSES)
    found = list(_paired(findings, FOUND_BY_BOTH, "This leaves out the hardest cases, and so flatters both models."))
    blocks = [
        *(found + overall if findings.design.rules.leads_with_found_cases else overall + found),
        *table("Segmentation over all positives, by subgroup.", subgroups, "segmentation_subgroups"),
        *table(sizes, by_cohort(findings, "agreement", agreement_table), "size_agreement"),
    ]
    return Section("Segmentation", blocks or [Text("No scored case has a reference outline.")])


def radiomics_section(findings: Findings) -> Section | None:
    runs = findings.stability.runs
    if not runs:
        problem = findings.stability.problem
        return Section("Radiomics", [Text(problem, is_caveat=True)]) if problem else None
    main, first = next(iter(runs.items()))
    rows = [{"Mask sets": sets, **row} for sets, run in runs.items() for row in run.summary]
    caption = (
        f"Features whose {findings.design.radiomics.icc_form} passes the threshold, over the scored cohorts' positives "
        "that every model found. Models can agree with each other and share an error, which only the reference shows."
    )
    details = [block for section in first.sections[:3] for block in section.blocks]
    details += [section.blocks[0] for section in first.sections[3:4]]  # How many features merely follow volume.
    where = (
        f"The rest of this section compares {main}. The folder radiomics/ holds each comparison's own page and tables."
    )
    return Section("Radiomics", [*table(caption, rows, "radiomics"), Text(where), *details])


def worst_sections(findings: Findings) -> list[Section]:
    return [
        Section(f"Worst cases of {each.title}", worst_section(each.evaluation.worst_cases).blocks)
        for each in findings.finalists
    ]


def _paired(findings: Findings, over: str, remark: str) -> Iterator[Block]:
    is_labelled = len(findings.finalists[0].results.structures) > 1
    rows = [
        {"Cohort": cohort_title(row["cohort"], findings), "First": row["first"], "Second": row["second"]}
        | ({"Label": row["label"]} if is_labelled else {})
        | comparison.paired_cells(row)
        for row in findings.paired
        if row["over"] == over and row["n"]
    ]
    cases = over if over == ALL_POSITIVES else "the cases that both models found"
    caption = (
        f"The models compared over {cases}. The difference is the mean of first minus second. p is from Wilcoxon's "
        f"signed-rank test, which gives a few large differences less weight than the mean does. {remark}"
    )
    if rows:
        yield Table(caption, rows, f"paired_{over.replace(' ', '_')}")
