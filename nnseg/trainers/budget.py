"""One wall time, shared among the parts of a command."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Budget:
    """`deadline_s` is on the clock of `time.monotonic`. The default never ends."""

    deadline_s: float = math.inf

    @classmethod
    def of(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds)

    @property
    def left_s(self) -> float:
        return self.deadline_s - time.monotonic()

    def share(self, work: float, all_work: float) -> "Budget":
        """Return the time for the next `work`. What that leaves unused, or overruns, passes to the parts after it."""
        return self if math.isinf(self.deadline_s) or not all_work else Budget.of(self.left_s * work / all_work)

    def less(self, seconds: float) -> "Budget":
        return Budget(self.deadline_s - seconds)
