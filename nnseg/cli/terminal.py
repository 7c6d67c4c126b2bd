"""Everything that is drawn on the terminal: messages, progress and the exit status."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from rich.console import Console

from nnseg.runtime.errors import Failure, NnsegError, printable
from nnseg.runtime.progress import OnProgress, Progress

# Markup is off, because messages hold users' text.
_output: Final = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_messages: Final = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_LOG_INTERVAL_S: Final = 15
_SHORTEST_LOGGED_S: Final = 3  # Until a stage has run this long, its time left is a guess.


def say(text: str) -> None:
    _show(_output, text)


def exit_status(*, done: int, failures: Sequence[Failure]) -> int:
    """Show the failures. Return 0 if there are none, 1 if some cases were done, and 2 if none was."""
    for failure in failures:
        _show(_messages, f"failed: {failure.case}: {failure.message.removeprefix(f'{failure.case}: ')}", "red")
    return 0 if not failures else 1 if done else 2


def run_command(command: Callable[[], int | None], verbose: bool) -> int:
    """Run `command` with the library's log shown, and turn its errors into a message and a status."""
    logger, handler = logging.getLogger("nnseg"), _Handler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    try:
        return command() or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        logger.debug("The command stopped.", exc_info=True)
        _show(_messages, f"error: {_explained(error)}", "red")
        return 2
    finally:
        logger.removeHandler(handler)


def _explained(error: Exception) -> str:
    match error:
        case NnsegError():
            return str(error)
        case OSError():
            where = f"{error.filename}: " if error.filename else ""
            cure = "Check the path, its permissions and the free disk space, then run again."
            return f"{where}{error.strerror or error}. {cure}"
        case MemoryError():
            return "memory ran out. Close other programs, or use a larger machine."
        case ImportError():
            return f"{error}. Run `nnseg doctor` to check the install."
    return f"unexpected {type(error).__name__}: {error}. Please report it, with --verbose and `nnseg doctor`."


def _show(console: Console, text: str, style: str | None = None) -> None:
    console.print(_safe(text, console), style=style)


def _safe(text: str, console: Console) -> str:
    """A user's text must neither steer the terminal nor fail in its encoding."""
    return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """Yield a listener that draws bars on a terminal, and writes a line now and then to a log file."""
    if not _messages.is_terminal:
        yield _progress_lines()
        return
    from rich import progress as bars

    stage, note = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
    columns = (stage, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(elapsed_when_finished=True))
    with bars.Progress(*columns, note, console=_messages, refresh_per_second=2) as display:
        tasks: dict[str, bars.TaskID] = {}

        def draw(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = display.add_task(_safe(progress.stage, _messages), detail="")
            detail = _safe(progress.detail, _messages)
            display.update(tasks[progress.stage], completed=progress.done, total=progress.total, detail=detail)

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
            _show(_messages, f"{progress.stage}: {share:.0%}, {left_s // 60}:{left_s % 60:02} left  {progress.detail}")

    return write


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _show(_messages, self.format(record), "yellow" if record.levelno >= logging.WARNING else None)
