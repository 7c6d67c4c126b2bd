import json

import pytest

from nnseg.cli.app import run
from nnseg.imaging.io import read_mask, write_mask
from nnseg.workflows.tune import tune
from tests.postprocessing.masks import LAYOUTS, as_mask, in_layout, rod

# The lengths of the predicted and of the true rod, in voxels of 2 mm³.
CASES = {"p1": (10, 10), "p2": (20, 20), "n1": (4, 0), "n2": (0, 0)}


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lengths in CASES.items():
        add_case(tmp_path, name, *lengths)


def add_case(folder, name, predicted, true):
    write_mask(in_layout(as_mask(rod(predicted), (2, 1, 1)), LAYOUTS[29]), folder / "predicted" / f"{name}.nii.gz")
    write_mask(as_mask(rod(true), (2, 1, 1)), folder / "true" / f"{name}.nrrd")


def write_table(folder, cohorts):
    rows = [f"{name},true/{name}.nrrd,{cohort}" for name, cohort in cohorts.items()]
    (folder / "cases.csv").write_text("\n".join(["case,mask,cohort", *rows]))


def saved(folder):
    return json.loads((folder / "steps.json").read_text(encoding="utf-8"))


def test_the_file_holds_the_cut_with_its_reasons_and_postprocess_applies_it(tmp_path):
    assert run(["tune", "predicted", "true", "-o", "steps.json"]) == 0
    content = saved(tmp_path)
    assert (content["min_volume_mm3"], content["per"], content["format_version"]) == (14, "case", 1)
    assert (content["before"]["specificity"], content["after"]["specificity"]) == (0.5, 1)
    assert json.dumps(content).count("min_volume_mm3") == 1
    assert run(["postprocess", "predicted", "-o", "out", "--steps", "steps.json"]) == 0
    assert [read_mask(tmp_path / "out" / f"{name}.nii.gz").labels.sum() for name in CASES] == [10, 20, 0, 0]


def test_with_no_negatives_the_cut_is_null_and_the_output_says_why(tmp_path, capsys):
    write_table(tmp_path, {"p1": "", "p2": ""})
    assert run(["tune", "predicted", "cases.csv", "-o", "steps.json"]) == 0
    assert saved(tmp_path)["min_volume_mm3"] is None
    assert "no negative cases" in capsys.readouterr().out


def test_a_prediction_with_no_reference_in_a_folder_fails(tmp_path):
    (tmp_path / "true" / "n1.nrrd").unlink()
    assert [failure.case for failure in tune("predicted", "true", "steps.json").failures] == ["n1"]


def test_a_missing_or_broken_prediction_fails_and_is_no_correct_negative(tmp_path, capsys):
    (tmp_path / "predicted" / "n2.nii.gz").unlink()
    (tmp_path / "predicted" / "p2.nii.gz").write_bytes(b"")
    assert run(["tune", "predicted", "true", "-o", "steps.json"]) == 1
    content = saved(tmp_path)
    assert (content["failed_cases"], content["negative_cases"], content["before"]["specificity"]) == (
        ["n2", "p2"],
        1,
        0,
    )
    assert "n2: it has no prediction file" in capsys.readouterr().err


def test_where_every_case_fails_nothing_is_written(tmp_path):
    for path in (tmp_path / "predicted").iterdir():
        path.write_bytes(b"")
    assert run(["tune", "predicted", "true", "-o", "steps.json"]) == 2
    assert not (tmp_path / "steps.json").exists()


@pytest.mark.parametrize(
    ("used", "other"), [("validation", "test"), ("Val", "train"), ("train", "external"), ("", "x")]
)
def test_other_cohorts_never_reach_tuning_even_where_their_files_are_missing(tmp_path, used, other):
    add_case(tmp_path, "other", 8, 0)
    write_table(tmp_path, dict.fromkeys(CASES, used) | {"other": other, "absent": other})
    tuning = tune("predicted", "cases.csv", "steps.json")
    assert (tuning.steps.min_volume_mm3, tuning.done, tuning.failures) == (14, 4, ())
    assert f"{other} (2)" in tuning.notes[0]


def test_a_case_of_unknown_cohort_beside_training_cases_fails(tmp_path):
    write_table(tmp_path, dict.fromkeys(CASES, "train") | {"n1": ""})
    assert [failure.case for failure in tune("predicted", "cases.csv", "steps.json").failures] == ["n1"]


def test_a_table_of_only_test_cohorts_is_refused(tmp_path, capsys):
    write_table(tmp_path, dict.fromkeys(CASES, "test"))
    assert run(["tune", "predicted", "cases.csv", "-o", "steps.json"]) == 2
    assert "never tuned on" in capsys.readouterr().err


def test_negatives_need_no_file_and_those_of_one_patient_are_pointed_out(tmp_path):
    rows = ["case,mask,status,patient", "p1,true/p1.nrrd,positive,a", "n1,,negative,b", "n2,,negative,b"]
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    tuning = tune("predicted", "cases.csv", "steps.json")
    assert tuning.steps.min_volume_mm3 == 14
    assert "one patient" in tuning.notes[-1]


@pytest.mark.parametrize("output", ["true/p1.nrrd", "true", "true/dataset.json"])
def test_no_input_is_overwritten(tmp_path, output):
    (tmp_path / "true" / "dataset.json").write_text("{}")
    before = {path: path.read_bytes() for path in (tmp_path / "true").iterdir()}
    assert run(["tune", "predicted", "true", "-o", output]) == 2
    assert {path: path.read_bytes() for path in (tmp_path / "true").iterdir()} == before
