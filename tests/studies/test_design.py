import datetime

import pytest

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.studies.reading import read_design
from nnseg.studies.study import study
from tests.studies.bars import MASKS


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": 'protocl = "paper"'}, r"protocl is no key of a study \(perhaps protocol\)"),
        ({"data": "steps = 5"}, r"data.steps is no key of a study \(perhaps training.steps\)"),
        ({"rest": MASKS + "[radiomics.features]\nbinwidth = 5"}, "perhaps radiomics.features.bin_width"),
        ({"rest": MASKS + "[metrics]\ntolerance = 1"}, "metrics.tolerance is no key"),
        ({"rest": MASKS + "[reading]\ncopy = true"}, "reading.copy is no key"),
        ({"rest": ""}, "it has no model"),
        ({"rest": '[training]\nbudget = "10"'}, "not a length of time"),
        ({"rest": '[training]\nbudget = "1h"\nsteps = 9'}, "one length"),
        ({"rest": "[training]\ntrained_folds = 5"}, "from 0 to 4"),
        ({"rest": '[[masks]]\nname = "../x"\npath = "good"'}, "names a folder"),
        ({"rest": '[[masks]]\nname = "x"\npath = "absent"'}, "absent does not exist"),
        ({"rest": MASKS + '[readers]\ncolumns = ["Good"]'}, "is taken"),
        ({"rest": MASKS + '[readers]\ncolumns = ["nobody"]'}, "no column 'nobody'"),
        ({"data": 'test_from = "01/06/2019"'}, "ambiguous"),
        ({"data": 'describe = ["stage"]'}, "data.describe names stage"),
        ({"top": "title = unquoted"}, "not TOML.*line 1"),
    ],
)
def test_a_slip_is_named_before_any_work(finished, parts, message):
    with pytest.raises(NnsegError, match=message):
        study(finished.write(**parts), finished.output)
    assert not finished.output.exists()


def test_a_file_from_windows_reads_the_same(finished):
    path = finished.write(data="test_from = 2019-06-01")
    clean = read_design(path)
    text = path.read_text().replace("2019-06-01", '"1 June 2019"').replace('path = "good"', r"path = '.\good'")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_design(path) == clean
    assert clean.data.test_from == datetime.date(2019, 6, 1)


def test_a_budget_replaces_the_files_steps(finished):
    training = read_design(finished.write(rest="[training]\nsteps = 9"), budget="5m").training
    assert (training.budget, training.steps) == ("5m", None)


def test_the_example_is_the_papers_six_models_and_replaces_no_file(tmp_path):
    path = tmp_path / "mine.toml"
    assert run(["study", str(path), "--example"]) == 0
    assert run(["study", str(path), "--example"]) == 2
    (tmp_path / "cases.csv").touch()
    design = read_design(path)
    assert design.training.configs == ("2d", "3d_fullres")
    assert design.training.networks == ("unet", "umamba-bot", "umamba-enc")
    assert design.rules.recipe == "paper"
