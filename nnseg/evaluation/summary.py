"""Statistics over cases, for each group, as flat rows. An estimate `x` has `x_ci_low` and `x_ci_high` beside it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from nnseg.evaluation.agreement import Agreement, bland_altman
from nnseg.evaluation.detection import Confusion, auc, rates_by_patient
from nnseg.evaluation.groups import ALL, Group, split_groups
from nnseg.evaluation.intervals import Estimate, bootstrap, bootstrap_ratios, count_patients
from nnseg.evaluation.matching import Froc, froc_curve
from nnseg.evaluation.results import Results
from nnseg.evaluation.rows import SIZES
from nnseg.evaluation.scoring import ANY, CaseScore, Stage, Structure
from nnseg.imaging.units import Units

Statistics = dict[str, Any]

MEAN: Final = "mean"  # The label of the row that averages the labels' means.
_MEASURES: Final = ("dice", "hd95_mm", "surface_dice", "mean_surface_distance_mm", "volume_error_mm3", "raw_dice")


@dataclass(frozen=True, slots=True)
class Summary:
    groups: Sequence[Group]
    segmentation: Sequence[Statistics]
    detection: Sequence[Statistics]
    lesion_detection: Sequence[Statistics]
    agreement: Sequence[Statistics]

    def detection_of(self, group: Group, target: Structure, stage: Stage) -> Statistics:
        return _row_of(self.detection, group.columns() | {"label": target, "stage": stage})

    def lesion_detection_of(self, group: Group, target: Structure, stage: Stage) -> Statistics:
        return _row_of(self.lesion_detection, group.columns() | {"label": target, "stage": stage})

    def overall_segmentation(self) -> Statistics | None:
        """Return the row for all cases and all labels, or None if no reference has a label."""
        rows = [row for row in self.segmentation if row["group_by"] == ALL and row["cases"]]
        return next((row for row in rows if row["label"] == MEAN), rows[0] if rows else None)


def summarise(results: Results) -> Summary:
    groups = split_groups(results.scores)
    combinations = list(itertools.product(groups, results.targets, results.stages))
    return Summary(
        groups,
        segmentation=[row for group in groups for row in _segmentation(group, results)],
        detection=[_detection(*combination, results) for combination in combinations],
        lesion_detection=[_lesion_detection(group.outlined(), target, stage) for group, target, stage in combinations],
        agreement=[
            {**group.columns(), "label": structure, "measure": size, **agreement.columns()}
            for group, structure in itertools.product(groups, results.structures)
            for size, agreement in size_agreements(group.scores, structure).items()
        ],
    )


def size_agreements(scores: Sequence[CaseScore], structure: Structure) -> dict[str, Agreement]:
    """Return the agreement, prediction minus reference, of each of `SIZES` over the matched lesions, if any."""
    pairs = [(each.lesion, each.match) for score in scores for each in score.candidates(structure) if each.match]
    if not pairs:
        return {}
    units = Units(in_pixels=any(score.is_picture for score in scores))
    sizes = {
        size: np.array([[getattr(one, size) for one in pair] for pair in pairs]).T for size in SIZES if units.has(size)
    }
    agreements = {size: bland_altman(*both) for size, both in sizes.items()}
    # Errors of volume grow with the lesion, so limits in mm³ fit neither the small ones nor the large.
    return agreements | {"volume_percent": bland_altman(*sizes["volume_mm3"], in_percent=True)}


def confusion_of(group: Group, target: Structure, stage: Stage) -> Confusion:
    return Confusion.of(
        [each.has(target) for each in group.scores], [each.call(target, stage) for each in group.scores]
    )


def lesion_froc(scores: Sequence[CaseScore], structure: Structure, stage: Stage = "raw") -> Froc | None:
    """Return None where there is no reference lesion, or no usable prediction."""
    scores = [score for score in scores if score.is_outlined]
    reference_count = sum(len(score.reference_lesions(structure)) for score in scores)
    scan_count = sum(not score.problem for score in scores)
    if not reference_count or not scan_count:
        return None
    candidates = [each for score in scores for each in score.candidates(structure, stage)]
    volumes_mm3, matched = [each.lesion.volume_mm3 for each in candidates], [bool(each.match) for each in candidates]
    return froc_curve(volumes_mm3, matched, reference_count=reference_count, scan_count=scan_count)


def _row_of(rows: Sequence[Statistics], wanted: Statistics) -> Statistics:
    return next(row for row in rows if wanted.items() <= row.items())


def _segmentation(group: Group, results: Results) -> Iterator[Statistics]:
    scores = [score for score in group.scores if score.has() and score.is_outlined]
    measures = _MEASURES[:-1] if results.steps is None else _MEASURES
    for structure in results.structures:
        covered = [score for score in scores if score.has(structure)]
        row = _coverage(group, structure, covered) | {"label_name": results.name_of(structure)}
        row["missed"] = sum(not score.call(structure) for score in covered)
        values = np.reshape([_measured(score, structure) for score in covered], (-1, len(_MEASURES)))
        known = np.isfinite(values)
        means = bootstrap_ratios(np.where(known, values, 0), known, [score.patient for score in covered])
        for measure, mean, column in zip(measures, means, values.T, strict=False):
            row |= mean.columns(measure) | _spread(measure, column[np.isfinite(column)])
        yield row
    if len(results.names) > 1 and scores:
        yield _coverage(group, MEAN, scores) | _mean_over_labels(scores, sorted(results.names), measures)


def _coverage(group: Group, label: Structure, scores: Sequence[CaseScore]) -> Statistics:
    patients = {score.patient for score in scores}
    return {**group.columns(), "label": label, "cases": len(scores), "patients": len(patients)}


def _measured(score: CaseScore, structure: Structure) -> tuple[float, ...]:
    """Return `_MEASURES`, with the image's diagonal for the infinite distances of a miss."""
    part = score.of(structure)
    if not part.reference_lesions:
        return (math.nan,) * len(_MEASURES)
    return (
        part.processed.overlap.dice,
        min(part.surfaces.hd95_mm, score.diagonal_mm),
        part.surfaces.surface_dice,
        min(part.surfaces.mean_surface_distance_mm, score.diagonal_mm),
        (part.processed.overlap.predicted - part.processed.overlap.reference) * score.voxel_mm3,
        part.raw.overlap.dice,
    )


