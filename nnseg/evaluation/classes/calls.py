"""A classifier's calls on a set of cases, beside the truth."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.runtime.errors import NnsegError, list_some

NO_CALL: Final = -1

_NEGATIVE: Final = re.compile(r"(normal|healthy|benign|control|neg|negative|absent|no|non|not)s?([\W_].*)?|notumou?r")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Calls:
    """`truth` and `predicted` count into `classes`. A case that failed is NO_CALL, and its probabilities are NaN.

    `patients` names what each case is resampled with: its patient, its group of slices, or else itself.
    """

    classes: tuple[str, ...]
    truth: NDArray[np.int_]
    predicted: NDArray[np.int_]
    patients: Sequence[str]
    probabilities: NDArray[np.float64] | None = None  # (case, class)

    @classmethod
    def of(cls, classes: Sequence[str], truth: ArrayLike, probabilities: ArrayLike, patients: Sequence[object]) -> Self:
        """Call each case by its largest probability."""
        chances = np.asarray(probabilities, dtype=float)
        return cls(
            classes=tuple(classes),
            truth=np.asarray(truth, dtype=int),
            predicted=np.where(np.isnan(chances).any(axis=1), NO_CALL, chances.argmax(axis=1)),
            patients=[str(patient) for patient in patients],
            probabilities=chances,
        )

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def patient_count(self) -> int:
        return len(set(self.patients))

    def subset(self, chosen: ArrayLike) -> Self:
        """`chosen` is a mask, or the cases' positions."""
        rows = np.arange(len(self))[np.asarray(chosen)]
        return replace(
            self,
            truth=self.truth[rows],
            predicted=self.predicted[rows],
            patients=[self.patients[row] for row in rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
        )

    def with_probabilities(self) -> tuple[Self, NDArray[np.float64]] | None:
        """Return the cases that have probabilities, and those."""
        if self.probabilities is None or not (given := ~np.isnan(self.probabilities).any(axis=1)).any():
            return None
        return self.subset(given), self.probabilities[given]

    def confusion(self) -> NDArray[np.int_]:
        """Return (true class, called class) counts. A last column counts the cases with no call."""
        counts = np.zeros((len(self.classes), len(self.classes) + 1), int)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts


def positive_class(classes: Sequence[str], asked: str | None = None) -> int | None:
    """Return the class that sensitivity and precision speak of, or None where they are means over the classes.

    Of two classes it is the second, unless only that one is named like health.

    >>> positive_class(["cancer", "healthy"]), positive_class(["Normal", "Tumor"]), positive_class(["a", "b", "c"])
    (0, 1, None)
    """
    names = [name.casefold() for name in classes]
    if asked is not None:
        if asked.casefold() not in names:
            raise NnsegError(f"The positive class is given as '{asked}'. Choose one of {list_some(classes)}.")
        return names.index(asked.casefold())
    if len(names) != 2:
        return None
    return 0 if _NEGATIVE.fullmatch(names[1]) and not _NEGATIVE.fullmatch(names[0]) else 1


def sum_by(kinds: NDArray[np.int_], weights: NDArray, count: int) -> NDArray[np.float64]:
    """Return (resample, kind) sums of (resample, case) weights, where each case is of one of `count` kinds."""
    return np.array([np.bincount(kinds, row, count) for row in weights], dtype=float)
