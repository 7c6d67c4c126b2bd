"""Choosing the steps that mean Dice judges: the largest component, hole filling and the hull."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Final

import numpy as np

from nnseg.postprocessing.gains import ROUNDING, is_real_gain
from nnseg.postprocessing.scatter import TOGETHER, Reference, Scatter
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.trials import Trial, dice_after, mean_dice
from nnseg.runtime.errors import list_some
from nnseg.runtime.progress import OnProgress, Progress

SOLIDITIES: Final = (0.8, 0.9, 0.95)
_LEAST_GAIN_TO_DELETE: Final = 0.001

Labels = tuple[int, ...]
# Adds one step for the given labels to the steps chosen so far.
_Adding = Callable[[Steps, Labels], Steps]


@dataclass(frozen=True, slots=True)
class Choice:
    """`cases` holds, for each positive case, the Dice of each label of its reference."""

    steps: Steps
    cases: Sequence[dict[int, float]]

    @property
    def mean(self) -> float:
        return fmean(mean_dice(self.cases).values())

    def gains(self, before: "Choice", label: int) -> list[float]:
        pairs = zip(self.cases, before.cases, strict=True)
        if label == TOGETHER:
            return [fmean(new.values()) - fmean(old.values()) for new, old in pairs]
        return [new[label] - old[label] for new, old in pairs if label in new]


def choose_by_dice(
    trials: Sequence[Trial], best: Choice, further: Sequence[Reference], on_progress: OnProgress
) -> tuple[Choice, list[str]]:
    """Try each step on top of `best` and of those kept before it. Return the outcome, and the reason for each step."""
    predicted = tuple(sorted({label for trial in trials for label in trial.predicted_labels}))
    referenced = mean_dice(best.cases)
    labels = tuple(label for label in predicted if label in referenced)
    if not labels:
        return best, [
            f"No other step is tried, because on positive cases the references hold label {list_some(referenced)} and "
            f"the predictions hold {list_some(predicted) or 'none'}. Check that both number their labels alike."
        ]
    judge = _Judge(trials, labels, Scatter({trial.pair.name: trial.scattered for trial in trials}, further))
    rounds: dict[str, Callable[[Choice], _Outcome]] = {
        "Largest component of all labels together": partial(judge.largest_of_all, predicted=predicted),
        "Largest component": judge.largest_of_each,
        "Hole filling": judge.holes,
        "Convex hull": judge.hull,
    }
    titles = list(rounds)[len(predicted) == 1 :]
    best, notes = judge.tried([best.steps])[0] if best.steps.min_volume_mm3 else best, []
    for done, title in enumerate(titles):
        on_progress(Progress("Trying steps", done, len(titles), title))
        outcome = rounds[title](best)
        notes.append(f"{title}: {_verdict(best, outcome)}")
        best = outcome.choice if outcome.is_kept else best
    on_progress(Progress("Trying steps", len(titles), len(titles)))
    return best, notes


@dataclass(frozen=True, slots=True)
class _Outcome:
    choice: Choice
    is_kept: bool
    remark: str = ""
    is_barred: bool = False


@dataclass(frozen=True, slots=True)
class _Judge:
    trials: Sequence[Trial]
    labels: Labels
    scatter: Scatter

    def tried(self, candidates: Sequence[Steps]) -> list[Choice]:
        return list(map(Choice, candidates, dice_after(self.trials, candidates)))

    def largest_of_all(self, best: Choice, predicted: Labels) -> _Outcome:
        (tried,) = self.tried([best.steps.model_copy(update={"keep_largest": (predicted,)})])
        gaining, remark = self._deletable(best, tried, (TOGETHER,))
        return _Outcome(tried, bool(gaining) and tried.mean > best.mean + ROUNDING, remark, bool(remark))

    def largest_of_each(self, best: Choice) -> _Outcome:
        (tried,) = self.tried([_with_largest(best.steps, self.labels)])
        gaining, remark = self._deletable(best, tried, self.labels)
        return replace(self._narrowed(best, tried, _with_largest, gaining), remark=remark, is_barred=bool(remark))

    def holes(self, best: Choice) -> _Outcome:
        return _best_of(self._each_form(best, [_with_holes]))

    def hull(self, best: Choice) -> _Outcome:
        """Take the better of 3D and slice by slice, and then try it on only the nearly convex components."""
        is_flat = all(1 in trial.grid.shape for trial in self.trials)
        forms = [partial(_with_hull, by_slice=by_slice) for by_slice in (False, True)[: 2 - is_flat]]
        plain = _best_of(self._each_form(best, forms))
        by_slice = plain.choice.steps.hull_by_slice
        forms = [partial(_with_hull, by_slice=by_slice, solidity=solidity) for solidity in SOLIDITIES]
        chosen = _best_of([plain, *self._each_form(best, forms)])
        if solidity := chosen.choice.steps.hull_min_solidity:
            return replace(
                chosen,
                remark=f" That is for components that fill at least {solidity:.0%} of their hull. "
                f"A hull around every component gives {plain.choice.mean:.4f}.",
            )
        return chosen

    def _each_form(self, best: Choice, forms: Sequence[_Adding]) -> Iterator[_Outcome]:
        for add, tried in zip(forms, self.tried([add(best.steps, self.labels) for add in forms]), strict=True):
            gaining = tuple(label for label in self.labels if is_real_gain(tried.gains(best, label)))
            yield self._narrowed(best, tried, add, gaining)

    def _narrowed(self, best: Choice, on_all: Choice, add: _Adding, gaining: Labels) -> _Outcome:
        """Try the step again on only the labels that gain: one label's step can take voxels from another."""
        tried = self.tried([add(best.steps, gaining)])[0] if 0 < len(gaining) < len(self.labels) else on_all
        return _Outcome(tried, bool(gaining) and tried.mean > best.mean + ROUNDING)

    def _deletable(self, best: Choice, tried: Choice, labels: Labels) -> tuple[Labels, str]:
        """Dice hardly sees a small second lesion go, so it cannot be the only judge of a step that deletes."""
        gaining = [label for label in labels if is_real_gain(tried.gains(best, label), _LEAST_GAIN_TO_DELETE)]
        barred = {label: case for label in gaining if (case := self.scatter.witness(label))}
        where = list_some(case if label == TOGETHER else f"label {label} in {case}" for label, case in barred.items())
        remark = f" It is never kept where a reference has several sizeable components ({where}): it would delete them."
        return tuple(label for label in gaining if label not in barred), remark if barred else ""


