"""How long a run is: a number of steps, or a time that its schedule stretches to fill."""

import time
from dataclasses import dataclass
from typing import Final, Protocol

_MOST_RESERVED: Final = 0.4


class Length(Protocol):
    def progress(self, step: int) -> float:
        """Return the share of the run that is done after `step` steps."""


@dataclass(frozen=True, slots=True)
class Steps:
    count: int

    def progress(self, step: int) -> float:
        return step / self.count


@dataclass(frozen=True, slots=True)
class Timed:
    """The rest of a run, from `first_step` and `done` on, fills `seconds` but for the time of `reserved_steps`."""

    start_s: float
    seconds: float
    first_step: int
    done: float
    reserved_steps: float

    def progress(self, step: int) -> float:
        spent_s = time.monotonic() - self.start_s
        reserved_s = min(self.reserved_steps * spent_s / (step - self.first_step), _MOST_RESERVED * self.seconds)
        return self.done + (1 - self.done) * spent_s / (self.seconds - reserved_s)
