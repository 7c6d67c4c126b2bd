"""Every set of features with its classifiers, on folds drawn at random and on folds drawn by group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

import numpy as np

from nnseg.runtime.parallel import map_ahead
from nnseg.runtime.progress import OnProgress, Progress
from nnseg.studies.classes.pictures import Pictures
from nnseg.studies.renal.classifiers import CLASSIFIERS, NEAREST, CrossValidated, Features, Folding, cross_validate

RAW: Final = "raw"
FILTERED: Final = "filtered"
VARIANTS: Final = (RAW, FILTERED)


class Trial(NamedTuple):
    backbones: tuple[str, ...]  # Two are fused.
    variant: str
    classifier: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Trials:
    """All results on one set of folds. `thumbnails` is what the nearest thumbnail alone achieves."""

    results: Mapping[Trial, CrossValidated]
    thumbnails: CrossValidated
    leaked_share: float  # Of the held-out pictures, those whose group is trained on.


@dataclass(frozen=True, slots=True, kw_only=True)
class BothWays:
    """`random` is the paper's way, `grouped` the sound one. Between them lies `main` at random, but ranked soundly."""

    main: Trial
    random: Trials
    ranked_inside: CrossValidated
    grouped: Trials


def list_trials(backbones: Sequence[str], fused: tuple[str, ...]) -> list[Trial]:
    """Each backbone has the softmax. The two that are fused, and their fusion, have every classifier."""
    return [
        Trial(names, variant, classifier)
        for variant in VARIANTS
        for names in (*((name,) for name in backbones), fused)
        for classifier in (CLASSIFIERS if set(names) <= set(fused) else ["softmax"])
    ]


def run_trials(
    features: Mapping[tuple[str, str], Features],
    pictures: Pictures,
    main: Trial,
    *,
    fold_count: int,
    seed: int,
    on_progress: OnProgress,
) -> BothWays:
    """`features` are by backbone and variant, and are those of the pictures' pool."""
    trials = list_trials(list(dict.fromkeys(name for name, _ in features)), main.backbones)
    random, grouped = (_folding(pictures, fold_count, grouped=each, seed=seed) for each in (False, True))

    def run(trial: Trial, folding: Folding) -> CrossValidated:
        sets = [features[name, trial.variant] for name in trial.backbones]
        return cross_validate(sets, CLASSIFIERS[trial.classifier], folding)

    def run_all(folding: Folding, stage: str) -> Trials:
        results = {}
        for trial, result in zip(trials, map_ahead(lambda trial: run(trial, folding), trials), strict=True):
            results[trial] = result
            on_progress(Progress(stage, len(results), len(trials)))
        pool, pixels = pictures.pool, pictures.thumbnails[pictures.pool].astype(np.float32)
        leaked = [pictures.leaked(pool[held], pool[~held]) for held in folding.held_out]
        return Trials(
            results=results,
            thumbnails=cross_validate([pixels.reshape(len(pool), -1)], NEAREST, folding),
            leaked_share=float(np.concatenate(leaked).mean()),
        )

    return BothWays(
        main=main,
        random=run_all(random, "Classifiers on random folds"),
        ranked_inside=run(main, replace(random, ranks_inside=True)),
        grouped=run_all(grouped, "Classifiers on grouped folds"),
    )


def _folding(pictures: Pictures, count: int, *, grouped: bool, seed: int) -> Folding:
    pool = pictures.pool
    return Folding(
        classes=pictures.classes,
        positive=pictures.positive,
        truth=pictures.truth[pool],
        folds=pictures.deal(pool, [1] * count, grouped=grouped, seed=seed),
        units=pictures.units(grouped=grouped)[pool],
        ranks_inside=grouped,
        seed=seed,
    )
