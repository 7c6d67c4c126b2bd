"""Trying steps on many cases, with each file read once and few masks in memory."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Protocol, Self

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from nnseg.evaluation.lesions import Per, case_score_mm3
from nnseg.evaluation.overlap import dice_by_label
from nnseg.imaging.grid import Grid, Shape
from nnseg.imaging.image import Mask, count_labels
from nnseg.postprocessing.scatter import scattered_labels
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.errors import Failure
from nnseg.runtime.limits import require_labels_within_limit
from nnseg.runtime.parallel import map_ahead, run_cases
from nnseg.runtime.progress import OnProgress

# Squeezed and compressed, a pair of tumour masks takes a few kB. Pairs past this budget are read again when needed.
KEPT_BYTES: Final = 256 << 20

# For each label that a reference has, its mean Dice over the cases whose reference has it.
MeanDice = dict[int, float]


class MaskPair(Protocol):
    @property
    def name(self) -> str: ...

    def read(self) -> tuple[Mask, Mask]:
        """Return the prediction and the reference on one grid."""


@dataclass(frozen=True, slots=True)
class _Packed:
    data: bytes
    dtype: np.dtype
    shape: Shape

    @classmethod
    def of(cls, array: NDArray) -> Self:
        return cls(isal_zlib.compress(array.reshape(-1).data, 1), array.dtype, array.shape)

    def unpack(self) -> NDArray:
        return np.frombuffer(isal_zlib.decompress(self.data), self.dtype).reshape(self.shape)


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """What is kept of one case."""

    pair: MaskPair
    grid: Grid
    score_mm3: float
    predicted_labels: frozenset[int]
    scattered: frozenset[int]  # The labels that the reference has in several pieces.
    raw_dice: dict[int, float]
    packed: _Packed | None

    @property
    def positive(self) -> bool:
        return bool(self.raw_dice)

    def dice_after(self, candidates: Sequence[Steps]) -> list[dict[int, float]]:
        if not self.positive or not self.predicted_labels:
            return [self.raw_dice] * len(candidates)
        prediction, reference = self.packed.unpack() if self.packed else _squeezed(*self.pair.read())
        results = []
        for steps in candidates:
            labels = prediction.copy()
            steps.apply_in_place(labels, self.grid)
            results.append(self.raw_dice if np.array_equal(labels, prediction) else dice_by_label(labels, reference))
        return results


def read_trials(pairs: Sequence[MaskPair], per: Per, on_progress: OnProgress) -> tuple[list[Trial], list[Failure]]:
    lock, free_bytes = threading.Lock(), KEPT_BYTES

    def keep(both: NDArray) -> _Packed | None:
        nonlocal free_bytes
        packed = _Packed.of(both)
        with lock:
            free_bytes -= len(packed.data)
            return packed if free_bytes >= 0 else None

    def read(pair: MaskPair) -> Trial:
        prediction, reference = pair.read()
        both = _squeezed(prediction, reference)
        predicted_labels = frozenset(count_labels(both[0]))
        require_labels_within_limit(len(predicted_labels), f"{pair.name}'s prediction")
        raw_dice = dice_by_label(*both)
        require_labels_within_limit(len(raw_dice), f"{pair.name}'s reference")
        return Trial(
            pair=pair,
            grid=prediction.grid,
            score_mm3=case_score_mm3(prediction, per),
            predicted_labels=predicted_labels,
            scattered=scattered_labels(both[1]),
            raw_dice=raw_dice,
            packed=keep(both) if raw_dice else None,
        )

    return run_cases(read, pairs, stage="Reading masks", on_progress=on_progress)


def dice_after(trials: Sequence[Trial], candidates: Sequence[Steps]) -> list[tuple[dict[int, float], ...]]:
    """Return each candidate's scores on each case, from one pass over the cases."""
    return list(zip(*map_ahead(lambda trial: trial.dice_after(candidates), trials), strict=True))


def mean_dice(cases: Sequence[Mapping[int, float]]) -> MeanDice:
    labels = sorted({label for case in cases for label in case})
    return {label: float(np.mean([case[label] for case in cases if label in case])) for label in labels}


def _squeezed(prediction: Mask, reference: Mask) -> NDArray:
    """Return both label maps, stacked, with each stretch of planes that are empty in both cut down to one plane.

    No component, hole or hull crosses an empty plane, so every step and every Dice comes out the same.
    """
    maps = [prediction.labels, reference.labels]
    filled = np.logical_or(*(labels.max(axis=2) for labels in maps))
    slices, rows = _needed_planes(filled.any(axis=1)), _needed_planes(filled.any(axis=0))
    both = np.stack([labels[np.ix_(slices, rows)] for labels in maps])
    return both.take(_needed_planes(both.max(axis=(0, 1, 2)) > 0), axis=3)


def _needed_planes(filled: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.flatnonzero(filled | np.append(True, filled[:-1]))
