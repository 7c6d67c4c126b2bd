"""Reading, post-processing and scoring every pair of masks. It writes nothing, so a study can compose it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnseg.datasets.labels import Label
from nnseg.datasets.pairing import Pair, Pairing
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY, CaseScore, Regions, score_case
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics
from nnseg.evaluation.summary import MEAN
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.units import Units
from nnseg.postprocessing.slices import slice_axis
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.kernels import expect_cases
from nnseg.runtime.limits import MAX_LABEL_VALUE
from nnseg.runtime.parallel import attempt, core_count, run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress


def score_pairs(
    pairing: Pairing,
    *,
    steps: Steps | None = None,
    labels: Sequence[Label] = (),
    regions: Regions | None = None,
    metrics: Metrics = DEFAULT_METRICS,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Results, list[Failure]]:
    """Return the scores and the failures. A case whose prediction fails is in both, as a wrong call.

    `labels` are those that the data set declares, if it does: they give names and regions, and any other label fails.
    """
    regions = {label.name: label.region for label in labels if label.region} | checked_regions(regions or {})
    declared = frozenset(number for label in labels for number in (label.value, *label.covered) if number)
    workers = max(1, core_count() // max(len(pairing.pairs), 1))
    scorer = _Scorer(steps or Steps(), declared, regions, metrics, workers)
    expect_cases(len(pairing.pairs))
    scores, failures = run_cases(scorer.score, pairing.pairs, stage="Scoring", on_progress=on_progress)
    failures += [Failure(score.case.name, score.problem) for score in scores if score.problem]
    kinds = {score.is_picture: score.case.name for score in scores if score.is_picture is not None}
    if len(kinds) > 1:
        raise NnsegError(
            f"{kinds[True]} is a picture, in pixels, and {kinds[False]} is a scan, in mm. Score them apart."
        )
    units = Units(in_pixels=True in kinds)
    results = Results(
        scores=scores,
        names=_label_names(scores, labels, declared),
        regions=regions,
        metrics=metrics,
        steps=None if steps is None else [units.say(step) for step in steps.describe()],
        min_volume_mm3=scorer.steps.min_volume_mm3,
        per=scorer.steps.per,
        units=units,
    )
    return results, sorted([*pairing.failures, *failures], key=lambda failure: failure.case)


@dataclass(frozen=True, slots=True)
class _Scorer:
    steps: Steps
    declared: frozenset[int]
    regions: Regions
    metrics: Metrics
    workers: int

    def score(self, pair: Pair) -> CaseScore:
        outcome = attempt(pair.name, lambda: self._with_prediction(pair))
        if isinstance(outcome, CaseScore):
            return outcome
        # If the reference is at fault this raises, and the case is left out: its truth is not known.
        return replace(self._without_prediction(pair), problem=outcome.message)

    def _with_prediction(self, pair: Pair) -> CaseScore:
        # A case that has only a status is read as if its reference were empty, and scored by that status.
        readable = (
            pair
            if pair.case.mask or not pair.case.status
            else replace(pair, case=replace(pair.case, status="negative"))
        )
        return self._scored(pair, *readable.read_processed(self.steps.apply))

    def _without_prediction(self, pair: Pair) -> CaseScore:
        reference = pair.read_reference()
        if reference is not None:
            empty = Mask(np.zeros(reference.grid.shape, np.uint8), reference.grid)
            return self._scored(pair, empty, empty, reference)
        channels = pair.case.channels
        grid = attempt(pair.name, lambda: channels[0].read_image().grid) if channels else None
        return CaseScore(case=pair.case, slice_mm=_slice_mm(grid) if isinstance(grid, Grid) else math.nan)

    def _scored(self, pair: Pair, raw: Mask, processed: Mask, reference: Mask) -> CaseScore:
        score = score_case(
            pair.case, raw, processed, reference, metrics=self.metrics, regions=self.regions, workers=self.workers
        )
        unlisted = [key for key in score.structures if isinstance(key, int) and key not in self.declared]
        if self.declared and unlisted:
            source = pair.case.mask if any(map(score.has, unlisted)) else pair.prediction
            raise NnsegError(
                f"{source.path if source else pair.name}: it has the label {list_some(unlisted)}, but dataset.json "
                f"lists only {list_some(sorted(self.declared))}. Correct the mask, or list the label."
            )
        return replace(score, slice_mm=_slice_mm(reference.grid))


def _slice_mm(grid: Grid) -> float:
    return grid.spacing_mm[slice_axis(grid)]


def checked_regions(regions: Regions) -> dict[str, tuple[int, ...]]:
    for name, labels in regions.items():
        if not name or name.isdecimal() or name in (ANY, MEAN):
            raise NnsegError(
                f"A region cannot be called '{name}'. Give it a name that is no number, '{ANY}' or '{MEAN}'."
            )
        if not labels or not all(0 < label <= MAX_LABEL_VALUE for label in labels):
            raise NnsegError(f"The region '{name}' needs label numbers above 0, as in --region tumour=2,3.")
    return {name: tuple(sorted(set(labels))) for name, labels in regions.items()}


def _label_names(scores: Sequence[CaseScore], labels: Sequence[Label], declared: frozenset[int]) -> dict[int, str]:
    """Return every label, named by the data set, or else by the files if they agree. All-empty masks have label 1."""
    present = {key for score in scores for key in score.structures if isinstance(key, int)}
    names = {}
    for number in sorted(present | declared) or [1]:
        given = {score.names[number] for score in scores if number in score.names}
        names[number] = given.pop() if len(given) == 1 else ""
    return names | {label.value: label.name for label in labels if not label.region}
