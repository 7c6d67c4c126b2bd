"""Run as a child process: each command line meets a real refusal of the system. Prints what each returned and said."""

import io
import json
import resource
import sys
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path

from numba.core.caching import Cache

from nnseg.cli.app import run
from nnseg.plans.planner import start_planner
from nnseg.workflows import plan


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    folders = [folder, *folder.rglob("*/")]
    for each in folders:
        each.chmod(0o555)
    yield
    for each in folders:
        each.chmod(0o755)


def main():
    outcomes = {}
    Cache.save_overload = lambda *_: None  # The limit would strike the kernels' cache too, which is on another disk.
    sys.dont_write_bytecode = True
    jobs = json.load(sys.stdin)
    with start_planner() if "full_plan" in jobs else nullcontext() as planner:
        plan.start_planner = lambda: nullcontext(planner)  # Started before any limit, which it would inherit.
        for folder, (line, most_bytes) in jobs.items():
            said, fault = io.StringIO(), files_of_at_most(most_bytes) if most_bytes else read_only(Path(folder))
            with redirect_stderr(said), redirect_stdout(said), fault:
                status = run([word.replace("out", folder, word.startswith("out")) for word in line.split()])
            outcomes[folder] = status, said.getvalue()
    json.dump(outcomes, sys.stdout)


if __name__ == "__main__":
    main()
