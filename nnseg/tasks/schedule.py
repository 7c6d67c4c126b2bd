"""The length of one network's run, and taking it through the loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.runtime.durations import spell_duration
from nnseg.trainers.learner import Learner, Task
from nnseg.trainers.length import Length, Steps, Timed
from nnseg.trainers.loop import Run, run_training
from nnseg.trainers.state import Standing

FORWARD_SHARE: Final = 0.33  # Of a training step.


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """It takes `steps`, or else `seconds`, of which it leaves the time of `reserved_steps`."""

    checkpoint: Path
    steps: int | None
    seconds: float
    reserved_steps: float = 0
    patience: float | None = None
    least_scores: int = 0

    def run(
        self, learner: Learner, task: Task, team: Team, on_step: Callable[[Standing], None], entered_s: float
    ) -> Standing:
        """The time since `entered_s` went into building the network, and counts for up to half of `seconds`."""
        run = Run(learner, self.checkpoint, team, self.patience, self.least_scores)
        length: Length = Steps(self.steps or 1)
        if not self.steps:
            now_s = time.monotonic()
            seconds = max(self.seconds - (now_s - entered_s), self.seconds / 2, 1e-3)
            length = Timed(now_s, seconds, run.standing.step, run.standing.progress, self.reserved_steps)
        return run_training(run, task, length, on_step)


def recipe_length_note(steps: int) -> str:
    return f"No length was given, so each fold takes the recipe's {steps:,} steps."


def default_length_note(fold_s: float, compute: Compute) -> str:
    return (
        f"No length was given, so each fold trains for {spell_duration(fold_s)}, chosen for this data on {compute}. "
        "Set another with --budget or --steps."
    )
