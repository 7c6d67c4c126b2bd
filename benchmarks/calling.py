"""Calls one function in a process of its own, so that its imports and its memory are its own.

It imports nothing slow, since a peer's whole script is timed through it.
"""

import json
import pickle
import pkgutil
import shutil
import sys
import time
from pathlib import Path

REQUEST, ANSWER = "call.pickle", "call.json"
_ENOUGH_S, _MOST_CALLS = 2, 20
_LONG_S = 5  # A first call also loads what is imported late, so any but a long one is repeated.


def renew(output: Path, start: Path | None) -> None:
    """Leave nothing that a run could resume from."""
    shutil.rmtree(output, ignore_errors=True)
    if start:
        shutil.copytree(start, output)


def main() -> None:
    name, arguments, keywords, output, start = pickle.loads(Path(REQUEST).read_bytes())
    function, times, ends = pkgutil.resolve_name(name), [], []
    while sum(times) < (_ENOUGH_S if times[1:] else _LONG_S) and len(times) < _MOST_CALLS:
        if times:
            renew(output, start)
        began = time.time()
        result = function(*arguments, **keywords)
        ends.append(time.time())
        times.append(ends[-1] - began)
        if failures := getattr(result, "failures", None):
            sys.exit(f"Some cases failed: {failures}")
    Path(ANSWER).write_text(json.dumps({"first_end": ends[0], "best_s": min(times)}))


if __name__ == "__main__":
    main()
