"""Showing a run while it lasts: its progress, its learning curve, and TensorBoard logs on request."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path
from nnseg.runtime.progress import OnProgress, Progress
from nnseg.trainers.state import Point, Standing

_SECONDS_BETWEEN_CHARTS: Final = 120


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise NnsegError("--tensorboard needs the package tensorboard. Install it with `pip install tensorboard`.")


@contextmanager
def watching(
    stage: str, folder: Path, on_progress: OnProgress, *, tensorboard: bool
) -> Iterator[Callable[[Standing], None]]:
    """Yield the listener for a run's steps."""
    chart_s, detail = time.monotonic() + _SECONDS_BETWEEN_CHARTS, ""

    def on_step(standing: Standing) -> None:
        nonlocal chart_s, detail
        if standing.curve and standing.curve[-1].step == standing.step:
            score = next((point.score for point in reversed(standing.curve) if point.score is not None), None)
            detail = f", loss {standing.curve[-1].loss:.3f}" + ("" if score is None else f", validation {score:.3f}")
            if writer:
                _log(writer, standing.curve[-1])
            if time.monotonic() >= chart_s:
                _draw(stage, standing, folder / "learning_curve.svg")
                chart_s = time.monotonic() + _SECONDS_BETWEEN_CHARTS
        on_progress(Progress(stage, standing.progress, 1, f"step {standing.step:,}{detail}"))

    with ExitStack() as stack:
        writer = stack.enter_context(_open_writer(folder / "tensorboard")) if tensorboard else None
        yield on_step


def _open_writer(folder: Path) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(folder))


def _log(writer: Any, point: Point) -> None:
    writer.add_scalar("training/loss", point.loss, point.step)
    if point.score is not None:
        writer.add_scalar("validation/score", point.score, point.step)


def _draw(stage: str, standing: Standing, path: Path) -> None:
    from nnseg.reports.learning import learning_curves

    with atomic_path(path) as partial:
        partial.write_bytes(learning_curves({stage: standing.curve}).content)
