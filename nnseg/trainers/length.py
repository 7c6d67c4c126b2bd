"""How long a run is: a number of steps, or a time that its schedule stretches to fill."""

import time
from dataclasses import dataclass, field
from typing import Protocol


class Length(Protocol):
    def progress(self, step: int) -> float:
        """Return the share of the run that is done after `step` steps."""


@dataclass(frozen=True, slots=True)
class Steps:
    count: int

    def progress(self, step: int) -> float:
        return step / self.count


@dataclass(frozen=True, slots=True)
class Until:
    """The rest of a run, from `done` on, ends when `time.monotonic()` reaches `deadline_s`."""

    deadline_s: float
    done: float = 0.0
    start_s: float = field(default_factory=time.monotonic)

    def progress(self, step: int) -> float:
        share = (time.monotonic() - self.start_s) / max(self.deadline_s - self.start_s, 1e-9)
        return min(1.0, self.done + (1 - self.done) * share)
