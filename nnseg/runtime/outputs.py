"""The results that one command owns in a folder, and replaces on each run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import require_inputs_spared, write_text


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
