"""A study's main figures as sentences, and what its reader must know before trusting them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from nnseg.datasets.cohorts import TRAIN
from nnseg.evaluation.caveats import find_caveats
from nnseg.evaluation.groups import ALL
from nnseg.evaluation.paired import ALL_POSITIVES, FOUND_BY_BOTH
from nnseg.evaluation.scoring import ANY, CaseScore
from nnseg.evaluation.summary import MEAN
from nnseg.reports import comparison
from nnseg.reports.evaluation_tables import estimate_cell
from nnseg.reports.page import format_cell
from nnseg.runtime.tables import Row
from nnseg.studies.detection.candidates import Scored
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report.cases import cohort_title
from nnseg.studies.detection.report.detection import SUBGROUPS, cohort_verdict
from nnseg.studies.page import joined, spanned


def main_rows(findings: Findings) -> list[Row]:
    """One row for each cohort and chosen model."""
    return [
        {"Cohort": cohort_title(cohort, findings), "Model": model.title, **_main_figures(model, cohort, findings)}
        for cohort in findings.cohorts
        for model in findings.finalists
        if cohort in model.cohorts
    ]


def spell_row(row: Row) -> str:
    (_, cohort), (_, model), *figures = row.items()
    return f"{model}, {cohort}: {'; '.join(f'{name} {cell}' for name, cell in figures if cell != format_cell(None))}."


def verdicts(findings: Findings) -> Iterator[str]:
    if len(findings.finalists) < len(findings.validated):
        chosen = joined(each.title for each in findings.finalists)
        scores = [(each.candidate.family, each.detection["accuracy"]) for each in findings.validated]
        shared = {each.title for each, score in zip(findings.validated, scores, strict=True) if scores.count(score) > 1}
        tied = [each.title for each in findings.finalists if each.title in shared]
        tie = f" A tie in accuracy was broken by Dice for {joined(tied)}." if tied else ""
        yield f"Of {len(findings.validated)} models, validation chose {chosen}.{tie}"
    yield from (cohort_verdict(cohort, findings) for cohort in findings.comparisons)
    over = FOUND_BY_BOTH if findings.design.rules.leads_with_found_cases else ALL_POSITIVES
    differences = [row for row in findings.paired if (row["over"], row["measure"]) == (over, "dice")]
    if len(differences) == len(findings.cohorts):  # Two models and one label.
        for row in (row for row in differences if row["patients"] > 1):
            yield (
                f"The {cohort_title(row['cohort'], findings)} cohort: the Dice of {row['first']} minus that of "
                f"{row['second']} is {estimate_cell(row, 'difference')}, p {comparison.p_phrase(row['p_value'])}."
            )
    for sets, run in list(findings.stability.runs.items())[:1]:
        yield f"Radiomics, {sets}: {run.headline}"


def caveats(findings: Findings) -> Iterator[str]:
    if not findings.is_tested:
        yield (
            "There is no test cohort. Every figure comes from the cases on which the cuts and the models were chosen, "
            "and is optimistic. Hold some out with test_sites, test_from or the table's cohort column."
        )
    yield from _negatives(findings)
    yield from _training(findings)
    if not any(case.patient or any(scan.patient_key for scan in case.channels) for case in findings.enrolment.cases):
        yield "The data names no patients, so each scan counts as one. If some share a patient, the figures may leak."
    yield from _of_scores(findings)
    for reader in findings.enrolment.readers:
        if not any(reader in each.calls for each in findings.readings.values()):
            yield f"{reader} has no call on any scored case, and is in no comparison."
    yield from findings.notes


def flaws(findings: Findings) -> Iterator[str]:
    """Name what the paper's protocol does that a sound one does not, as far as this study did it."""
    if len(findings.finalists) > 1:
        yield (
            "Dice and HD95 are first given over the cases that both models found. That drops the hardest cases and "
            "flatters every model. The tables over all positives follow them."
        )
    if findings.comparisons:
        yield (
            "McNemar tests are judged with no correction for their number, and a lack of significance does not show "
            "parity with radiologists. The tables also give Holm's p and the interval of each difference."
        )
    if len(findings.trained_folds) == 1:
        yield (
            "One validation split sets every cut and also ranks the models, and each model is trained once. A small "
            "lead there may be chance."
        )
    if findings.design.selection.per == "case":
        yield (
            "A case is judged by all of its predicted voxels, so scattered false marks can add up "
            "to a positive, and a true positive need not touch the tumour. Under either protocol, per = 'lesion' "
            "judges each lesion by itself."
        )
    if len(findings.stability.runs) > 1:
        yield (
            "The paper's ICC is between two models, which shows that they agree and not that they are right. The ICC "
            "of each with the reference stands beside it."
        )


