"""What a reader must know before trusting an evaluation's figures."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from nnseg.evaluation.groups import ALL, group_title
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import Summary
from nnseg.runtime.errors import list_some

_FEW_PATIENTS: Final = 5
_DEVELOPMENT_COHORTS: Final = {"train", "validation"}
_RATE_OF: Final = {"positive": "Sensitivity", "negative": "Specificity"}


def find_caveats(results: Results, summary: Summary) -> list[str]:
    return [*_failures(results), *_labels(results), *_cohorts(results), *_thin_classes(summary), *_intervals(summary)]


def _failures(results: Results) -> Iterator[str]:
    failed = [score.case.name for score in results.scores if score.problem]
    if failed:
        yield (
            f"{len(failed)} of {len(results.scores)} predictions are missing or unusable: {list_some(failed)}. "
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
    if (used := cohorts & _DEVELOPMENT_COHORTS) and cohorts - used:
        yield (
            f"The figures for all cases, sites and slice thicknesses mix test cases with the cohort "
            f"{' and '.join(sorted(used))}, on which a model may have been fitted or tuned. Quote the test cohorts' rows."
        )


def _thin_classes(summary: Summary) -> Iterator[str]:
    rows = [row for row in summary.detection if row["label"] == ANY and row["stage"] == "raw"]
    for side, rate in _RATE_OF.items():
        whole = rows[0]
        count, patients = whole[f"{side}s"], whole[f"{side}_patients"]
        if not count:
            yield f"There is no {side} case, so {rate.lower()} and AUC cannot be measured, and predictive values say nothing."
            continue
        if patients < _FEW_PATIENTS:
            yield f"{_origin(side, count, patients)}. {rate}, accuracy, the predictive values and AUC say little about other patients."
        kinds = defaultdict(list)
        for row in rows[1:]:
            title = group_title(row["group_by"], row["group"])
            if not row[f"{side}s"]:
                kinds["absent"].append(title)
            elif row[f"{side}_patients"] < _FEW_PATIENTS <= patients:
                kinds["few"].append(f"{title} ({row[f'{side}s']} from {_patients(row[f'{side}_patients'])})")
        if kinds["absent"]:
            yield f"These groups have no {side} case, and so no {rate.lower()} or AUC: {'; '.join(kinds['absent'])}."
        if kinds["few"]:
            yield f"{rate} says little in these groups, whose {side} cases come from very few patients: {'; '.join(kinds['few'])}."


def _origin(side: str, count: int, patients: int) -> str:
    if count == patients:
        return f"There is only one {side} case" if count == 1 else f"There are only {count} {side} cases"
    return f"All {count} {side} cases come from {_patients(patients)}"


def _patients(count: int) -> str:
    return "one patient" if count == 1 else f"{count} patients"


def _intervals(summary: Summary) -> Iterator[str]:
    estimates = [(row, "dice") for row in summary.segmentation] + [(row, "auc") for row in summary.detection]
    estimates += [(row, "f1") for row in summary.lesion_detection]
    if any(not math.isnan(row[name]) and math.isnan(row[f"{name}_ci_low"]) for row, name in estimates):
        yield "A figure with no interval beside it rests on one patient, in all or in one class: none can be had."
    if any(row[f"{name}_ci_low"] == row[f"{name}_ci_high"] for row, name in estimates):
        yield (
            "Some bootstrap intervals have no width, because every resample gave the same figure, as when no case "
            "is wrong. That does not mean certainty; the intervals of sensitivity and specificity show the doubt."
        )
    whole = next(row for row in summary.detection if row["group_by"] == ALL)
    if whole["patients"] < whole["cases"]:
        yield (
            f"The {whole['cases']} cases come from {_patients(whole['patients'])}. The intervals of proportions and of "
            "Bland-Altman limits treat cases as independent, and may be too narrow. The bootstrap intervals do not."
        )
