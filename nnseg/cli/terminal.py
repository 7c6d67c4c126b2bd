"""Everything that is drawn on the terminal: messages, progress and the exit status."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from rich.console import Console

from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.progress import OnProgress, Progress

# Markup is off, because messages hold users' text.
_output: Final = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_messages: Final = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_LOG_INTERVAL_S: Final = 15
_SHORTEST_LOGGED_S: Final = 3  # Until a stage has run this long, its time left is a guess.


def say(text: str) -> None:
    _output.print(text)


def exit_status(*, done: int, failures: Sequence[Failure]) -> int:
    """Show the failures. Return 0 if there are none, 1 if some cases were done, and 2 if none was."""
    for failure in failures:
        _messages.print(f"failed: {failure.case}: {failure.message.removeprefix(f'{failure.case}: ')}", style="red")
    return 0 if not failures else 1 if done else 2


def run_command(command: Callable[[], int | None], verbose: bool) -> int:
    """Run `command` with the library's log shown, and turn its errors into a message and a status."""
    logger, handler = logging.getLogger("nnseg"), _Handler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    try:
        return command() or 0
    except NnsegError as error:
        _messages.print(f"error: {error}", style="red")
    except OSError as error:
        logger.debug("The system refused.", exc_info=True)
        where = f"{error.filename}: " if error.filename else ""
        cure = "Check the path, its permissions and the free disk space, then run again."
        _messages.print(f"error: {where}{error.strerror or error}. {cure}", style="red")
    except ImportError as error:
        logger.debug("An import failed.", exc_info=True)
        _messages.print(f"error: {error}. Run `nnseg doctor` to check the install.", style="red")
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeHandler(handler)
    return 2


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """Yield a listener that draws bars on a terminal, and writes a line now and then to a log file."""
    if not _messages.is_terminal:
        yield _progress_lines()
        return
    from rich import progress as bars

    stage, detail = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
    columns = (stage, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(elapsed_when_finished=True))
    with bars.Progress(*columns, detail, console=_messages, refresh_per_second=2) as display:
        tasks: dict[str, bars.TaskID] = {}

        def draw(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = display.add_task(progress.stage, detail="")
            display.update(tasks[progress.stage], completed=progress.done, total=progress.total, detail=progress.detail)

        yield draw


def _progress_lines() -> OnProgress:
    starts: dict[str, tuple[float, float]] = {}
    last_line_s = time.monotonic()

    def write(progress: Progress) -> None:
        nonlocal last_line_s
        now_s = time.monotonic()
        if not progress.done:  # A stage can come again, as for each of several models.
            starts.pop(progress.stage, None)
        start_s, start_done = starts.setdefault(progress.stage, (now_s, progress.done))
        is_due = now_s - last_line_s >= _LOG_INTERVAL_S and now_s - start_s >= _SHORTEST_LOGGED_S
        if is_due and start_done < progress.done < progress.total:
            last_line_s = now_s
            left_s = round((now_s - start_s) * (progress.total - progress.done) / (progress.done - start_done))
            share = progress.done / progress.total
            _messages.print(f"{progress.stage}: {share:.0%}, {left_s // 60}:{left_s % 60:02} left  {progress.detail}")

    return write


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _messages.print(self.format(record), style="yellow" if record.levelno >= logging.WARNING else None)
