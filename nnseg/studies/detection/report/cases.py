"""Who was studied: the flow of cases, and the cohorts' characteristics."""

import math
from collections.abc import Sequence
from typing import Final

from nnseg.datasets.cells import CellError, is_blank, parse_numbers
from nnseg.datasets.cohorts import TRAIN, VALIDATION
from nnseg.datasets.table import column_key
from nnseg.evaluation.description import Groups, describe_categories, describe_numbers
from nnseg.evaluation.scoring import CaseScore
from nnseg.reports.charts import as_picture, chart
from nnseg.reports.page import Picture, Section, Table, Text
from nnseg.runtime.tables import Row
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.stability import found_by_all
from nnseg.studies.enrolment import Enrolled

_USUAL_COLUMNS: Final = ("age", "sex")
_MOST_CATEGORIES: Final = 20
_MOST_CODES: Final = 5  # Numbers with no more values than this, such as a stage or a thickness, are categories.
_ALL: Final = "all cases"


def cases_section(findings: Findings) -> Section:
    enrolled = [findings.surveyed[case.name] for case in findings.enrolment.cases]
    cohorts = {
        cohort_title(cohort, findings): [at for at, each in enumerate(enrolled) if each.case.cohort == cohort]
        for cohort in findings.enrolment.cohorts
    }
    groups = {_ALL: range(len(enrolled)), **cohorts} if len(cohorts) > 1 else cohorts
    flow = [_flow_row(name, [enrolled[at] for at in members]) for name, members in groups.items()]
    rows, left_out = _characteristics(enrolled, groups, findings.design.data.describe)
    caption = (
        "The cohorts, by scan. A number is given as mean ± SD where the Shapiro-Wilk test finds no cohort to depart "
        "from normal, and else as median (IQR)."
    )
    counts = {"characteristic": "scans", **{name: len(members) for name, members in groups.items()}}
    if flow[0]["Scans"] == flow[0]["Patients"]:
        flow = [{name: cell for name, cell in row.items() if not name.startswith("Patients with")} for row in flow]
    return Section(
        "Cases",
        [
            _flow_chart(flow[-len(cohorts) :], findings),
            Table("The flow of cases.", flow, "case_flow"),
            Table(caption, [counts, *rows], "cohorts"),
            *(Text(text, is_caveat=True) for text in left_out),
        ],
    )


def cohort_title(cohort: str, findings: Findings) -> str:
    if cohort == VALIDATION:
        return "cross-validation" if len(findings.trained_folds) > 1 else VALIDATION
    return "training" if cohort == TRAIN else cohort if "test" in cohort.casefold() else f"{cohort} test"


def _flow_row(cohort: str, members: Sequence[Enrolled]) -> Row:
    def patients(chosen: Sequence[Enrolled]) -> int:
        return len({CaseScore(case=each.case).patient for each in chosen})

    positives, negatives = ([each for each in members if each.is_positive is side] for side in (True, False))
    row = {"Cohort": cohort, "Scans": len(members), "Patients": patients(members)}
    row |= {"Positive": len(positives), "Negative": len(negatives)}
    row |= {"Patients with a positive scan": patients(positives), "Patients with a negative scan": patients(negatives)}
    dates = [each.case.date for each in members if each.case.date]
    return row | ({"Period": f"{min(dates):%Y-%m} to {max(dates):%Y-%m}"} if dates else {})


def _flow_chart(cohorts: Sequence[Row], findings: Findings) -> Picture:
    usable, excluded = len(findings.enrolment.cases), len(findings.enrolment.failures)
    found = found_by_all(findings.finalists)
    who = {1: "the model", 2: "both models"}.get(len(findings.finalists), "every model")
    with chart(max(7, 2.2 * len(cohorts)), 3.6) as figure:
        axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1))
        axes.set_axis_off()

        def box(text: str, place: tuple[float, float], below: tuple[float, float] | None = None) -> None:
            axes.text(
                *place, text, ha="center", va="center", bbox={"boxstyle": "round,pad=0.5", "facecolor": "#eef3f8"}
            )
            if below:
                turn = place[1] if place[1] > 0.7 else (below[1] + place[1]) / 2 + 0.04
                axes.plot(
                    [below[0], below[0], place[0], place[0]], [below[1], turn, turn, place[1]], "k", linewidth=0.8
                )

        box(f"{usable + excluded} scans listed", (0.5, 0.95))
        box(f"{excluded} excluded: files or rows\nthat cannot be used", (0.82, 0.83), (0.5, 0.95))
        box(f"{usable} scans studied", (0.5, 0.7), (0.5, 0.95))
        for position, (cohort, row) in enumerate(zip(findings.enrolment.cohorts, cohorts, strict=True)):
            across = (position + 0.5) / len(cohorts)
            counts = (
                f"{row['Scans']} scans, {row['Patients']} patients\n{row['Positive']} positive, "
                f"{row['Negative']} negative"
            )
            box(f"{str(row['Cohort'])[:30]}\n{counts}", (across, 0.4), (0.5, 0.7))
            if cohort in findings.cohorts:
                count = sum(findings.surveyed[name].case.cohort == cohort for name in found)
                box(f"{count} outlined positives\nfound by {who}", (across, 0.09), (across, 0.4))
        return as_picture(figure, "The flow of cases through the study.", "case_flow")


def _characteristics(
    enrolled: Sequence[Enrolled], groups: Groups, wanted: Sequence[str] | None
) -> tuple[list[dict[str, str]], list[str]]:
    """Return the table's rows, and why any column is not in it."""
    rows = describe_categories("status", ["positive" if each.is_positive else "negative" for each in enrolled], groups)
    cells = [{column_key(name): text for name, text in each.case.columns.items()} for each in enrolled]
    columns = {name: [row.get(column_key(name), "") for row in cells] for name in _USUAL_COLUMNS if wanted is None}
    columns |= {name: [row.get(column_key(name), "") for row in cells] for name in wanted or ()}
    columns["site"] = [each.case.site or "" for each in enrolled]
    columns["slice thickness in mm"] = [
        "" if math.isnan(each.slice_mm) else f"{each.slice_mm:.3g}" for each in enrolled
    ]
    left_out = []
    for name, texts in columns.items():
        try:
            rows += _described(name, texts, groups)
        except CellError as error:
            cell = f"'{texts[error.index]}' of {enrolled[error.index].case.name}"
            left_out.append(f"The column {name} is not described: it has too many values to count, and {cell} {error}")
    positives = {name: [at for at in members if enrolled[at].is_positive] for name, members in groups.items()}
    volumes_ml = [each.volume_mm3 / 1000 for each in enrolled]
    return rows + describe_numbers("reference volume of the positives in mL", volumes_ml, positives), left_out


def _described(name: str, texts: Sequence[str], groups: Groups) -> list[dict[str, str]]:
    given = [None if is_blank(text) else text for text in texts]
    distinct = len({text.casefold() for text in given if text})
    if not distinct:
        return []
    if name != "site" and (distinct > _MOST_CODES or column_key(name) == "age"):
        try:
            return describe_numbers(name, parse_numbers(texts, usual_point="."), groups)
        except CellError:
            if distinct > _MOST_CATEGORIES:
                raise
    return describe_categories(name, given, groups)
