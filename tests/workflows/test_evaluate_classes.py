import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.workflows.evaluate import evaluate

RESULTS = """case,status,message,predicted,probability_Normal,probability_Tumor
Normal/a,ok,,Normal,0.9,0.1
Normal/b,ok,,Normal,0.6,0.4
Normal/c,ok,,Tumor,0.3,0.7
Tumor/d,ok,,Tumor,0.2,0.8
Tumor/e,ok,,Tumor,0.4,0.6
"""
TRUTH = {"a": "Normal", "b": "Normal", "c": "Normal", "d": "Tumor", "e": "Tumor"}


@pytest.fixture
def folders(tmp_path):
    for name, kind in TRUTH.items():
        (tmp_path / "data" / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.zeros((8, 8), np.uint8)).save(tmp_path / "data" / kind / f"{name}.png")
    return tmp_path / "data"


@pytest.fixture
def score(tmp_path, folders, monkeypatch):
    monkeypatch.setattr("nnseg.workflows.evaluate.write_page", lambda *page: None)
    monkeypatch.setattr("nnseg.workflows.evaluate_classes.ClassEvaluation.sections", lambda self: [])

    def scored(results=RESULTS, references=None, **options):
        (tmp_path / "results.csv").write_text(results)
        (tmp_path / "truth.csv").write_text(references or "")
        truth = tmp_path / "truth.csv" if references else folders
        return evaluate(tmp_path / "results.csv", truth, tmp_path / "out", **options)

    return scored


def figures(evaluation):
    return [evaluation.summary.overall[name].value for name in ("accuracy", "sensitivity", "specificity", "auc")]


def test_the_command_scores_the_folder_of_predict_without_torch(tmp_path, folders):
    (tmp_path / "predicted").mkdir()
    (tmp_path / "predicted" / "results.csv").write_text(RESULTS)
    code = "import sys; from nnseg.cli.app import run; sys.exit(run(sys.argv[1:]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "evaluate", tmp_path / "predicted", folders, "-o", tmp_path / "out"]
    assert "accuracy 0.800" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["accuracy"], summary["positive"], summary["confusion"]) == (0.8, "Tumor", [[2, 1], [0, 2]])
    rows = list(csv.DictReader((tmp_path / "out" / "cases.csv").open()))
    assert [(row["case"], row["class"], row["predicted"]) for row in rows if row["correct"] == "0"] == [
        ("Normal/c", "Normal", "Tumor")
    ]
    assert {path.stem for path in (tmp_path / "out" / "figures").iterdir()} == {"confusion", "roc", "calibration"}


@pytest.mark.parametrize(
    "results",
    [
        RESULTS.replace("Normal/", "").replace("Tumor/", ""),
        RESULTS.replace(",ok", ".png,ok").replace("/", "\\"),
        RESULTS.replace(",Tumor,", ",TUMOR,").replace("_Normal", " normal"),
        RESULTS.replace(",", ";").replace("0.", "0,"),
        "case,prob_Tumor,prob_Normal\na,.1,.9\nb,.4,.6\nc,.7,.3\nd,.8,.2\ne,.6,.4\n",
        "case,predicted,probability_Tumor\na,Normal,.1\nb,Normal,.4\nc,Tumor,.7\nd,Tumor,.8\ne,Tumor,.6\n",
    ],
)
def test_other_spellings_give_the_same_scores(score, results):
    evaluation = score(results)
    assert figures(evaluation) == pytest.approx([0.8, 1, 2 / 3, 5 / 6]) and not evaluation.failures


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("", "has no row"),
        ("Normal/a,failed,cut short,,,\n", "cut short"),
        ("Normal/a,ok,,,,\n", "no predicted class"),
        ("Normal/a,ok,,Normal,90,10\n", "sum of 1"),
    ],
)
def test_a_missing_or_failed_case_is_wrong_and_named(score, tmp_path, row, cause):
    evaluation = score(RESULTS.replace("Normal/a,ok,,Normal,0.9,0.1\n", row))
    assert figures(evaluation)[:3] == pytest.approx([0.6, 1, 1 / 3])
    assert [(failure.case, cause in failure.message) for failure in evaluation.failures] == [("Normal/a", True)]
    assert run(["evaluate", str(tmp_path / "results.csv"), str(tmp_path / "data"), "-o", str(tmp_path / "out")]) == 1


def test_cases_with_no_prediction_are_left_out_only_on_request(score):
    evaluation = score(RESULTS.replace("Normal/c,ok,,Tumor,0.3,0.7\n", ""), only_predicted=True)
    assert figures(evaluation)[0] == 1 and "Normal/c" in evaluation.notes[0] and not evaluation.failures


def test_a_name_that_two_classes_share_is_never_guessed(score, folders):
    (folders / "Tumor" / "a.png").write_bytes((folders / "Normal" / "a.png").read_bytes())
    evaluation = score(RESULTS.replace("Normal/", "").replace("Tumor/", ""))
    assert {failure.case for failure in evaluation.failures} == {"a", "Normal/a", "Tumor/a"}


def test_a_table_gives_patients_and_cohorts(score):
    table = "case,class,patient,cohort\na,Normal,1,x\nb,Normal,2,y\nc,Normal,2,y\nd,Tumor,3,x\ne,Tumor,4,y\n"
    evaluation = score(references=table)
    assert evaluation.summary.calls.patient_count == 4
    assert evaluation.grouped["cohort", "y"].overall["accuracy"].value == pytest.approx(2 / 3)
    assert figures(score(references=table, cohorts=["x"]))[0] == 1
    assert figures(score(references=table, positive="normal"))[1:3] == pytest.approx([2 / 3, 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"results": "case,predicted\na,0\nd,1\n"}, "Name the classes alike"),
        ({"results": "case,predicted\nx,Tumor\n"}, "Name the cases alike"),
        ({"results": "case,guess\na,Tumor\n"}, "no column 'predicted'"),
        ({"results": RESULTS + "Tumor/e,ok,,Normal,1,0\n"}, "more than once"),
        ({"ignore_label": 2}, "--ignore-label"),
    ],
)
def test_what_cannot_be_scored_is_refused(score, tmp_path, arguments, cause):
    with pytest.raises(NnsegError, match=cause):
        score(**arguments)
    assert not (tmp_path / "out" / "summary.json").exists()
