"""Choosing the volume filter's cut at the maximum of Youden's J."""

import numpy as np
from numpy.typing import ArrayLike

from nnseg.evaluation.lesions import VOLUME_TOLERANCE


def youden_cut_mm3(positive: ArrayLike, scores_mm3: ArrayLike) -> float:
    """Return the cut midway between the two volumes around the maximum. Both classes must be present.

    Ties go to the lower cut, and the lowest is 0: no filter.

    >>> youden_cut_mm3([False, False, True, True], [0, 40, 100, 900])
    70.0
    >>> youden_cut_mm3([False, False, True, True], [0, 0, 100, 900])
    0.0
    """
    truth, scores = np.asarray(positive, dtype=bool), np.asarray(scores_mm3, dtype=float)
    volumes = np.unique(scores)
    # Volumes that differ only by a header's rounding are one volume: no cut can part them.
    apart = volumes[:-1] < volumes[1:] * (1 - 4 * VOLUME_TOLERANCE)
    cuts = np.r_[0, ((volumes[:-1] + volumes[1:]) / 2)[apart]]
    positives, negatives = np.sort(scores[truth]), np.sort(scores[~truth])
    missed, rejected = (np.searchsorted(side, cuts, "right") for side in (positives, negatives))
    # J times the two counts is a whole number, so that rounding cannot break a tie.
    return float(cuts[np.argmax(rejected * len(positives) - missed * len(negatives))])
