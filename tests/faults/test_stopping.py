"""Each command is stopped, starved of disk and started twice. `pytest --every-fault` does so at every write."""

import errno
import itertools
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from fnmatch import fnmatch

import pytest

from nnseg.cli.app import run
from tests.faults.commands import COMMANDS, Command, start_afresh
from tests.faults.disk import OUT, before_each_change, differences, partial_files, read_state, restore, results


@dataclass(frozen=True)
class History:
    """The states of `out`, from the earlier run's results to those that replace them."""

    command: Command
    states: list

    def assert_nothing_false(self, state):
        old, new, now = results(self.states[0]), results(self.states[-1]), results(state)
        assert not [name for name, content in now.items() if content not in (old.get(name), new.get(name))] or (
            self.command.start or self.command.is_slow  # A model's card is written again once it is tuned.
        )
        for seal in (name for name in now if fnmatch(name, self.command.seal)):
            if now[seal] == new.get(seal) != old.get(seal):
                assert not [name for name in now if now[name] != new.get(name) and name != "models/ranking.json"]
            elif now[seal] != new.get(seal):
                assert not [name for name in now if now[name] != old.get(name)]

    def assert_a_rerun_mends(self, state):
        restore(state)
        assert run(self.command.line.split()) == 0
        assert not differences(results(read_state()), results(self.states[-1]))
        assert not partial_files(read_state())


@pytest.fixture(scope="module", params=COMMANDS)
def history(request, inputs, every_fault):
    command = COMMANDS[request.param]
    if command.is_slow and not every_fault:
        pytest.skip("needs --every-fault")
    start_afresh(command, OUT)
    assert run(command.earlier.split()) == 0
    states = [read_state()]
    with before_each_change(lambda: states.append(read_state())):
        assert run(command.line.split()) == 0
    states = [state for state, _ in itertools.groupby([*states, read_state()])]
    assert differences(results(states[0]), results(states[-1]))
    return History(command, states)


def moments(history, every_fault):
    halfway = [state for state in history.states if partial_files(state)]
    if not every_fault:
        return [halfway[len(halfway) // 2]]
    return history.states[1 : -1 : max(1, len(history.states) // 12) if history.command.is_slow else 1]


def test_a_kill_at_any_moment_leaves_whole_files_of_one_run(history):
    for state in history.states:
        history.assert_nothing_false(state)


def test_a_rerun_after_a_kill_gives_what_an_unbroken_run_does(history, every_fault):
    for state in moments(history, every_fault):
        history.assert_a_rerun_mends(state)


def test_another_run_after_a_kill_keeps_nothing_of_the_killed_one(history, every_fault):
    if not every_fault or history.command.start or history.command.is_slow:
        pytest.skip("needs --every-fault, and a command that replaces its results unasked")
    ends = []
    for state in history.states:
        restore(state)
        assert run(history.command.earlier.split()) == 0
        ends.append(results(read_state()))
    assert not [differences(end, ends[-1]) for end in ends if end not in (ends[0], ends[-1])]


def test_a_full_disk_stops_the_run_by_name(history, every_fault, capsys):
    for room in itertools.count() if every_fault and not history.command.is_slow else [int(history.command.locks)]:
        writes = itertools.count()

        def fill(writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        restore(history.states[0])
        with before_each_change(fill, ["replace"]):
            status = run(history.command.line.split())
        if room and next(writes) <= room:
            break
        assert status == 2 and "error: out" in capsys.readouterr().err
        assert not partial_files(read_state())
        history.assert_nothing_false(read_state())


def test_a_second_run_is_turned_away_and_the_first_goes_on(history, every_fault, capsys):
    if not history.command.locks:
        pytest.skip("it writes one file, so the later run wins")
    statuses = []

    def start_another():
        if not statuses:
            statuses.append(run(history.command.line.split()))

    restore(history.states[0])
    with before_each_change(start_another, ["replace"]):
        assert run(history.command.line.split()) == 0
    assert statuses == [2] and "another nnseg run is writing here" in capsys.readouterr().err
    assert not differences(results(read_state()), results(history.states[-1]))


def test_a_real_kill_leaves_no_lock_behind(history, every_fault):
    if history.command.is_slow or not (every_fault or history.command.line.startswith("convert")):
        pytest.skip("needs --every-fault")
    restore(history.states[0])
    with subprocess.Popen([sys.executable, "-m", "nnseg", *history.command.line.split()]) as process:
        while process.poll() is None and read_state() == history.states[0]:
            time.sleep(0.005)
        time.sleep(random.Random(history.command.line).uniform(0, 0.01))
        process.kill()
    history.assert_a_rerun_mends(read_state())
