"""The results that one command owns in a folder, and replaces on each run."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.files import require_inputs_spared, set_aside, write_text

logger = logging.getLogger(__name__)


def supersede(folder: Path, paths: Iterable[Path], *, because: str) -> None:
    """Move those of `paths` that exist to `superseded/`. The number added to each keeps every tool from reading it."""
    names = sorted({path.relative_to(folder).as_posix() for path in paths if path.is_file()})
    for name in names:
        set_aside(folder / name, folder / "superseded" / name)
    if names:
        logger.warning("Moved to %s, as %s: %s.", folder / "superseded", because, list_some(names, most=3))


@dataclass(frozen=True, slots=True)
class Outputs:
    """Names such as cases.csv and report.html are common, so a marker file tells ours from a user's."""

    command: str
    patterns: tuple[str, ...]

    def require_free(self, folder: Path, inputs: Iterable[Path]) -> None:
        existing = self._existing(folder)
        require_inputs_spared(existing, inputs)
        if existing and not self._marker(folder).exists():
            raise NnsegError(
                f"{existing[0]}: it is not from `nnseg {self.command}`, and would be lost. Choose another "
                "output with -o."
            )

    def clear(self, folder: Path) -> None:
        """Delete an earlier run's files, since this one may write fewer. Matching folders are claimed, and stay."""
        for path in self._existing(folder):
            if not path.is_dir():
                path.unlink()
        write_text(self._marker(folder), f"`nnseg {self.command}` replaces its results in this folder.\n")

    def _existing(self, folder: Path) -> list[Path]:
        return [path for pattern in self.patterns for path in folder.glob(pattern)]

    def _marker(self, folder: Path) -> Path:
        return folder / f".nnseg-{self.command}"
