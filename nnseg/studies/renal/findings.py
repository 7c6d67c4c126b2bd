"""All that the renal study has found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.squares import Squares
from nnseg.evaluation.intervals import Estimate, bootstrap_mean
from nnseg.studies.classes.backbones import Backbone, backbone_title
from nnseg.studies.classes.pictures import Pictures
from nnseg.studies.classes.tuning import Tuned
from nnseg.studies.renal.classifiers import CLASSIFIERS, METRICS, CrossValidated
from nnseg.studies.renal.trials import BothWays, Trial, Trials


@dataclass(frozen=True, slots=True, kw_only=True)
class Filtering:
    threshold: int
    is_given: bool
    counts: NDArray[np.int_]  # The histogram that the threshold is read from.
    examples: Mapping[str, Squares]  # One picture of each class.


@dataclass(frozen=True, slots=True, kw_only=True)
class RenalFindings:
    pictures: Pictures
    backbones: Mapping[str, Backbone]
    filtering: Filtering
    trials: BothWays
    tuned: Sequence[Tuned]
    activations: Sequence[NDArray[np.float32]]

    @property
    def is_sound(self) -> bool:
        return self.pictures.is_grouped

    @property
    def own(self) -> Trials:
        """The results on the protocol's folds."""
        return self.trials.grouped if self.is_sound else self.trials.random

    @property
    def fold_count(self) -> int:
        return len(self.own.thumbnails.by_fold)

    @property
    def papers_choice(self) -> Trial:
        """The classifier with the best fold of all, on the main features. A tie goes to the one that was named."""
        main, results = self.trials.main, self.trials.random.results
        rivals = [main, *(main._replace(classifier=name) for name in CLASSIFIERS)]
        return max(rivals, key=lambda trial: results[trial].best["accuracy"])

    @property
    def leading(self) -> Trial:
        return self.trials.main if self.is_sound else self.papers_choice

    def reported(self, result: CrossValidated) -> dict[str, float]:
        """Return the protocol's figures: the means over the folds, or those of the best fold."""
        return {name: float(result.values(name).mean()) if self.is_sound else result.best[name] for name in METRICS}


def lead_over(one: CrossValidated, other: CrossValidated) -> Estimate:
    """Return how much more accurate `one` is, paired by picture. The units of `other` are resampled."""
    return bootstrap_mean(one.right.astype(int) - other.right, other.calls.patients)


def features_title(backbones: Sequence[str]) -> str:
    return " + ".join(map(backbone_title, backbones))


def trial_title(trial: Trial) -> str:
    fused = "fused " if trial.backbones[1:] else ""
    features = f"the {fused}features of {features_title(trial.backbones)}"
    return f"{CLASSIFIERS[trial.classifier].title} on {features}, from {trial.variant} pictures"
