"""Choosing the steps that gain on validation cases: Youden's J judges the filter, and mean Dice the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Final

import numpy as np

from nnseg.evaluation.lesions import Per, passes_cut
from nnseg.postprocessing.cut import youden_cut_mm3
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import Scores, StepsFile
from nnseg.postprocessing.trials import MaskPair, MeanDice, Trial, mean_dice, mean_dice_after, read_trials
from nnseg.runtime.errors import Failure, list_some
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress

_ROUNDING: Final = 1e-12

# Adds one step for the given labels to the steps chosen so far.
_Adding = Callable[[Steps, tuple[int, ...]], Steps]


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


@dataclass(frozen=True, slots=True)
class _Choice:
    steps: Steps
    dice: MeanDice

    @property
    def mean(self) -> float:
        return fmean(self.dice.values())


def tune_steps(pairs: Sequence[MaskPair], *, per: Per = "case", on_progress: OnProgress = ignore_progress) -> Tuning:
    """Try each step on top of those kept before it. A pair that cannot be read is a failure, and counts for nothing."""
    trials, failures = read_trials(pairs, per, on_progress)
    positives = [trial for trial in trials if trial.positive]
    raw = _Choice(Steps(per=per), mean_dice([trial.raw_dice for trial in positives]))
    cut_mm3, reason = _choose_cut(trials)
    best, notes = _Choice(Steps(min_volume_mm3=cut_mm3, per=per), raw.dice), [reason]
    if positives:
        best, reasons = _choose_by_dice(positives, best, on_progress)
        notes += reasons
    return Tuning(
        steps=best.steps,
        notes=tuple(notes),
        positives=len(positives),
        negative_names=frozenset(trial.pair.name for trial in trials if not trial.positive),
        before=_scores(trials, None, raw.dice),
        after=_scores(trials, cut_mm3, best.dice),
        failures=tuple(failures),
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
        f"Volume filter: kept, with a cut of {cut_mm3:,.8g} mm³. Youden's J rises from {before.youden_j:.3f} to "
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


def _with_largest_of_all(steps: Steps, labels: tuple[int, ...]) -> Steps:
    return steps.model_copy(update={"keep_largest": (labels,)})


def _with_largest_of_each(steps: Steps, labels: tuple[int, ...]) -> Steps:
    earlier = () if isinstance(steps.keep_largest, bool) else steps.keep_largest
    return steps.model_copy(update={"keep_largest": (*earlier, *((label,) for label in labels))})


def _with_holes_filled(steps: Steps, labels: tuple[int, ...]) -> Steps:
    return steps.model_copy(update={"fill_holes": labels})


def _with_hull(steps: Steps, labels: tuple[int, ...]) -> Steps:
    return steps.model_copy(update={"convex_hull": labels})


def _with_hull_by_slice(steps: Steps, labels: tuple[int, ...]) -> Steps:
    return steps.model_copy(update={"convex_hull": labels, "hull_by_slice": True})


# In the order in which they run. Of the forms of one step, the best is taken.
_DICE_STEPS: Final[dict[str, tuple[_Adding, ...]]] = {
    "Largest component of all labels together": (_with_largest_of_all,),
    "Largest component": (_with_largest_of_each,),
    "Hole filling": (_with_holes_filled,),
    "Convex hull": (_with_hull, _with_hull_by_slice),
}


def _choose_by_dice(trials: Sequence[Trial], best: _Choice, on_progress: OnProgress) -> tuple[_Choice, list[str]]:
    predicted = tuple(sorted({label for trial in trials for label in trial.predicted_labels}))
    labels = tuple(label for label in predicted if label in best.dice)
    if not labels:
        return best, [
            f"No other step is tried, because on positive cases the references hold label {list_some(best.dice)} and "
            f"the predictions hold {list_some(predicted) or 'none'}. Check that both number their labels alike."
        ]
    if best.steps.min_volume_mm3:
        (best,) = _tried(trials, [best.steps])
    notes = []
    for done, (title, forms) in enumerate(_DICE_STEPS.items()):
        on_progress(Progress("Trying steps", done, len(_DICE_STEPS), title))
        if _with_largest_of_all not in forms:
            tried = _best_by_label(trials, best, forms, labels)
        elif len(predicted) > 1:
            (tried,) = _tried(trials, [_with_largest_of_all(best.steps, predicted)])
        else:
            continue
        notes.append(f"{title}: {_verdict(best, tried)}")
        best = tried if tried.mean > best.mean + _ROUNDING else best
    on_progress(Progress("Trying steps", len(_DICE_STEPS), len(_DICE_STEPS)))
    return best, notes


def _best_by_label(
    trials: Sequence[Trial], best: _Choice, forms: Sequence[_Adding], labels: tuple[int, ...]
) -> _Choice:
    """Try each form on all labels, then on only those that gained: one label's step can take voxels from another."""
    on_all = _tried(trials, [add(best.steps, labels) for add in forms])
    narrowed = []
    for add, tried in zip(forms, on_all, strict=True):
        gaining = tuple(label for label in labels if tried.dice[label] > best.dice[label] + _ROUNDING)
        if 0 < len(gaining) < len(labels):
            narrowed.append(add(best.steps, gaining))
    return max(_tried(trials, narrowed) + on_all, key=lambda choice: choice.mean)


def _tried(trials: Sequence[Trial], candidates: Sequence[Steps]) -> list[_Choice]:
    return list(map(_Choice, candidates, mean_dice_after(trials, candidates))) if candidates else []


def _verdict(before: _Choice, after: _Choice) -> str:
    change = after.mean - before.mean
    if abs(change) <= _ROUNDING:
        return f"not kept. Mean Dice stays at {before.mean:.4f}."
    digits = max(4, int(np.ceil(-np.log10(abs(change)))))
    scores = f"from {before.mean:.{digits}f} to {after.mean:.{digits}f}."
    return f"kept. Mean Dice rises {scores}" if change > 0 else f"not kept. Mean Dice would fall {scores}"
