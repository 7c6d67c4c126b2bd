"""One job, done by an nnseg command, by its Python function and by its peers."""

import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from benchmarks import calling
from benchmarks.measuring import NNSEG, Cost, run_measured

Size = Literal["small", "large", "tenfold"]
Runner = Literal["function", "command", "first", "peers"]
Kind = Literal["whole", "first", "function"]
SIZES, RUNNERS = get_args(Size), get_args(Runner)
OURS, THEIRS = "out", "peer_out"
LOG = "log.txt"

_ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])),
    "nnUNet_raw": "raw",
    "nnUNet_preprocessed": f"{THEIRS}/preprocessed",
    "nnUNet_results": f"{THEIRS}/results",
}


@dataclass(frozen=True)
class Call:
    """A function by its name, as `module:function`. Only the process that is timed imports it."""

    name: str
    arguments: tuple[object, ...]
    keywords: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Race:
    """`make` writes the inputs into a folder, in which everything then runs. nnseg writes to OURS, peers to THEIRS."""

    name: str
    size: Size
    work: str
    make: Callable[[Path], object] = lambda folder: None
    line: str  # What follows `nnseg`.
    function: Call | None = None
    peers: Mapping[str, Call] = field(default_factory=dict)
    start: str = ""  # A folder of which OURS starts as a copy.
    agreement: Callable[[Path], str] | None = None  # Of OURS and THEIRS, in words.

    @property
    def command(self) -> str:
        return self.line.split()[0]


@dataclass(frozen=True)
class Lap:
    who: str  # nnseg, or a peer.
    kind: Kind
    cost: Cost


def prepare(race: Race, folder: Path) -> None:
    if not (folder / "ready").exists():
        calling.renew(folder, None)
        folder.mkdir(parents=True)
        race.make(folder)
        (folder / "ready").touch()


def run(race: Race, runner: Runner, folder: Path, patience_s: float) -> Iterator[Lap]:
    """Only peers are stopped at `patience_s`."""
    if runner == "peers":
        for name, call in race.peers.items():
            calling.renew(folder / THEIRS, None)
            costs = run_call(call, folder, patience_s=patience_s)
            yield from (Lap(name, kind, cost) for kind, cost in costs.items())
        return
    start, command = folder / race.start if race.start else None, [*NNSEG, *race.line.split()]
    calling.renew(folder / OURS, start)
    if runner == "command":
        yield Lap("nnseg", "whole", _run(command, folder))
    elif runner == "first":
        with tempfile.TemporaryDirectory() as empty:
            yield Lap("nnseg", "first", _run(command, folder, {"NUMBA_CACHE_DIR": empty, "MPLCONFIGDIR": empty}))
    elif race.function:
        yield Lap("nnseg", "function", run_call(race.function, folder, OURS, start)["function"])


def run_call(
    call: Call, folder: Path, output: str = THEIRS, start: Path | None = None, *, patience_s: float | None = None
) -> dict[Kind, Cost]:
    """The whole runs from the start of Python to the end of the first call. The function is the best call alone."""
    request = call.name, call.arguments, dict(call.keywords), folder / output, start
    (folder / calling.REQUEST).write_bytes(pickle.dumps(request))
    began = time.time()
    cost = _run([sys.executable, "-m", calling.__name__], folder, patience_s=patience_s)
    if cost.is_stopped:
        calling.renew(folder / output, None)
        return {"whole": cost}
    answer = json.loads((folder / calling.ANSWER).read_text())
    return {
        "whole": replace(cost, seconds=answer["first_end"] - began),
        "function": replace(cost, seconds=answer["best_s"]),
    }


def _run(
    command: list[str], folder: Path, caches: dict[str, str] | None = None, *, patience_s: float | None = None
) -> Cost:
    with (folder / LOG).open("w") as log:
        return run_measured(command, _ENVIRONMENT | (caches or {}), folder=folder, patience_s=patience_s, log=log)
