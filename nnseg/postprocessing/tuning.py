"""Choosing the steps that gain on validation cases: Youden's J judges the filter, and mean Dice the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nnseg.evaluation.lesions import Per, passes_cut, spell_volume
from nnseg.imaging.units import MILLIMETRES, Units
from nnseg.postprocessing.choosing import Choice, choose_by_dice
from nnseg.postprocessing.cut import youden_cut_mm3
from nnseg.postprocessing.scatter import Reference
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import Scores, StepsFile
from nnseg.postprocessing.trials import MaskPair, MeanDice, Trial, mean_dice, read_trials
from nnseg.runtime.errors import Failure
from nnseg.runtime.progress import OnProgress, ignore_progress


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuning:
    """`notes` gives the reason for each choice. The scores are from the tuning cases, and so are optimistic."""

    steps: Steps
    notes: tuple[str, ...]
    positives: int
    negative_names: frozenset[str]
    before: Scores
    after: Scores
    failures: tuple[Failure, ...] = ()
    units: Units = MILLIMETRES

    @property
    def negatives(self) -> int:
        return len(self.negative_names)

    @property
    def done(self) -> int:
        return self.positives + self.negatives

    def as_file(self) -> StepsFile:
        return StepsFile(
            **dict(self.steps),
            notes=self.notes,
            positive_cases=self.positives,
            negative_cases=self.negatives,
            failed_cases=tuple(failure.case for failure in self.failures),
            before=self.before,
            after=self.after,
        )


def tune_steps(
    pairs: Sequence[MaskPair],
    *,
    per: Per = "case",
    further: Sequence[Reference] = (),
    on_progress: OnProgress = ignore_progress,
) -> Tuning:
    """Try each step on top of those kept before it. A pair that cannot be read is a failure, and counts for nothing.

    `further` are references with no prediction, such as the training cases'. They can only bar the largest component.
    """
    trials, failures = read_trials(pairs, per, on_progress)
    positives = [trial for trial in trials if trial.positive]
    raw = [trial.raw_dice for trial in positives]
    cut_mm3, reason = _choose_cut(trials)
    best, notes = Choice(Steps(min_volume_mm3=cut_mm3, per=per), raw), [reason]
    if positives:
        best, reasons = choose_by_dice(positives, best, further, on_progress)
        notes += reasons
    units = Units(in_pixels=any(trial.grid.is_picture for trial in trials))
    return Tuning(
        steps=best.steps,
        notes=tuple(map(units.say, notes)),
        positives=len(positives),
        negative_names=frozenset(trial.pair.name for trial in trials if not trial.positive),
        before=_scores(trials, None, mean_dice(raw)),
        after=_scores(trials, cut_mm3, mean_dice(best.cases)),
        failures=tuple(failures),
        units=units,
    )


def _choose_cut(trials: Sequence[Trial]) -> tuple[float | None, str]:
    positive = [trial.positive for trial in trials]
    if all(positive):
        return None, (
            "Volume filter: no cut is chosen, because there are no negative cases to measure specificity on. "
            "Add cases whose reference is empty, or whose status in a case table is 'negative'."
        )
    if not any(positive):
        return None, "Volume filter: no cut is chosen, because there are no positive cases: every reference is empty."
    cut_mm3 = youden_cut_mm3(positive, [trial.score_mm3 for trial in trials])
    before, after = (_scores(trials, cut, {}) for cut in (None, cut_mm3))
    if not cut_mm3:
        return 0.0, f"Volume filter: not kept, so the cut is 0. No cut raises Youden's J above {before.youden_j:.3f}."
    return cut_mm3, (
        f"Volume filter: kept, with a cut of {spell_volume(cut_mm3)}. Youden's J rises from {before.youden_j:.3f} to "
        f"{after.youden_j:.3f}; sensitivity goes from {before.sensitivity:.1%} to {after.sensitivity:.1%}, and "
        f"specificity from {before.specificity:.1%} to {after.specificity:.1%}."
    )


def _scores(trials: Sequence[Trial], cut_mm3: float | None, dice: MeanDice) -> Scores:
    positive = np.array([trial.positive for trial in trials], dtype=bool)
    right = passes_cut(np.array([trial.score_mm3 for trial in trials]), cut_mm3) == positive
    sensitivity, specificity = (float(right[side].mean()) if side.any() else None for side in (positive, ~positive))
    return Scores(
        sensitivity=sensitivity,
        specificity=specificity,
        youden_j=None if sensitivity is None or specificity is None else sensitivity + specificity - 1,
        mean_dice=fmean(dice.values()) if dice else None,
    )
