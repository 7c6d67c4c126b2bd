"""What every benchmark shares: the public data, and clocks for functions and whole commands."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

DATA = Path(os.environ.get("NNSEG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
NNSEG = (sys.executable, "-m", "nnseg")
_SAMPLING_S = 0.05


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float
    is_stopped: bool = False  # It had not finished by then.

    def __str__(self) -> str:
        digits = 0 if self.seconds >= 10 else 1 if self.seconds >= 2 else 2 if self.seconds >= 0.1 else 3
        return f"{'over ' * self.is_stopped}{self.seconds:.{digits}f} s, {self.peak_gb:.{1 + (self.peak_gb < 1)}f} GB"


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of `repeats` runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run_measured(
    command: Sequence[object],
    environment: Mapping[str, str] | None = None,
    *,
    folder: Path | None = None,
    patience_s: float | None = None,
    log: IO | None = None,
) -> Cost:
    """Return a command's wall time, and the peak resident memory of it and its children together."""
    start, sizes, has_ended = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(
        list(map(str, command)),
        env=os.environ | dict(environment or {}),
        cwd=folder,
        stdout=log or subprocess.DEVNULL,
        stderr=log,
    )

    def is_late() -> bool:
        return patience_s is not None and time.perf_counter() - start > patience_s

    def watch() -> None:
        while not has_ended.wait(_SAMPLING_S):
            with suppress(psutil.NoSuchProcess):
                family = [*process.children(recursive=True), process]
                sizes.append(sum(each.memory_info().rss for each in family))
                for each in family if is_late() else ():
                    each.kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        status = process.wait()
    finally:
        has_ended.set()
    if status and not is_late():
        raise subprocess.CalledProcessError(status, process.args)
    return Cost(time.perf_counter() - start, max(sizes) / 1e9, is_stopped=bool(status))
