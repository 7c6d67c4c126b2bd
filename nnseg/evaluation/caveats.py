"""What a reader must know before trusting an evaluation's figures."""

import math
from collections.abc import Iterator
from typing import Final

from nnseg.datasets.cohorts import is_test
from nnseg.evaluation.groups import ALL, group_title
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import Summary
from nnseg.runtime.errors import list_some

_FEW_PATIENTS: Final = 5


def find_caveats(results: Results, summary: Summary) -> list[str]:
    thin = [*_thin_class(summary, "positive", "sensitivity"), *_thin_class(summary, "negative", "specificity")]
    return [*_failures(results), *_labels(results), *_cohorts(results), *thin, *_intervals(summary)]


def _failures(results: Results) -> Iterator[str]:
    failed = [score.case.name for score in results.scores if score.problem]
    if failed:
        yield (
            f"No usable prediction for {len(failed)} of {len(results.scores)} cases: {list_some(failed)}. "
            "Each counts as a wrong call: a miss with Dice 0 if the case is positive, a false positive if it is "
            "negative. If only some cases were meant, choose them with --cohort or --only-predicted."
        )
    if unoutlined := [score.case.name for score in results.scores if not score.is_outlined]:
        yield f"These positive cases have no reference mask, and count only in case detection: {list_some(unoutlined)}."


def _labels(results: Results) -> Iterator[str]:
    usable = [score for score in results.scores if not score.problem]
    true = {label for label in results.names if any(score.has(label) for score in results.scores)}
    predicted = {label for label in results.names if any(score.call(label, "raw") for score in usable)}
    if predicted - true and true - predicted:
        yield (
            f"Only the predictions have label {list_some(sorted(predicted - true))}, and only the references have "
            f"label {list_some(sorted(true - predicted))}. If the two number their labels differently, these scores "
            "mean nothing; --region NAME=1,255 scores such labels as one."
        )


def _cohorts(results: Results) -> Iterator[str]:
    cohorts = {score.case.cohort for score in results.scores if score.case.cohort}
    tested = set(filter(is_test, cohorts))
    if tested and cohorts - tested:
        yield (
            "The figures for all cases, sites and slice thicknesses mix test cases with the "
            f"{' and '.join(sorted(cohorts - tested))} cohort, on which a model may have been fitted or tuned. "
            "Quote the rows of the test cohorts."
        )


def _thin_class(summary: Summary, side: str, rate: str) -> Iterator[str]:
    whole, *groups = (row for row in summary.detection if row["label"] == ANY and row["stage"] == "raw")
    count, patients = whole[f"{side}s"], whole[f"{side}_patients"]
    if not count:
        yield f"There is no {side} case, so {rate}, the predictive values and AUC cannot be judged."
        return
    if patients < _FEW_PATIENTS:
        yield f"{_origin(side, count, patients)}, so {rate}, the predictive values and AUC say little about others."
    absent, few = [], []
    for row in groups:
        title = group_title(row["group_by"], row["group"])
        if not row[f"{side}s"]:
            absent.append(title)
        elif row[f"{side}_patients"] < _FEW_PATIENTS <= patients:
            few.append(f"{title} ({_patients(row[f'{side}_patients'])})")
    if absent:
        yield f"These groups have no {side} case, and so no {rate} or AUC: {'; '.join(absent)}."
    if few:
        yield f"In these groups {rate} says little, as very few patients give the {side} cases: {'; '.join(few)}."


def _origin(side: str, count: int, patients: int) -> str:
    if count == patients:
        return f"There is only one {side} case" if count == 1 else f"There are only {count} {side} cases"
    return f"All {count} {side} cases come from {_patients(patients)}"


def _patients(count: int) -> str:
    return "one patient" if count == 1 else f"{count} patients"


def _intervals(summary: Summary) -> Iterator[str]:
    estimates = [(row, "dice") for row in summary.segmentation] + [(row, "auc") for row in summary.detection]
    estimates += [(row, name) for row in summary.lesion_detection for name in ("sensitivity", "f1")]
    if any(not math.isnan(row[name]) and math.isnan(row[f"{name}_ci_low"]) for row, name in estimates):
        yield "Where a figure has no interval, none can be had: its cases, or one class of them, come from one patient."
    if any(row[f"{name}_ci_low"] == row[f"{name}_ci_high"] for row, name in estimates):
        yield (
            "Some bootstrap intervals have no width, because every resample gave the same figure, as when no case "
            "is wrong. That does not mean certainty; the intervals of case detection show the doubt."
        )
    whole = next(row for row in summary.detection if row["group_by"] == ALL)
    if whole["patients"] < whole["cases"]:
        yield (
            f"The {whole['cases']} cases come from {_patients(whole['patients'])}. The intervals of proportions and of "
            "Bland-Altman limits treat cases as independent, and may be too narrow. The bootstrap intervals do not."
        )
