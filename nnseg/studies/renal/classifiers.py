"""Ranking, halving and fusing deep features, and cross-validating the six classifiers on them. None is stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from nnseg.evaluation.classes.calls import Calls
from nnseg.evaluation.classes.metrics import measure

Features = NDArray[np.float32]  # (picture, feature)

METRICS: Final = ("accuracy", "precision", "sensitivity", "specificity", "f1", "mcc")
_NEIGHBOURS: Final = 5


@dataclass(frozen=True, slots=True)
class Learner:
    """`build` takes a seed and the number of training pictures."""

    title: str
    settings: str
    build: Callable[[int, int], Any]


CLASSIFIERS: Final[Mapping[str, Learner]] = {
    "softmax": Learner("Softmax", "logistic regression with C = 1", lambda *_: LogisticRegression(max_iter=1000)),
    "naive-bayes": Learner("Naive Bayes", "Gaussian", lambda *_: GaussianNB()),
    "decision-tree": Learner("Decision tree", "Gini", lambda seed, _: DecisionTreeClassifier(random_state=seed)),
    "random-forest": Learner("Random forest", "100 trees", lambda seed, _: RandomForestClassifier(random_state=seed)),
    "knn": Learner("KNN", f"{_NEIGHBOURS} neighbours", lambda _, count: KNeighborsClassifier(min(_NEIGHBOURS, count))),
    "svm": Learner("SVM", "radial kernel with C = 1", lambda *_: SVC()),
}
NEAREST: Final = Learner("Nearest thumbnail", "one neighbour", lambda *_: KNeighborsClassifier(1))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Folding:
    """The fold and the resampling unit of each picture, and whether a fold's features are ranked without it."""

    classes: Sequence[str]
    positive: int | None
    truth: NDArray[np.int_]
    folds: NDArray[np.int_]
    units: NDArray[np.int_]
    ranks_inside: bool
    seed: int

    @property
    def held_out(self) -> list[NDArray[np.bool_]]:
        return [self.folds == fold for fold in np.unique(self.folds)]


@dataclass(frozen=True, eq=False)
class CrossValidated:
    """`calls` has each picture as called by the fold that held it out."""

    folding: Folding
    calls: Calls

    @cached_property
    def by_fold(self) -> list[dict[str, float]]:
        return [measure(self.calls.subset(held), self.folding.positive) for held in self.folding.held_out]

    @property
    def best_fold(self) -> int:
        return int(np.argmax([fold["accuracy"] for fold in self.by_fold]))

    @property
    def best(self) -> dict[str, float]:
        return self.by_fold[self.best_fold]

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.calls.predicted == self.calls.truth

    def values(self, metric: str) -> NDArray[np.float64]:
        """A fold that calls nothing positive has a precision of 0 here, so that it cannot drop out of a mean."""
        return np.nan_to_num([fold[metric] for fold in self.by_fold])


def fuse(sets: Sequence[Features], ranked_on: NDArray[np.bool_]) -> Features:
    """Join the half of each set's features that have the largest mean over the pictures `ranked_on`.

    >>> fuse([np.array([[1, 9], [8, 1]]), np.array([[5, 2], [5, 2]])], np.array([True, False])).tolist()
    [[9, 5], [1, 5]]
    """
    orders = (np.argsort(-each[ranked_on].mean(axis=0), kind="stable") for each in sets)
    return np.hstack([each[:, order[: len(order) // 2]] for each, order in zip(sets, orders, strict=True)])


def cross_validate(sets: Sequence[Features], learner: Learner, folding: Folding) -> CrossValidated:
    """One set of features is used whole, and several are fused."""
    scores = np.zeros((len(folding.truth), len(folding.classes)))
    for held in folding.held_out:
        features = sets[0] if len(sets) == 1 else fuse(sets, ~held if folding.ranks_inside else np.ones_like(held))
        if learner is not NEAREST:  # Pixels share one scale already.
            features = StandardScaler().fit(features[~held]).transform(features)
        model = learner.build(folding.seed, int((~held).sum())).fit(features[~held], folding.truth[~held])
        scores[np.ix_(held, model.classes_)] = _scores(model, features[held])
    return CrossValidated(folding, Calls.of(folding.classes, folding.truth, scores, folding.units.tolist()))


def _scores(model: Any, features: Features) -> NDArray[np.float64]:
    """An SVM has only margins. Their softmax orders the pictures for a ROC curve, and is no probability."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(features)
    margins = model.decision_function(features)
    return softmax(margins if margins.ndim == 2 else np.column_stack([-margins, margins]), axis=1)