def _main_figures(model: Scored, cohort: str, findings: Findings) -> Row:
    raw, made = (model.summary.detection_of(model.cohorts[cohort], ANY, stage) for stage in ("raw", "processed"))
    dice, over = _dice(model, cohort, findings)
    return {
        "Positive / negative": f"{made['positives']} / {made['negatives']}",
        "Sensitivity": estimate_cell(made, "sensitivity"),
        "Specificity": estimate_cell(made, "specificity"),
        "Specificity with no filter": estimate_cell(raw, "specificity"),
        f"Dice, {over}": dice,
    }


def _dice(model: Scored, cohort: str, findings: Findings) -> tuple[str, str]:
    """Return the main Dice, and the cases that it covers."""
    wanted = {"cohort": cohort, "over": FOUND_BY_BOTH, "measure": "dice"}
    found = [row for row in findings.paired if wanted.items() <= row.items()]
    if findings.design.rules.leads_with_found_cases and len(found) == 1:
        side = "first" if found[0]["first"] == model.title else "second"
        return f"{estimate_cell(found[0], f'{side}_mean')}, n = {found[0]['n']}", FOUND_BY_BOTH
    group = model.cohorts[cohort].columns()
    rows = [row for row in model.summary.segmentation if group.items() <= row.items() and row["cases"]]
    row = next((row for row in rows if row["label"] == MEAN), rows[0] if rows else {})
    return estimate_cell(row, "dice"), ALL_POSITIVES


def _negatives(findings: Findings) -> Iterator[str]:
    cases = [case for case in findings.enrolment.cases if not findings.surveyed[case.name].is_positive]
    if len(cases) > 1 and len({CaseScore(case=case).patient for case in cases}) == 1:
        yield (
            f"All {len(cases)} negative scans of this study come from one patient. Specificity, and any cut or choice "
            "of model that rests on it, says nothing about other patients."
        )
    if cases and len(findings.trained_folds) == 1 and all(case.cohort != TRAIN for case in cases):
        yield "The models were trained on positive scans only."


def _training(findings: Findings) -> Iterator[str]:
    records = [record for training in findings.trainings.values() for record in training.folds.values()]
    if not records:
        return
    steps, full = [record.standing.step for record in records], records[0].settings.recipe.steps
    if findings.scaled_models or min(steps) < (full or 0):
        recipe = f", where the recipe has {full:,}" if full else ""
        sizes = ", with networks or patches smaller than planned" if findings.scaled_models else ""
        yield (
            f"Training was short: {spanned(steps)} steps for each fold{recipe}{sizes}. The figures do not show what "
            "these networks can reach, or which is the better at full length."
        )
    if len(findings.trainings) > 1 and records[0].settings.fold_budget_s:
        yield "The models had equal time, not equal steps or sizes, so the comparison favours the faster networks."


def _of_scores(findings: Findings) -> Iterator[str]:
    """Say once what holds for every model, or at both stages."""
    stages = {"Validation": (findings.validated, {ALL})} if findings.is_tested else {}
    stages["Test" if findings.is_tested else "Validation"] = (findings.finalists, {ALL, "cohort", *SUBGROUPS})
    places: dict[str, list[str]] = {}
    for stage, (models, shown) in stages.items():
        found = {model.title: _caveats_on(model, shown) for model in models}
        for caveat in dict.fromkeys(caveat for caveats in found.values() for caveat in caveats):
            titles = [title for title, caveats in found.items() if caveat in caveats]
            places.setdefault(caveat, []).append(
                stage if len(titles) == len(models) else f"{stage} of {joined(titles)}"
            )
    for caveat, where in places.items():
        yield f"{'; '.join(where)}: {caveat}"


def _caveats_on(model: Scored, shown: Collection[str]) -> list[str]:
    """Groups that the page does not show need no caveats."""
    tables = ("segmentation", "detection", "lesion_detection")
    kept = {name: [row for row in getattr(model.summary, name) if row["group_by"] in shown] for name in tables}
    return find_caveats(model.results, replace(model.summary, **kept))
