"""Running cases side by side, with each failure kept apart.

Workers are threads. The heavy work (inflating, NumPy, numba with `nogil`, torch) releases the interpreter's lock,
and threads need no `__main__` guard, run inside daemon processes, and cannot be killed one by one.
"""

import errno
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from nnseg.runtime.errors import Failure, NnsegError, WriteError
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress

logger = logging.getLogger(__name__)

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_MOST_WORKERS = 8  # Each holds a whole scan in memory.


class Named(Protocol):
    @property
    def name(self) -> str: ...


Item = TypeVar("Item")
NamedItem = TypeVar("NamedItem", bound=Named)
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], *, workers: int | None = None) -> Iterator[Result]:
    """Yield `work(item)` in order, with at most `workers` results made ahead of the consumer."""
    workers = workers or min(core_count(), _MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="nnseg")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(case: str, work: Callable[[], Result]) -> Result | Failure:
    """Return the work's result, or why this case failed. A disk that is full or read-only stops the whole run."""
    try:
        return work()
    except NnsegError as error:
        return Failure(case, str(error))
    except MemoryError:
        return Failure(case, f"{case}: memory ran out. Close other programs, crop the scan, or use a larger machine.")
    except OSError as error:
        if isinstance(error, WriteError) or error.errno in _CANNOT_WRITE:
            raise
        return Failure(
            case, f"{error.filename or case}: {error.strerror or error}. Check the file and its permissions."
        )
    except Exception as error:
        logger.debug("%s failed unexpectedly", case, exc_info=True)
        return Failure(case, f"{case}: unexpected {type(error).__name__}: {error}. Please report it, with --verbose.")


def run_cases(
    work: Callable[[NamedItem], Result],
    cases: Sequence[NamedItem],
    *,
    stage: str,
    on_progress: OnProgress = ignore_progress,
    workers: int | None = None,
) -> tuple[list[Result], list[Failure]]:
    """Return the results, in the cases' order, and the failures. Keep results small: all are held at once."""
    results: list[Result] = []
    failures: list[Failure] = []
    on_progress(Progress(stage, 0, len(cases)))
    outcomes = map_ahead(lambda case: attempt(case.name, lambda: work(case)), cases, workers=workers)
    for done, outcome in enumerate(outcomes, start=1):
        if isinstance(outcome, Failure):
            failures.append(outcome)
        else:
            results.append(outcome)
        on_progress(Progress(stage, done, len(cases)))
    return results, failures
