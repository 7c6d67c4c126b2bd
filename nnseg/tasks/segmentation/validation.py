"""Out-of-fold masks, their scores, and the post-processing that is tuned on them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnseg.datasets.case import Case, Found
from nnseg.datasets.pairing import Pair, pair_masks
from nnseg.evaluation.overlap import dice_by_label
from nnseg.imaging.io import write_mask
from nnseg.imaging.sources import VolumeFile
from nnseg.inference.card import CARD_NAME, Fold, ModelCard
from nnseg.inference.loading import open_model
from nnseg.inference.model import Model
from nnseg.inference.tiling import Tiling
from nnseg.plans.plan import DataPlan
from nnseg.postprocessing.tuning import tune_steps
from nnseg.preprocessing.pipeline import Prepared
from nnseg.runtime.errors import Failure
from nnseg.runtime.parallel import attempt, map_ahead, run_cases
from nnseg.runtime.progress import Progress
from nnseg.tasks.schedule import FORWARD_SHARE
from nnseg.tasks.segmentation.cache import CachedCase
from nnseg.tasks.segmentation.records import ModelFolder, Summary
from nnseg.tasks.segmentation.session import SegmentationSession
from nnseg.tasks.segmentation.settling import Setup
from nnseg.trainers.budget import Budget


def cost_in_steps(cases: Sequence[CachedCase], setup: Setup) -> float:
    """Return how many training steps take as long as the network needs for `cases`."""
    patch = setup.configuration.patch_3d
    tiles = sum(math.prod(map(len, Tiling(case.array("labels").shape[1:], patch).starts)) for case in cases)
    images = 2 ** len(setup.mirror_axes) if setup.mirrors_by_default else 1
    return tiles * images * FORWARD_SHARE / setup.configuration.batch_size


def predict_cases(
    session: SegmentationSession, folder: ModelFolder, fold: Fold, cases: Sequence[Case], budget: Budget
) -> None:
    """Write raw masks: the first in any event, and the others while `budget` lasts."""
    model = Model.of(open_model(folder.path, folds=[fold]), session.compute)
    mirror = model.mirrors(None)

    def prepare(case: Case) -> Prepared | Failure:
        return attempt(case.name, lambda: model.prepare(case.read_image(), what=case.name, mirror=mirror, check=False))

    def segment(name: str, prepared: Prepared) -> None:
        write_mask(model.segment(prepared, mirror=mirror), folder.mask_path(name))

    for done, (case, prepared) in enumerate(zip(cases, map_ahead(prepare, cases, workers=1), strict=True), start=1):
        outcome = (
            prepared if isinstance(prepared, Failure) else attempt(case.name, partial(segment, case.name, prepared))
        )
        session.failures.extend([outcome] if outcome else [])
        session.on_progress(Progress(f"Validating {folder.path.name}, fold {fold}", done, len(cases)))
        if budget.left_s <= 0:
            break


def score_and_tune(session: SegmentationSession, folder: ModelFolder, cases: Sequence[Case]) -> Summary:
    """Score the masks of `cases`, and store in the model the post-processing that they favour."""
    inputs, on_progress = session.inputs, session.on_progress
    if not cases:
        return Summary(inputs=inputs, per=session.per, dice={}, accuracy=None, notes=())
    card = ModelCard.load(folder.path / CARD_NAME)
    predictions = Found(tuple(replace(case, mask=VolumeFile(folder.mask_path(case.name))) for case in cases))
    pairs = pair_masks(predictions, Found(tuple(cases)), ignore_label=card.data.ignore_label).pairs
    scored, failures = run_cases(lambda pair: _score(pair, card.data), pairs, stage="Scoring", on_progress=on_progress)
    session.failures.extend(failures)
    names = {case.name for case in cases}
    others = [case.case for case in session.cases.values() if case.is_positive and case.name not in names]
    further = [Pair(case, None, ignore_label=card.data.ignore_label) for case in others]
    tuning = tune_steps(pairs, per=session.per, further=further, on_progress=on_progress)
    card.model_copy(update={"postprocessing": tuning.steps}).save(folder.path / CARD_NAME)
    right = (tuning.after.sensitivity or 0) * tuning.positives + (tuning.after.specificity or 0) * tuning.negatives
    accuracy = right / tuning.done if tuning.done else None
    return Summary(inputs=inputs, per=session.per, dice=dict(scored), accuracy=accuracy, notes=tuning.notes)


def _score(pair: Pair, data: DataPlan) -> tuple[str, dict[int, float]]:
    prediction, reference = pair.read()
    if not data.has_regions:
        return pair.name, dice_by_label(prediction.labels, reference.labels)
    dice = {}
    for label in data.labels:
        predicted, true = (np.isin(mask.labels, label.covered).view(np.uint8) for mask in (prediction, reference))
        if true.any():
            dice[label.value] = dice_by_label(predicted, true)[1]
    return pair.name, dice
