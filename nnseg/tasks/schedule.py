"""The length of one network's run, and taking it through the loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.networks.team import Team
from nnseg.trainers.learner import Learner, Task
from nnseg.trainers.length import Length, Steps, Timed
from nnseg.trainers.loop import Run, run_training
from nnseg.trainers.state import Standing

FORWARD_SHARE: Final = 0.33  # Of a training step.


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """It ends after `steps` or `seconds`, whichever comes first. Of the time it leaves that of `reserved_steps`."""

    checkpoint: Path
    steps: int | None
    seconds: float | None
    reserved_steps: float = 0
    patience: float | None = None
    least_scores: int = 0

    def run(
        self, learner: Learner, task: Task, team: Team, on_step: Callable[[Standing], None], entered_s: float
    ) -> Standing:
        """The time since `entered_s` went into building the network, and counts for up to half of `seconds`."""
        run = Run(learner, self.checkpoint, team, self.patience, self.least_scores)
        lengths: list[Length] = [Steps(self.steps)] if self.steps else []
        if self.seconds is not None:
            now_s = time.monotonic()
            seconds = max(self.seconds - (now_s - entered_s), self.seconds / 2, 1e-3)
            lengths.append(Timed(now_s, seconds, run.standing.step, run.standing.progress, self.reserved_steps))
        return run_training(run, task, _Shortest(lengths), on_step)


@dataclass(frozen=True, slots=True)
class _Shortest:
    lengths: Sequence[Length]

    def progress(self, step: int) -> float:
        return max(length.progress(step) for length in self.lengths)
