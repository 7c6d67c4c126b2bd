"""Fine-tuning a network on pictures in memory, with no project around it. Studies compare many this way."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnseg.datasets.squares import Squares
from nnseg.inference.classes.features import extract_features
from nnseg.networks.classifiers import Classifier
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress
from nnseg.tasks.classification.recipes import ClassRecipe, mirror_axes_of
from nnseg.tasks.classification.task import LEAST_SCORES, ClassTask, Examples, closing_steps
from nnseg.tasks.schedule import Schedule
from nnseg.trainers.learner import Learner
from nnseg.trainers.state import Standing


@dataclass(frozen=True, slots=True)
class EpochPoint:
    """`training_loss` is the mean over changed pictures since the last point. The others are from fixed samples."""

    epoch: float
    step: int
    training_loss: float
    training_accuracy: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True, slots=True, eq=False)
class Fitted:
    steps: int
    epochs: float
    seconds: float
    curve: tuple[EpochPoint, ...]
    logits: NDArray[np.float32]  # Of the validation pictures.


def fine_tune(
    network: Classifier,
    pixels: Squares,
    targets: ArrayLike,
    *,
    training: Sequence[int] | NDArray,
    validation: Sequence[int] | NDArray,
    recipe: ClassRecipe,
    compute: Compute,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Fitted:
    """Train `network` in place, for `steps` or else the recipe's length, cut short to fit `seconds`.

    The run goes on from its `checkpoint`, which stays, and must be of this network and these pictures.
    """
    entered_s, steps_in_epoch = time.monotonic(), len(training) / recipe.batch_size
    steps = steps or (math.ceil(recipe.epochs * steps_in_epoch) if recipe.epochs else recipe.steps)
    if not steps and seconds is None:
        raise NnsegError(f"The recipe '{recipe.name}' has no length of its own. Give steps or seconds.")
    names = [f"picture {row}" for row in range(len(pixels))]
    sides = (np.asarray(side, np.intp) for side in (training, validation))
    task = ClassTask(
        examples=Examples(pixels, np.asarray(targets, np.intp), names, *sides),
        recipe=recipe,
        class_count=network.head.out_features,
        mirror_axes=mirror_axes_of(recipe),
        balances=False,
        seeds=(seed,),
        compute=compute,
        team=Team(),
    )

    def on_step(standing: Standing) -> None:
        on_progress(Progress("Fine-tuning", standing.progress, 1, f"step {standing.step:,}"))

    with tempfile.TemporaryDirectory() as scratch:
        schedule = Schedule(
            checkpoint=checkpoint or Path(scratch) / "checkpoint.safetensors",
            steps=steps,
            seconds=seconds,
            reserved_steps=closing_steps(recipe, len(validation)),
            least_scores=LEAST_SCORES,
        )
        standing = schedule.run(Learner(network, recipe, compute, Team()), task, Team(), on_step, entered_s)
    if recipe.is_adaptive:
        task.refresh_norms(network)
    curve = tuple(
        EpochPoint(
            each.step / steps_in_epoch, each.step, each.loss, each.training_score or 0, each.validation_loss, each.score
        )
        for each in standing.curve
        if each.score is not None and each.validation_loss is not None
    )
    logits = extract_features(network.eval(), pixels, compute, rows=list(validation)).logits
    return Fitted(standing.step, standing.step / steps_in_epoch, standing.seconds, curve, logits)
