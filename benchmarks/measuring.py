"""What every benchmark shares: the public data, and clocks for functions and whole commands."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(os.environ.get("NNSEG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
NNSEG = (sys.executable, "-m", "nnseg")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of `repeats` runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run_measured(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Cost:
    """Return a command's wall time, and the peak resident memory of it and its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), env=os.environ | dict(environment or {}), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, peak / 1e9)
