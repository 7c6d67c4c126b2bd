"""The rows of `results.csv` and `lesions.csv`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from nnseg.datasets.case import Case
from nnseg.imaging.units import Units
from nnseg.inference.batch.folder import Receipt
from nnseg.runtime.errors import Failure
from nnseg.runtime.tables import Row

RESULT_COLUMNS: Final = ("case", "status", "message", "volume_mm3", "call", "score_mm3", "lesions")
LESION_COLUMNS: Final = (
    *("case", "lesion", "label", "name", "volume_mm3", "length_mm", "width_mm", "height_mm"),
    *("right_mm", "anterior_mm", "superior_mm"),
)


def result_rows(
    receipts: Mapping[str, Receipt], failures: Iterable[Failure], cases: Sequence[Case], units: Units
) -> list[Row]:
    rows: dict[str, dict[str, object]] = {name: units.row(_result(receipt)) for name, receipt in receipts.items()}
    return with_table_columns(rows, failures, cases, units.columns(RESULT_COLUMNS))


def with_table_columns(
    rows: dict[str, dict[str, object]], failures: Iterable[Failure], cases: Sequence[Case], columns: Iterable[str]
) -> list[Row]:
    """Return the rows by case, with those of the failures, and with what the case table says."""
    rows = rows | {failure.case: {"status": "failed", "message": failure.message} for failure in failures}
    own = {*columns, *(column for row in rows.values() for column in row)}
    for case in cases:
        known = {"patient": case.patient, "cohort": case.cohort, "site": case.site, "group": case.group, **case.columns}
        rows[case.name] |= {f"table_{key}" if key in own else key: value for key, value in known.items() if value}
    return [{"case": name, **rows[name]} for name in sorted(rows)]


def lesion_rows(receipts: Mapping[str, Receipt], names: Mapping[int, str], units: Units) -> list[Row]:
    rows: list[Row] = []
    for case in sorted(receipts):
        for number, lesion in enumerate(receipts[case].lesions, start=1):
            measures = (lesion.volume_mm3, lesion.length_mm, lesion.width_mm, lesion.height_mm, *lesion.centre_mm)
            cells = (case, number, lesion.label, names[lesion.label], *map(_tidy, measures))
            rows.append(units.row(dict(zip(LESION_COLUMNS, cells, strict=True))))
    return rows


def _result(receipt: Receipt) -> dict[str, object]:
    return {
        "status": "ok",
        "message": receipt.message,
        "volume_mm3": _tidy(sum(receipt.volumes_mm3.values())),
        "call": "positive" if any(receipt.volumes_mm3.values()) else "negative",
        "score_mm3": _tidy(receipt.score_mm3),
        "lesions": receipt.lesion_count,
        **{f"volume_{label}_mm3": _tidy(volume) for label, volume in receipt.volumes_mm3.items()},
    }


def _tidy(measure: float) -> float:
    return float(f"{measure:.9g}")
