"""Temperature scaling (Guo et al. 2017): one number that makes probabilities mean what they say, and moves no call."""

from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

TEMPERATURE_BOUNDS: Final = (0.05, 100.0)


def probabilities_of(logits: ArrayLike, temperature: float = 1.0) -> NDArray[np.float64]:
    return softmax(np.asarray(logits, np.float64) / temperature, axis=-1)


def fit_temperature(logits: ArrayLike, targets: ArrayLike, independent_count: int | None = None) -> float:
    """Return the temperature of the least cross-entropy, on (case, class) logits of cases that were not trained on.

    As in Platt's scaling, each target keeps a doubt of one case in n + 2, or a few cases that are all called right
    would promise certainty. n is the number of cases, or `independent_count` where they come in groups.
    """
    scores, true = np.asarray(logits, np.float64), np.asarray(targets)
    doubt = 1 / ((independent_count or len(true)) + 2)
    wanted = np.full(scores.shape, doubt / (scores.shape[1] - 1))
    wanted[np.arange(len(true)), true] = 1 - doubt

    def cross_entropy(log_temperature: float) -> float:
        return float(-(wanted * log_softmax(scores / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(cross_entropy, bounds=np.log(TEMPERATURE_BOUNDS), method="bounded").x))
