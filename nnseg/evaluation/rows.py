"""The tables that have a row for each case or lesion."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Final

from nnseg.evaluation.lesions import Lesion
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY, CaseScore, Structure
from nnseg.runtime.tables import Row

SIZES: Final = ("length_mm", "width_mm", "height_mm", "volume_mm3")
LESION_COLUMNS: Final = ("case", "label", "outcome", "iou")

_OUTCOMES: Final = {
    (True, True): "true_positive",
    (True, False): "false_negative",
    (False, True): "false_positive",
    (False, False): "true_negative",
}


def case_rows(results: Results) -> list[Row]:
    """One row for each case and label or region, after any post-processing."""
    structures = results.structures
    return [
        _with_details(_structure_row(score, structure, results), score, results)
        for score in results.scores
        for structure in structures
    ]


def call_rows(results: Results) -> list[Row]:
    """One row for each case: the truth, the call, the volume behind it, and the size of the largest lesion."""
    rows = []
    for score in results.scores:
        row: dict[str, object] = {"case": score.case.name, "truth": _sign(score.has())}
        if results.steps is not None:
            row["raw_call"] = _sign(score.call(ANY, "raw"))
        row |= {"call": _sign(score.call()), "score_mm3": score.volume_mm3(ANY, "raw", results.per)}
        predicted = [candidate.lesion for candidate in score.candidates()]
        for side, lesions in (("reference", score.reference_lesions()), ("predicted", predicted)):
            largest = max(lesions, key=lambda lesion: lesion.voxels, default=None)
            row |= _sizes(largest, f"largest_{side}")
        rows.append(_with_details(row, score, results))
    return rows


def lesion_rows(results: Results) -> list[Row]:
    """One row for each matched pair of lesions, each missed lesion and each false one, after any post-processing."""
    outlined = [score for score in results.scores if score.is_outlined]
    rows = (row for score in outlined for structure in score.structures for row in _lesions(score, structure))
    return [results.units.row(row) for row in rows]


def _structure_row(score: CaseScore, structure: Structure, results: Results) -> dict[str, object]:
    part = score.of(structure)
    overlap = part.processed.overlap
    row = {"case": score.case.name, "label": structure, "dice": overlap.dice, **asdict(part.surfaces)}
    row["reference_volume_mm3"] = overlap.reference * score.voxel_mm3 if score.is_outlined else math.nan
    row["predicted_volume_mm3"] = score.volume_mm3(structure)
    if results.steps is not None:
        row |= {"raw_dice": part.raw.overlap.dice, "raw_volume_mm3": score.volume_mm3(structure, "raw")}
    outcome = _OUTCOMES[score.has(structure), score.call(structure)] if score.is_outlined else "not_outlined"
    return row | {"outcome": outcome, "label_name": results.name_of(structure), "diagonal_mm": score.diagonal_mm}


def _with_details(row: dict[str, object], score: CaseScore, results: Results) -> Row:
    case = score.case
    known = {"patient": case.patient, "cohort": case.cohort, "site": case.site, "group": case.group, "date": case.date}
    row |= {
        "status": "failed" if score.problem else "ok",
        "message": score.problem or " ".join(score.notes),
        "slice_mm": round(score.slice_mm, 4),
    }
    row = results.units.row(row) | {name: value for name, value in known.items() if value is not None}
    return row | {f"table_{name}" if name in row else name: text for name, text in case.columns.items()}


def _lesions(score: CaseScore, structure: Structure) -> Iterator[Row]:
    def row(predicted: Lesion | None, reference: Lesion | None, iou: float = math.nan) -> Row:
        centre_mm = next(lesion for lesion in (reference, predicted) if lesion).centre_mm
        return {
            "case": score.case.name,
            "label": structure,
            "outcome": _OUTCOMES[reference is not None, predicted is not None],
            "iou": iou,
            **dict(zip(("right_mm", "anterior_mm", "superior_mm"), centre_mm, strict=True)),
            **_sizes(reference, "reference"),
            **_sizes(predicted, "predicted"),
        }

    candidates = score.candidates(structure)
    found = {id(candidate.match) for candidate in candidates}
    yield from (row(each.lesion, each.match, each.iou) for each in candidates if each.match)
    yield from (row(None, lesion) for lesion in score.reference_lesions(structure) if id(lesion) not in found)
    yield from (row(each.lesion, None) for each in candidates if not each.match)


def _sizes(lesion: Lesion | None, prefix: str) -> dict[str, float]:
    return {f"{prefix}_{size}": getattr(lesion, size, math.nan) for size in SIZES}


def _sign(is_positive: bool) -> str:
    return "positive" if is_positive else "negative"