def _with_largest(steps: Steps, labels: Labels) -> Steps:
    earlier = () if isinstance(steps.keep_largest, bool) else steps.keep_largest
    return steps.model_copy(update={"keep_largest": (*earlier, *((label,) for label in labels))})


def _with_holes(steps: Steps, labels: Labels) -> Steps:
    return steps.model_copy(update={"fill_holes": labels})


def _with_hull(steps: Steps, labels: Labels, *, by_slice: bool, solidity: float = 0.0) -> Steps:
    return steps.model_copy(update={"convex_hull": labels, "hull_by_slice": by_slice, "hull_min_solidity": solidity})


def _best_of(outcomes: Iterable[_Outcome]) -> _Outcome:
    """Of equals, the first and simplest wins."""
    return max(outcomes, key=lambda outcome: (outcome.is_kept, outcome.choice.mean))


def _verdict(before: Choice, outcome: _Outcome) -> str:
    old, new = before.mean, outcome.choice.mean
    if abs(new - old) <= ROUNDING:
        return f"not kept. Mean Dice stays at {old:.4f}.{outcome.remark}"
    digits = max(4, int(np.ceil(-np.log10(abs(new - old)))))
    scores = f"from {old:.{digits}f} to {new:.{digits}f}"
    if outcome.is_kept:
        return f"kept. Mean Dice rises {scores}.{outcome.remark}"
    if new < old:
        return f"not kept. Mean Dice would fall {scores}.{outcome.remark}"
    if outcome.is_barred:
        return f"not kept, although mean Dice would rise {scores}.{outcome.remark}"
    doubt = f"on {len(before.cases)} case(s) that is too small or too uneven to tell from noise"
    return f"not kept. Mean Dice would rise {scores}, but {doubt}.{outcome.remark}"