def _spread(measure: str, values: NDArray) -> Statistics:
    quartiles = np.percentile(values, [50, 25, 75]).tolist() if values.size else [math.nan] * 3
    sd = float(values.std(ddof=1)) if values.size > 1 else math.nan
    return dict(zip((f"{measure}_{part}" for part in ("sd", "median", "q1", "q3")), [sd, *quartiles], strict=True))


def _mean_over_labels(scores: Sequence[CaseScore], labels: Sequence[int], measures: Sequence[str]) -> Statistics:
    values = np.array([[_measured(score, label) for label in labels] for score in scores])
    totals, counts = np.nan_to_num(values).reshape(len(scores), -1), np.isfinite(values).reshape(len(scores), -1) * 1.0

    def mean_of_means(weights: NDArray) -> NDArray:
        return np.nanmean(((weights @ totals) / (weights @ counts)).reshape(-1, *values.shape[1:]), axis=1)

    return _flattened(dict(zip(measures, bootstrap(mean_of_means, [score.patient for score in scores]), strict=False)))


def _detection(group: Group, target: Structure, stage: Stage, results: Results) -> Statistics:
    group = group if target == ANY else group.outlined()
    truth = np.array([score.has(target) for score in group.scores], dtype=bool)
    calls, patients = [score.call(target, stage) for score in group.scores], group.patients
    confusion = Confusion.of(truth, calls)
    row = _coverage(group, target, group.scores) | {"stage": stage}
    row |= {"positives": confusion.positives, "negatives": confusion.negatives, **asdict(confusion)}
    row |= _flattened(confusion.rates(results.metrics.intervals))
    row |= auc(truth, [score.rank(target, stage, results.per) for score in group.scores], patients).columns("auc")
    row["positive_patients"], row["negative_patients"] = (count_patients(patients, side) for side in (truth, ~truth))
    row["failed"] = sum(bool(score.problem) for score in group.scores)
    if row["patients"] < row["cases"]:
        for name, rate in rates_by_patient(truth, calls, patients).items():
            row |= {f"{name}_patient_ci_low": rate.low, f"{name}_patient_ci_high": rate.high}
    return row


def _lesion_detection(group: Group, target: Structure, stage: Stage) -> Statistics:
    candidates = [score.candidates(target, stage) for score in group.scores]
    found = np.array([sum(bool(each.match) for each in of_case) for of_case in candidates])
    marked = np.array([len(of_case) for of_case in candidates])
    true = np.array([len(score.reference_lesions(target)) for score in group.scores])
    # A failed prediction marks nothing, and would make false positives look rarer.
    scanned = np.array([not score.problem for score in group.scores])
    ratios = {
        "sensitivity": (found, true),
        "precision": (found, marked),
        "f1": (2 * found, marked + true),
        "false_positives_per_scan": (marked - found, scanned),
    }
    above, below = (np.column_stack(side) for side in zip(*ratios.values(), strict=True))
    counts = {
        "lesions": true,
        "true_positives": found,
        "false_positives": marked - found,
        "false_negatives": true - found,
    }
    froc = lesion_froc(group.scores, target, stage)
    return (
        _coverage(group, target, group.scores)
        | {"stage": stage, **{name: int(count.sum()) for name, count in counts.items()}}
        | _flattened(dict(zip(ratios, bootstrap_ratios(above, below, group.patients), strict=True)))
        | {"froc_score": froc.score if froc else math.nan}
    )


def _flattened(estimates: Mapping[str, Estimate]) -> Statistics:
    return {column: value for name, each in estimates.items() for column, value in each.columns(name).items()}
