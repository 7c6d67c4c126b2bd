import itertools

import pytest

from nnseg.cli import terminal
from nnseg.runtime.progress import Progress


def raising(error):
    def command():
        raise error

    return command


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (MemoryError(), "memory ran out"),
        (PermissionError(13, "Permission denied", "out"), "out: Permission denied"),
        (KeyError("[red]x"), "unexpected KeyError: '[red]x'"),
    ],
)
@pytest.mark.parametrize("verbose", [False, True])
def test_any_error_is_one_message_and_status_2_with_a_traceback_only_on_request(error, said, verbose, capsys):
    assert terminal.run_command(raising(error), verbose) == 2
    shown = capsys.readouterr().err
    assert f"error: {said}" in shown and ("Traceback" in shown) == verbose


def test_a_log_file_gets_a_line_every_15_s_but_none_for_a_stage_that_has_just_begun(monkeypatch, capsys):
    clock = itertools.count(100)
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with terminal.showing_progress() as on_progress:
        for stage, steps in (("first", 13), ("second", 21)):
            for done in range(steps):
                on_progress(Progress(stage, done, 100))
    assert [line.strip() for line in capsys.readouterr().err.splitlines()] == [
        "second: 3%, 1:37 left",
        "second: 18%, 1:22 left",
    ]
