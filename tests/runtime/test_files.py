import errno
import os
import threading
import time

import pytest

from nnseg.runtime import files
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path, exclusive_folder, require_inputs_spared, write_text
from nnseg.runtime.outputs import supersede
from nnseg.runtime.parallel import attempt


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.nii.gz").write_text("old")
    with pytest.raises(OSError, match=r"full.*a\.nii\.gz"), atomic_path(tmp_path / "a.nii.gz") as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.nii.gz", "old")]


def test_a_short_write_stops_the_run_but_a_name_that_is_taken_fails_its_case(tmp_path):
    def save_as_numpy_does():
        with atomic_path(tmp_path / "a.npy"):
            raise OSError("8 requested and 4 written")

    with pytest.raises(OSError, match=r"not be written whole.*a\.npy"):
        attempt("a", save_as_numpy_does)
    (tmp_path / "b").mkdir()
    assert attempt("b", lambda: write_text(tmp_path / "b", "")).message.startswith(f"{tmp_path / 'b'}: ")


def test_the_longest_name_can_be_written(tmp_path):
    write_text(tmp_path / f"a.{'b' * 246}.csv", "text", durable=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_only_abandoned_partial_files_are_swept(tmp_path):
    here = files._PARTIAL_OF_THIS_MACHINE
    live, dead = f"{here}{os.getpid()}-0.csv", f"{here}{2**22 + 1}-0.csv"
    elsewhere, old = ".partial-other-1-0.csv", ".partial-other-2-0.csv"
    for name in (live, dead, elsewhere, old):
        (tmp_path / name).touch()
    os.utime(tmp_path / old, (0, 0))
    write_text(tmp_path / "a.csv", "")
    assert {path.name for path in tmp_path.iterdir()} == {live, elsewhere, "a.csv"}


def test_a_second_run_is_kept_out_and_a_killed_runs_parts_are_cleared(tmp_path):
    (tmp_path / ".partial-1.csv").touch()
    with exclusive_folder(tmp_path), pytest.raises(NnsegError, match="another nnseg run"), exclusive_folder(tmp_path):
        pass
    assert not (tmp_path / ".partial-1.csv").exists()


def test_a_run_that_waits_says_so_and_then_has_its_turn(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(files, "_SILENT_WAIT_S", 0)
    caplog.set_level("INFO", "nnseg")

    def take_a_turn():
        with exclusive_folder(tmp_path, wait=True):
            (tmp_path / "turn").touch()

    waiting = threading.Thread(target=take_a_turn)
    with exclusive_folder(tmp_path):
        waiting.start()
        while waiting.is_alive() and "Waiting for another" not in caplog.text:
            time.sleep(0.01)
        assert not (tmp_path / "turn").exists()
    waiting.join()
    assert (tmp_path / "turn").exists()


def test_an_input_is_spared_through_a_link(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "output").symlink_to(tmp_path / "input")
    with pytest.raises(NnsegError, match="would be overwritten"):
        require_inputs_spared([tmp_path / "output"], [tmp_path / "input"])


def test_every_superseded_file_is_kept(tmp_path):
    for text in ("first", "second"):
        write_text(tmp_path / "sub/a.csv", text)
        supersede(tmp_path, [tmp_path / "sub/a.csv", tmp_path / "absent"], because="")
    kept = {path.name: path.read_text() for path in tmp_path.rglob("a.csv*")}
    assert kept == {"a.csv.1": "first", "a.csv.2": "second"}
