import csv
import errno
from types import SimpleNamespace

import pytest

from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.parallel import map_ahead, run_cases
from nnseg.runtime.stored import Stored
from nnseg.runtime.tables import unescape_cell, write_csv


def test_a_bad_case_fails_alone_but_a_full_disk_stops_the_run():
    cases = [SimpleNamespace(name=name) for name in ("1", "x", "3")]
    results, failures = run_cases(lambda case: int(case.name), cases, stage="")
    assert results == [1, 3] and [failure.case for failure in failures] == ["x"]

    def fill(case):
        raise OSError(errno.ENOSPC, "full")

    with pytest.raises(OSError, match="full"):
        run_cases(fill, cases, stage="")


def test_work_ahead_is_bounded():
    items = iter(range(100))
    assert next(map_ahead(str, items, workers=2)) == "0"
    assert next(items) == 3


@pytest.mark.parametrize("text", ["=1+1", "+x", "@SUM(A1)", "-cmd", "\uff1d1", "'=quoted", 'a,"b"\nc', "007"])
def test_text_in_a_table_is_no_formula_and_reads_back(tmp_path, text):
    write_csv(tmp_path / "t.csv", [{"case": text, "change": -1.5}])
    with (tmp_path / "t.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["case"][0] not in "=+-@" and unescape_cell(row["case"]) == text and row["change"] == "-1.5"


class Count(Stored):
    count: int


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 2, "count": 1}', "Upgrade"),
        ('{"count": 1}', "no format_version"),
        ('{"format_version": 1, "count": "many"}', "count"),
        ('{"format_version": 1, "count": 1, "count": 2}', '"count" stands twice'),
        ("{", "not valid JSON"),
    ],
)
def test_a_stored_file_that_cannot_be_trusted_is_named(tmp_path, content, message):
    (tmp_path / "f.json").write_text(content)
    with pytest.raises(NnsegError, match=rf"f\.json.*{message}"):
        Count.load(tmp_path / "f.json")


@pytest.mark.parametrize("text", ["", "10", "0s", "-5m", "5 months", "1h30", "nan s", "1,5h"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(NnsegError, match="with a unit"):
        parse_duration(text)
