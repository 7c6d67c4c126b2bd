"""Listing the files of a folder tree, without the litter that operating systems leave in it."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import MAX_FILES, MAX_FOLDER_DEPTH

_LITTER: Final = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "lost+found", "@eadir"}
)


@dataclass(frozen=True, slots=True)
class Tree:
    files: tuple[Path, ...]  # Sorted. A link to nothing is listed, so that its case can fail by name.
    unreadable: tuple[tuple[Path, str], ...] = ()  # Folders that could not be listed, each with its message.


def walk(root: Path, *, skipped: Collection[Path] = ()) -> Tree:
    """List `root`, which may be one file. Links are followed, but not back into a folder above them."""
    if not root.exists():
        raise NnsegError(f"{root}: there is no such file or folder. Check the path.")
    if not root.is_dir():
        return Tree((root,))
    files: list[Path] = []
    unreadable: list[tuple[Path, str]] = []
    entered = {path.resolve() for path in skipped} - {root.resolve()}

    def enter(folder: Path, depth: int) -> None:
        real = folder.resolve()
        if real in entered:
            return
        _require_within_limits(root, depth=depth, file_count=len(files))
        entered.add(real)
        try:
            entries = _entries(folder)
        except OSError as error:
            unreadable.append((folder, f"{folder}: {error.strerror}. Check its permissions."))
            return
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 - it may lead to itself, or be barred.
                files.append(folder / entry.name)
            elif entry.is_dir():
                enter(folder / entry.name, depth + 1)
            elif entry.is_file():
                files.append(folder / entry.name)
        entered.remove(real)

    enter(root, 0)
    _require_within_limits(root, depth=0, file_count=len(files))
    return Tree(tuple(files), tuple(unreadable))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)


def _require_within_limits(root: Path, *, depth: int, file_count: int) -> None:
    if depth > MAX_FOLDER_DEPTH:
        raise NnsegError(f"{root}: its folders nest more than {MAX_FOLDER_DEPTH} deep. Give a folder further down.")
    if file_count > MAX_FILES:
        raise NnsegError(f"{root}: it holds more than {MAX_FILES:,} files. Give its sub-folders one at a time.")
