"""The Dice of each test picture with and without the hull, and its means with their intervals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Final, Literal

from nnseg.datasets.pairing import Pair
from nnseg.datasets.subjects import subject_of
from nnseg.evaluation.intervals import Estimate, bootstrap_ratios
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.trials import dice_after, read_trials
from nnseg.runtime.errors import Failure
from nnseg.runtime.progress import OnProgress

TestSet = Literal["normal", "noisy"]

HULL: Final = Steps(convex_hull=True)
MEASURES: Final = ("without_hull", "with_hull", "increase", "increase_percent", "tuned", "tuned_increase")


@dataclass(frozen=True, slots=True)
class PictureDice:
    """Each is the mean over the labels that the reference has. `tuned` is after the steps that validation chose."""

    pair: Pair
    without_hull: float
    with_hull: float
    tuned: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    """One network, trained on one split, on one test set."""

    network: str
    split: str
    test_set: TestSet
    pictures: Sequence[PictureDice]


def score_pictures(
    pairs: Sequence[Pair], tuned: Steps, on_progress: OnProgress
) -> tuple[list[PictureDice], list[Failure]]:
    """Score the pictures whose reference has a label. One with no usable prediction is a failure."""
    trials, failures = read_trials(pairs, tuned.per, on_progress)
    positives, by_name = [trial for trial in trials if trial.positive], {pair.name: pair for pair in pairs}
    scores = zip(positives, *dice_after(positives, [HULL, tuned]), strict=True)
    return [
        PictureDice(by_name[trial.pair.name], *(fmean(dice.values()) for dice in (trial.raw_dice, *after)))
        for trial, *after in scores
    ], failures


def estimate(cells: Sequence[Cell]) -> dict[str, Estimate]:
    """Return each of MEASURES, over the pictures of all `cells`. An increase is paired, and subjects are resampled."""
    by_picture = defaultdict(list)
    for picture in (picture for cell in cells for picture in cell.pictures):
        by_picture[subject_of(picture.pair.case), picture.pair.name].append(picture)
    if not by_picture:
        return dict.fromkeys(MEASURES, Estimate())
    above, below = [], []
    for pictures in by_picture.values():
        raw, hull, tuned = (
            fmean(getattr(each, name) for each in pictures) for name in ("without_hull", "with_hull", "tuned")
        )
        above.append([raw, hull, hull - raw, 100 * (hull - raw), tuned, tuned - raw])
        below.append([1, 1, 1, raw, 1, 1])
    return dict(zip(MEASURES, bootstrap_ratios(above, below, [subject for subject, _ in by_picture]), strict=True))
