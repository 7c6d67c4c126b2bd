"""Writing files so that a crash or a second run leaves nothing half done."""

import json
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nnseg.runtime.errors import NnsegError

_PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same ending, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL_PREFIX}{secrets.token_hex(4)}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    """Write standard JSON. It has no NaN or infinity, so callers turn those into None first."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def exclusive_folder(folder: Path, *subfolders: Path, wait: bool = False) -> Iterator[None]:
    """Keep other runs out of `folder`, and clear the partial files that a killed run left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=wait)
    except Timeout:
        raise NnsegError(f"{folder}: another nnseg run is writing here. Wait for it, or stop it.") from None
    with held:
        for place in (folder, *subfolders):
            for partial in place.glob(f"{_PARTIAL_PREFIX}*"):
                partial.unlink()
        yield


def require_inputs_spared(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse a run that would write over one of its own inputs, through a link too."""
    existing = {_identity(path): path for path in outputs if path.exists()}
    if not existing:
        return
    for path in inputs:
        if path.exists() and _identity(path) in existing:
            raise NnsegError(f"{path}: this input would be overwritten. Choose another output with -o.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
