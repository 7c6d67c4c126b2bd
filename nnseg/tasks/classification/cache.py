"""A project's pictures as one file of squares, which every process maps into memory."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnseg.datasets.squares import Look, Squares, each_square
from nnseg.plans.classes.plan import ClassProject
from nnseg.runtime.files import atomic_path, exclusive_folder
from nnseg.tasks.session import Session


@dataclass(frozen=True, slots=True)
class CachedSquares:
    """Rows are in the order of `names`."""

    path: Path
    look: Look
    names: tuple[str, ...]

    @property
    def features_folder(self) -> Path:
        return self.path.with_name("features")

    def open(self) -> Squares:
        return np.memmap(self.path, np.uint8, "r", shape=(len(self.names), *self.look.shape))

    def is_whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == len(self.names) * np.prod(self.look.shape)


def cache_squares(session: Session[ClassProject], look: Look) -> CachedSquares:
    """Read the pictures unless they are cached, and delete those of an earlier plan."""
    folder = session.project.folder / "cache"
    cached = CachedSquares(folder / f"{session.inputs}-{look.size_px}.squares", look, tuple(session.cases))
    with exclusive_folder(folder, wait=True):
        for other in folder.glob("*.squares"):
            if not other.name.startswith(session.inputs):
                with suppress(OSError):  # On Windows, another run may have it open.
                    other.unlink()
        if not cached.is_whole():
            with atomic_path(cached.path, durable=True) as partial, partial.open("wb") as file:
                squares = each_square([each.case for each in session.cases.values()], look, session.on_progress)
                file.writelines(square.data for square in squares)
    return cached
