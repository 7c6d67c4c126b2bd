"""The files of an evaluation, other than its page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Final

from nnseg.evaluation.caveats import find_caveats
from nnseg.evaluation.results import Results
from nnseg.evaluation.rows import LESION_COLUMNS, call_rows, case_rows, lesion_rows
from nnseg.evaluation.summary import Summary
from nnseg.imaging.units import Units
from nnseg.runtime.errors import Failure
from nnseg.runtime.files import write_json
from nnseg.runtime.tables import Row, write_csv

SAVED_FILES: Final = (
    *("cases.csv", "calls.csv", "lesions.csv"),
    *("segmentation.csv", "detection.csv", "lesion_detection.csv", "agreement.csv", "summary.json"),
)
_FORMAT_VERSION: Final = 1


def save_results(
    folder: Path, results: Results, summary: Summary, *, failures: Sequence[Failure] = (), notes: Sequence[str] = ()
) -> None:
    """Write `SAVED_FILES`."""
    write_csv(folder / "cases.csv", case_rows(results))
    write_csv(folder / "calls.csv", call_rows(results))
    write_csv(folder / "lesions.csv", lesion_rows(results), LESION_COLUMNS)
    statistics = {
        name: [_in_units(row, results.units) for row in getattr(summary, name)]
        for name in ("segmentation", "detection", "lesion_detection", "agreement")
    }
    for name, rows in statistics.items():
        write_csv(folder / f"{name}.csv", rows, ("group_by", "group", "label"))
    content = {
        "format_version": _FORMAT_VERSION,
        "cases": len(results.scores),
        "mean_dice": (summary.overall_segmentation() or {}).get("dice"),
        "settings": {
            **results.units.row(asdict(results.metrics)),
            "regions": results.regions,
            "steps": results.steps,
            "missed_distance": "In a mean or a median, the distances of a miss count as the image's diagonal.",
        },
        "caveats": [*notes, *find_caveats(results, summary)],
        "failures": [asdict(failure) for failure in failures],
    }
    for name, rows in statistics.items():
        content[name] = [{column: _as_json(value) for column, value in row.items()} for row in rows]
    write_json(folder / "summary.json", content)


def _in_units(row: Mapping[str, Any], units: Units) -> Row:
    return units.row({**row, "measure": units.column(row["measure"])} if "measure" in row else row)


def _as_json(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
