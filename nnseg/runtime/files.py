"""Writing files so that a crash or a second run leaves nothing half done."""

import functools
import itertools
import json
import logging
import os
import secrets
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from filelock import FileLock, Timeout

from nnseg.runtime.errors import NnsegError, WriteError
from nnseg.runtime.hashing import hash_text

logger = logging.getLogger(__name__)

_PARTIAL: Final = ".partial-"
_PARTIAL_OF_THIS_MACHINE: Final = f"{_PARTIAL}{hash_text(socket.gethostname())[:6]}-"
_ABANDONED_AFTER_S: Final = 86_400
_SILENT_WAIT_S: Final = 10


@contextmanager
def atomic_path(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path with the same ending, which becomes `path` if the block succeeds.

    A `durable` file also survives a power cut. That takes a wait for the disk, so it is for work that is slow to redo.
    """
    ending = "".join(path.suffixes[-2:])[-16:]
    partial = path.with_name(f"{_PARTIAL_OF_THIS_MACHINE}{os.getpid()}-{secrets.token_hex(4)}{ending}")
    try:
        with _failing_as(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            _sweep_once(path.parent.absolute())
            yield partial
            if durable:
                with partial.open("ab") as file:
                    os.fsync(file.fileno())
        try:
            partial.replace(path)
        except OSError as error:  # This may be the fault of one name, as of a table that is open in Excel.
            raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _failing_as(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or f"it could not be written whole ({error})"  # NumPy gives no number.
        raise WriteError(error.errno, cause, str(path)) from error


@functools.cache
def _sweep_once(folder: Path) -> None:
    """Delete the partial files of killed runs. Others may belong to a run that is training another fold."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        with suppress(OSError, ValueError):
            if _is_abandoned(partial):
                partial.unlink()


def _is_abandoned(partial: Path) -> bool:
    import psutil

    if partial.name.startswith(_PARTIAL_OF_THIS_MACHINE) and not psutil.pid_exists(int(partial.name.split("-")[2])):
        return True
    return time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_S


def write_bytes(path: Path, content: bytes | bytearray, *, durable: bool = False) -> None:
    with atomic_path(path, durable=durable) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    # A file name in an old code page reaches Python as surrogates, which UTF-8 cannot hold.
    write_bytes(path, text.encode(errors="backslashreplace"), durable=durable)


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    """Write standard JSON. It has no NaN or infinity, so callers turn those into None first."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n", durable=durable)


def set_aside(path: Path, place: Path) -> Path:
    """Move a file or a folder to `place`, with the first free number added as its ending, and return that."""
    numbered = (place.with_name(f"{place.name}.{number}") for number in itertools.count(1))
    place.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(next(each for each in numbered if not each.exists()))


@contextmanager
def exclusive_folder(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Keep other runs out of `folder`, and clear the partial files that a killed run left in it."""
    if folder.is_file():
        raise NnsegError(f"{folder}: it is a file, and the output is a folder. Choose another with -o.")
    lock = FileLock(folder / ".lock")
    with _failing_as(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=_SILENT_WAIT_S if wait else 0)
        except Timeout:
            if not wait:
                raise NnsegError(f"{folder}: another nnseg run is writing here. Wait for it, or stop it.") from None
            logger.info("Waiting for another nnseg run, which is writing in %s.", folder)
            held = lock.acquire()
    with held:
        for partial in folder.glob(f"{_PARTIAL}*"):
            partial.unlink(missing_ok=True)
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
