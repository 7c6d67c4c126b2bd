"""A classifier's scores as tables and JSON, at full precision."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case
from nnseg.evaluation.classes.calls import NO_CALL, Calls
from nnseg.evaluation.classes.metrics import ClassScores
from nnseg.evaluation.groups import ALL
from nnseg.evaluation.intervals import Estimate
from nnseg.runtime.errors import Failure
from nnseg.runtime.files import write_json
from nnseg.runtime.tables import Row, write_csv

SAVED_FILES: Final = ("cases.csv", "classification.csv", "classes.csv", "summary.json")
SAVED_BESIDE: Final = (  # By the page.
    *(f"tables/{name}.csv" for name in ("class_metrics", "classes", "confusion", "subgroups")),
    *(f"figures/{name}.svg" for name in ("confusion", "roc", "calibration")),
)
EVERY_CASE: Final = (ALL, ALL)
_FORMAT_VERSION: Final = 1

Grouped = Mapping[tuple[str, str], ClassScores]  # By the column that groups the cases, and its value.


def estimate_columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {key: value for name, estimate in estimates.items() for key, value in estimate.columns(name).items()}


def case_rows(cases: Sequence[Case], calls: Calls, failures: Sequence[Failure] = ()) -> list[Row]:
    problems = {failure.case: failure.message for failure in failures}
    rows: list[Row] = []
    for index, (case, truth, called) in enumerate(zip(cases, calls.truth, calls.predicted, strict=True)):
        row: dict[str, object] = {
            "case": case.name,
            "status": "failed" if called == NO_CALL else "ok",
            "message": problems.get(case.name),
            "class": calls.classes[truth],
            "predicted": None if called == NO_CALL else calls.classes[called],
            "correct": int(called == truth),
        }
        if calls.probabilities is not None:
            chances = zip(calls.classes, calls.probabilities[index].tolist(), strict=True)
            row |= {f"probability_{name}": chance for name, chance in chances}
        known = {"patient": case.patient, "cohort": case.cohort, "site": case.site, "group": case.group, **case.columns}
        rows.append(row | {key: value for key, value in known.items() if value and key not in row})
    return rows


def save_scores(
    folder: Path, cases: Sequence[Case], grouped: Grouped, *, failures: Sequence[Failure], caveats: Sequence[str]
) -> None:
    """Write `SAVED_FILES`. `grouped` holds EVERY_CASE, in the order of `cases`."""
    overall, by_class = [], []
    for (by, group), scores in grouped.items():
        calls, lead = scores.calls, {"group_by": by, "group": group}
        overall.append(lead | {"cases": len(calls), "patients": calls.patient_count} | estimate_columns(scores.overall))
        for name, count, rates in zip(calls.classes, calls.confusion().sum(axis=1), scores.by_class, strict=True):
            by_class.append(lead | {"class": name, "cases": int(count)} | estimate_columns(rates))
    whole = grouped[EVERY_CASE]
    write_csv(folder / "cases.csv", case_rows(cases, whole.calls, failures))
    write_csv(folder / "classification.csv", overall)
    write_csv(folder / "classes.csv", by_class)
    confusion = whole.calls.confusion()
    content = {
        "format_version": _FORMAT_VERSION,
        "task": "classification",
        "cases": len(cases),
        **_as_json({name: estimate.value for name, estimate in whole.overall.items()}),
        "class_names": whole.calls.classes,
        "positive": None if whole.positive is None else whole.calls.classes[whole.positive],
        "confusion": confusion[:, :-1].tolist(),
        "no_call": confusion[:, -1].tolist(),
        "caveats": list(caveats),
        "failures": [asdict(failure) for failure in failures],
        "classification": list(map(_as_json, overall)),
        "classes": list(map(_as_json, by_class)),
    }
    write_json(folder / "summary.json", content)


def _as_json(row: Row) -> Row:
    return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in row.items()}
