"""What `nnseg study` does with a file that has a [renal] section."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import TRAIN
from nnseg.datasets.layouts import Dataset
from nnseg.datasets.squares import Squares, read_squares
from nnseg.inference.classes.features import extract_features
from nnseg.inference.classes.loading import open_classifier
from nnseg.networks.classifiers import build_classifier
from nnseg.networks.compute import choose_compute
from nnseg.runtime.errors import NnsegError
from nnseg.studies.classes.backbones import Backbone, backbone_title, find_backbones
from nnseg.studies.classes.pictures import TEST, Pictures, list_pictures, read_pictures
from nnseg.studies.classes.tuning import Tuner
from nnseg.studies.copies import with_picture
from nnseg.studies.design import Renal
from nnseg.studies.outcome import Prepared, Request
from nnseg.studies.page import Report
from nnseg.studies.renal.activations import stage_activations
from nnseg.studies.renal.classifiers import CLASSIFIERS, Features
from nnseg.studies.renal.findings import Filtering, RenalFindings, features_title
from nnseg.studies.renal.report import report_of, save_scores
from nnseg.studies.renal.threshold import find_threshold, histogram, without_artefacts
from nnseg.studies.renal.trials import FILTERED, RAW, Trial, run_trials

logger = logging.getLogger(__name__)

_NETWORKS: Final = ("vgg16", "vgg19", "resnet50", "resnet101", "densenet121", "densenet201")
_MOST_EXAMPLES: Final = 4
_SHORT_BATCH: Final = 8  # A budget is cut into a dozen runs, and on a CPU one full batch can outlast such a share.


def prepare(request: Request) -> Prepared:
    renal, tuner = request.design.renal, Tuner.checked(request, networks=_NETWORKS, recipe="renal")
    assert renal
    if len(set(renal.fused) & set(tuner.networks)) < 2:
        raise NnsegError(
            f"renal.fused is {' and '.join(renal.fused)}, but must name two of training.networks, which are "
            f"{', '.join(tuner.networks)}. Correct either."
        )
    if tuner.training.budget and choose_compute(request.device).device.type == "cpu":
        tuner = replace(tuner, recipe=tuner.recipe.model_copy(update={"batch_size": _SHORT_BATCH}))
    dataset = list_pictures(request.design)

    def run() -> Report:
        findings = _run(tuner, renal, dataset)
        save_scores(request.folder.all_scores, findings)
        return report_of(findings)

    return Prepared(dataset.found, [*tuner.intentions(dataset), *_intentions(tuner, renal)], run)


def _intentions(tuner: Tuner, renal: Renal) -> Iterator[str]:
    yield f"Filter: a threshold of {renal.threshold}." if renal.threshold else "Filter: a threshold from the histogram."
    yield (
        f"Classifiers: six, on {tuner.training.folds} random and grouped folds, with and without the filter. The main "
        f"one is {CLASSIFIERS[renal.classifier].title} on {features_title(renal.fused)}."
    )


def _run(tuner: Tuner, renal: Renal, dataset: Dataset) -> RenalFindings:
    request = tuner.request
    backbones, pictures = find_backbones(tuner.networks, renal), read_pictures(request, dataset)
    main = Trial(_fused(renal, backbones), FILTERED, renal.classifier)
    fold_count = min(tuner.training.folds, pictures.fewest_units(pictures.pool, grouped=True, least=2))
    if fold_count < tuner.training.folds:
        logger.warning("One class has only %d groups, so there are only so many folds.", fold_count)
    squares = read_squares(pictures.cases, pictures.examined.look, on_progress=request.on_progress)
    filtering = _filtering(pictures, squares, renal.threshold)
    variants = {RAW: squares, FILTERED: without_artefacts(squares, filtering.threshold)}
    features = dict(_deep_features(request, backbones, {name: each[pictures.pool] for name, each in variants.items()}))
    trials = run_trials(
        features, pictures, main, fold_count=fold_count, seed=tuner.training.seed, on_progress=request.on_progress
    )
    filtered = _write_pictures(request.folder.split(FILTERED) / "pictures", pictures.cases, variants[FILTERED])
    tuned = tuner.fine_tune(pictures, backbones, {RAW: pictures.cases, FILTERED: filtered})
    shown = next(run for run in tuned if (run.backbone.name, run.variant) == (main.backbones[0], FILTERED))
    (network,) = open_classifier(shown.folder).networks.values()
    activations = stage_activations(network, variants[FILTERED][pictures.part(TEST)[-1]])
    return RenalFindings(
        pictures=pictures, backbones=backbones, filtering=filtering, trials=trials, tuned=tuned, activations=activations
    )


def _fused(renal: Renal, backbones: Mapping[str, Backbone]) -> tuple[str, ...]:
    first, second = (backbones[name].name for name in renal.fused)
    if first == second:
        raise NnsegError(
            f"{backbone_title(first)} would serve for both {' and '.join(renal.fused)}, and cannot be fused with "
            "itself. Give their weights under renal.weights, or name another under renal.substitutes."
        )
    return first, second


def _filtering(pictures: Pictures, squares: Squares, given: int | None) -> Filtering:
    rows = pictures.part(TRAIN) if pictures.is_grouped else pictures.pool
    counts, firsts = histogram(squares[rows]), rows[np.unique(pictures.truth[rows], return_index=True)[1]]
    return Filtering(
        threshold=given or find_threshold(counts),
        is_given=given is not None,
        counts=counts,
        examples={pictures.classes[pictures.truth[row]]: squares[row] for row in firsts[:_MOST_EXAMPLES]},
    )


def _deep_features(
    request: Request, backbones: Mapping[str, Backbone], variants: Mapping[str, Squares]
) -> Iterator[tuple[tuple[str, str], Features]]:
    compute = choose_compute(request.device)
    for backbone in dict.fromkeys(backbones.values()):
        logger.info("Taking the deep features of %s.", backbone.title)
        network = build_classifier(backbone.name, None, weights=backbone.weights, seed=request.design.seed)
        for variant, squares in variants.items():
            cache = request.folder.split(variant) / "features"
            found = extract_features(network, squares, compute, cache=cache, on_progress=request.on_progress)
            yield (backbone.name, variant), found.logits


def _write_pictures(folder: Path, cases: Sequence[Case], squares: Squares) -> list[Case]:
    if folder.exists():
        shutil.rmtree(folder)
    return [with_picture(case, np.moveaxis(square, 0, -1), folder) for case, square in zip(cases, squares, strict=True)]
