"""A study's main figures as sentences, and what its reader must know before trusting them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnseg.evaluation.caveats import find_caveats
from nnseg.evaluation.groups import ALL
from nnseg.evaluation.paired import FOUND_BY_BOTH
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import MEAN
from nnseg.reports import comparison
from nnseg.reports.evaluation_tables import estimate_cell
from nnseg.studies.candidates import Scored
from nnseg.studies.findings import Findings
from nnseg.studies.protocols import PAPER
from nnseg.studies.report.cases import cohort_title
from nnseg.studies.report.methods import joined, spanned

SYNTHETIC = (
    "All data here is synthetic. No scan, outline or reader's call is real, and no figure says anything about patients."
)


def headlines(findings: Findings) -> Iterator[str]:
    if len(findings.finalists) < len(findings.validated):
        chosen = joined(each.title for each in findings.finalists)
        yield f"Of {len(findings.validated)} models, validation chose {chosen}."
    for cohort in findings.cohorts:
        title = cohort_title(cohort, findings)
        title = title[0].upper() + title[1:]
        for model in (each for each in findings.finalists if cohort in each.cohorts):
            cases = len(model.cohorts[cohort].scores)
            figures = [*_detection(model, cohort), *_dice(model, cohort, findings)]
            yield f"{title} (n = {cases}), {model.title}: {'; '.join(figures)}."
        if found := findings.comparisons.get(cohort):
            yield f"{title}: {comparison.verdict(found.mcnemar, by=findings.design.rules.judged_by)}"
    for sets, run in list(findings.stability.runs.items())[:1]:
        yield f"Radiomics, {sets}: {run.headline}"


def caveats(findings: Findings) -> Iterator[str]:
    if findings.design.data.synthetic:
        yield SYNTHETIC
    if findings.failures:
        yield (
            f"{len({each.case for each in findings.failures})} case(s) failed at some stage. The last section says why."
        )
    if not findings.is_tested:
        yield (
            "There is no test cohort. Every figure comes from the cases on which the cuts and the models were chosen, "
            "and is optimistic. Hold some out with test_sites, test_from or the table's cohort column."
        )
    yield from _training(findings)
    if not any(case.patient or any(scan.patient_key for scan in case.channels) for case in findings.enrolment.cases):
        yield "The data names no patients, so each scan counts as one. If some share a patient, the figures may leak."
    yield from _of_scores("Validation", [_without_subgroups(each) for each in findings.validated])
    yield from _of_scores("Test" if findings.is_tested else "Validation", findings.finalists)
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
            "McNemar tests are judged with no correction for their number, and the paper offers a lack of significance "
            "as parity with radiologists. The tables also give Holm's p and the interval of each difference."
        )
    if len(findings.trained_folds) == 1:
        yield (
            "One validation split sets every cut and also ranks the models, and each model is trained once. A small "
            "lead there may be chance."
        )
    if findings.design.selection.per == "case":
        yield (
            "The filter judges a case by all of its predicted voxels, so scattered false marks can add up "
            "to a positive."
        )
    if len(findings.stability.runs) > 1:
        yield (
            "The paper's ICC is between two models, which shows that they agree and not that they are right. The ICC "
            "of each with the reference stands beside it."
        )


def introduce_flaws() -> str:
    return f"This study follows the protocol of {PAPER}, flaws included. The protocol 'sound' avoids them."


def _detection(model: Scored, cohort: str) -> Iterator[str]:
    raw, made = (model.summary.detection_of(model.cohorts[cohort], ANY, stage) for stage in ("raw", "processed"))
    for rate, side in (("sensitivity", "positives"), ("specificity", "negatives")):
        before = f", from {raw[rate]:.3f} before the filter" if raw[rate] != made[rate] else ""
        yield f"{rate} {estimate_cell(made, rate)}{before}" if made[side] else f"no {side}"


def _dice(model: Scored, cohort: str, findings: Findings) -> Iterator[str]:
    found = [
        row
        for row in findings.paired
        if (row["cohort"], row["over"], row["measure"]) == (cohort, FOUND_BY_BOTH, "dice")
    ]
    if findings.design.rules.leads_with_found_cases and len(found) == 1 and found[0]["n"]:
        side = "first" if found[0]["first"] == model.title else "second"
        yield f"Dice {estimate_cell(found[0], f'{side}_mean')} over the {found[0]['n']} positives that both found"
        return
    wanted = model.cohorts[cohort].columns().items()
    rows = [row for row in model.summary.segmentation if wanted <= row.items() and row["cases"]]
    for row in ([row for row in rows if row["label"] == MEAN] or rows)[:1]:
        yield f"Dice {estimate_cell(row, 'dice')} over all {row['cases']} positives"


def _training(findings: Findings) -> Iterator[str]:
    records = [record for training in findings.trainings.values() for record in training.folds.values()]
    if not records:
        return
    steps, full = [record.standing.step for record in records], records[0].settings.recipe.steps
    short = (
        [f"{spanned(steps)} steps for each fold, where the recipe has {full:,}"] if full and min(steps) < full else []
    )
    short += ["networks or patches smaller than planned"] if findings.scaled_models else []
    if short:
        yield f"Training was cut short: {'; '.join(short)}. The figures do not show what these networks can reach."
    if len(findings.trainings) > 1 and records[0].settings.fold_budget_s:
        yield "The models had equal time, not equal steps or sizes, so the comparison favours the faster networks."


def _without_subgroups(model: Scored) -> Scored:
    """The page shows none of the validation cohort's, so they need no caveats."""
    tables = ("segmentation", "detection", "lesion_detection")
    whole = {name: [row for row in getattr(model.summary, name) if row["group_by"] == ALL] for name in tables}
    return replace(model, summary=replace(model.summary, **whole))


def _of_scores(stage: str, models: Sequence[Scored]) -> Iterator[str]:
    """Say once what holds for every model."""
    found: dict[str, list[str]] = {}
    for model in models:
        for caveat in find_caveats(model.results, model.summary):
            found.setdefault(caveat, []).append(model.title)
    for caveat, titles in found.items():
        yield f"{stage}{'' if len(titles) == len(models) else f', {joined(titles)}'}: {caveat}"
