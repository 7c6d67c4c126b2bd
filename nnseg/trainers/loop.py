"""The one training loop."""

import itertools
import logging
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final

from nnseg.networks.team import Team
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.parallel import map_ahead
from nnseg.trainers.interrupts import deferring_interrupts
from nnseg.trainers.learner import Batch, Learner, Task
from nnseg.trainers.length import Length
from nnseg.trainers.state import Point, Standing, load_checkpoint, read_standing, save_checkpoint

logger = logging.getLogger(__name__)

_MOST_BAD_STEPS: Final = 20  # In a row. Float16 spends up to 16 on finding its loss scale.
_CURVE_POINTS: Final = 100
_STEPS_BETWEEN_SCORES: Final = 100
_SECONDS_BETWEEN_SAVES: Final = 5
_SAVING_SHARE: Final = 0.01
_COOL_DOWN: Final = 0.1  # A run that stops early still lowers its rate to 0, over this share of the steps so far.


def run_training(run: "Run", task: Task, length: Length, on_step: Callable[[Standing], None]) -> Standing:
    """Train to the end of `length`, from the checkpoint if there is one."""
    batches = map_ahead(task.read, itertools.count(run.standing.step))
    with deferring_interrupts() as interrupted:
        while run.standing.progress < 1:
            run.take_step(task, next(batches), length)
            on_step(run.standing)
            if any(run.team.gather(interrupted.is_set())):
                run.save()
                logger.info("Stopped and saved. The same command goes on from here.")
                raise KeyboardInterrupt
            if run.is_checkpoint_due():
                run.save()
        run.save()
    return run.standing


class Run:
    """A learner on its way through one run.

    `patience` is the share of the run to wait for a better score. However short, it is scored `least_scores` times.
    """

    def __init__(
        self, learner: Learner, checkpoint: Path, team: Team, patience: float | None = None, least_scores: int = 0
    ) -> None:
        self.least_scores = least_scores
        self.learner, self.checkpoint, self.team, self.patience = learner, checkpoint, team, patience
        self.standing = read_standing(checkpoint)
        if self.standing.step:
            load_checkpoint(checkpoint, learner.network, learner.optimisers)
        self._losses: list[float] = []
        self._bad_cases: list[tuple[str, ...]] = []
        self._clock_s = time.monotonic()
        self._next_save_s = self._clock_s + _SECONDS_BETWEEN_SAVES

    def take_step(self, task: Task, batch: Batch, length: Length) -> None:
        before = self.standing
        self._note_loss(self.learner.take_step(task, batch, before.progress), tuple(batch.cases))
        progress = max(length.progress(before.step + 1), before.progress + before.least_pace)
        progress = max(self.team.gather(min(progress, 1.0)))
        now_s = time.monotonic()
        seconds, self._clock_s = before.seconds + now_s - self._clock_s, now_s
        self.standing = before.model_copy(update={"step": before.step + 1, "progress": progress, "seconds": seconds})
        if int(progress * _CURVE_POINTS) > int(before.progress * _CURVE_POINTS) and self._losses:
            self._add_point(task)

    def is_checkpoint_due(self) -> bool:
        return time.monotonic() >= self._next_save_s

    def save(self) -> None:
        if self.standing.progress >= 1 and len(self._bad_cases) == self.standing.step:
            raise self._diverged()
        if not self.learner.has_finite_weights():
            raise self._diverged()
        start_s = time.monotonic()
        if self.team.leads:
            save_checkpoint(self.checkpoint, self.standing, self.learner.network, self.learner.optimisers)
        end_s = time.monotonic()
        self._next_save_s = end_s + max(_SECONDS_BETWEEN_SAVES, (end_s - start_s) / _SAVING_SHARE)

    def _note_loss(self, loss: float | None, cases: tuple[str, ...]) -> None:
        if loss is not None:
            self._losses.append(loss)
            self._bad_cases.clear()
            return
        logger.debug("Skipped a step whose loss was not finite, on %s.", list_some(cases))
        self._bad_cases.append(cases)
        if len(self._bad_cases) >= _MOST_BAD_STEPS:
            if self.standing.step >= len(self._bad_cases):
                self.save()
            raise self._diverged()

    def _diverged(self) -> NnsegError:
        cases = list_some(dict.fromkeys(itertools.chain(*self._bad_cases))) or "no case in particular"
        kept = f" The last good weights are in {self.checkpoint}." if self.checkpoint.exists() else ""
        return NnsegError(
            f"Training stopped, because its loss or weights stay NaN or infinite, on {cases}.{kept} "
            "Check those scans for extreme values, or train with --precision fp32."
        )

    def _add_point(self, task: Task) -> None:
        now = self.standing
        scores = task.score(self.learner.network) if self.team.leads and self._is_score_due() else {}
        loss = statistics.fmean(self._losses)
        point = Point(step=now.step, progress=now.progress, seconds=now.seconds, loss=loss, **scores)
        self._losses.clear()
        self.standing = now.model_copy(update={"curve": (*now.curve, point)})
        if self._has_stalled() and not now.least_pace:
            logger.info("The validation score has stopped rising, so this run winds down early.")
            pace = (1 - now.progress) / (_COOL_DOWN * now.step)
            self.standing = self.standing.model_copy(update={"least_pace": pace})

    def _is_score_due(self) -> bool:
        now, parts = self.standing, self.least_scores
        last = next((point for point in reversed(now.curve) if point.score is not None), Standing())
        return now.step - last.step >= _STEPS_BETWEEN_SCORES or int(now.progress * parts) > int(last.progress * parts)

    def _has_stalled(self) -> bool:
        scored = [point for point in self.standing.curve if point.score]
        if self.patience is None or not scored:
            return False
        return scored[-1].progress - max(scored, key=lambda point: point.score or 0).progress >= self.patience
