"""Watching an output folder change, and putting any of its states back."""

import os
import shutil
import threading
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import pytest

from nnseg.runtime import files

OUT = Path("out")
_DEAD_PROCESS = 2**22 + 1
_WORKING = ("*.lock", "*superseded/*", "*runs/*", "*cache/*")
_TIMED = ("*models/*/training.json", "*models/*/report.html", "*learning_curve.svg", "tables/training.csv")


def read_state():
    """Return each file's content, and None for each folder."""
    state = {}
    for path in OUT.rglob("*"):
        try:
            state[path.relative_to(OUT).as_posix()] = None if path.is_dir() else path.read_bytes()
        except FileNotFoundError:  # Another thread's partial file.
            continue
    return state


def restore(state):
    """Leave `out` as a process that was killed in this state would."""
    shutil.rmtree(OUT, ignore_errors=True)
    for name, content in state.items():
        path = OUT / name.replace(f"-{os.getpid()}-", f"-{_DEAD_PROCESS}-")
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content)
    files._sweep_once.cache_clear()


def results(state):
    """Return the files that a user or a later command takes as results."""
    is_timed = any(fnmatch(name, "project/models/*") for name in state)
    timed = (*_TIMED, *["report.html"] * is_timed)
    return {
        name: b"timed" if any(fnmatch(name, pattern) for pattern in timed) else content
        for name, content in state.items()
        if content is not None and ".partial-" not in name and not any(fnmatch(name, each) for each in _WORKING)
        if b",unfinished," not in content  # A table that says so.
    }


def partial_files(state):
    return [name for name in state if ".partial-" in name and not name.startswith("superseded/")]


def differences(one, other):
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


@contextmanager
def before_each_change(act, calls=("replace", "rename", "unlink")):
    """Call `act` before anything is moved or deleted. Writes are atomic, so only these change what can be seen."""
    lock, inside = threading.RLock(), threading.local()

    def watched(call):
        def change(path, *arguments, **keywords):
            is_ours = "dir_fd" in keywords or Path(path).absolute().is_relative_to(OUT.absolute())
            if not is_ours or getattr(inside, "acts", False):
                return call(path, *arguments, **keywords)
            with lock:
                inside.acts = True
                try:
                    act()
                finally:
                    inside.acts = False
                return call(path, *arguments, **keywords)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for name in calls:
            patch.setattr(os, name, watched(getattr(os, name)))
        yield
