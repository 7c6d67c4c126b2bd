import numpy as np
import pytest
from PIL import Image
from statsmodels.stats.proportion import proportion_confint

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.workflows.compare import compare
from nnseg.workflows.evaluate import evaluate
from tests.studies.bars import read_rows, write_bar

CLEAN = """case,truth,model,reader,age,sex
007,1,1,1,61.5,F
NA,1,1,0,55.5,F
7,1,0,1,70.0,M
d,0,0,0,48.0,F
e,0,1,0,66.0,F
"""


def compared(tmp_path, text, **options):
    (tmp_path / "calls.csv").write_text(text, encoding="utf-8")
    return compare(tmp_path / "calls.csv", tmp_path / "out", **{"truth": "truth"} | options)


def test_the_command_writes_its_tables_and_says_which_readers_it_took(tmp_path, capsys):
    (tmp_path / "calls.csv").write_text(CLEAN)
    assert run(["compare", str(tmp_path / "calls.csv"), "--truth", "Truth", "-o", str(tmp_path / "out")]) == 0
    assert "The readers are model, reader." in capsys.readouterr().out
    model = read_rows(tmp_path / "out" / "readers.csv")[0]
    interval = [float(model[f"sensitivity_ci_{end}"]) for end in ("low", "high")]
    assert interval == pytest.approx(proportion_confint(2, 3, method="wilson"))
    tests = read_rows(tmp_path / "out" / "mcnemar.csv")
    assert [(row["on"], row["n"]) for row in tests] == [("accuracy", "5"), ("sensitivity", "3"), ("specificity", "2")]


def test_a_spreadsheets_spelling_and_mixed_codes_give_the_same(tmp_path):
    saved = (
        "\ufeffcase; truth ;model;reader;age\n007;Positive; yes ;TRUE;61,5\nNA;Positive;Yes;FALSE;55,5\n"
        "7;positive;no;TRUE;70,0\nd;Negative;no;FALSE;48,0\ne;Negative;YES;FALSE;66,0\n"
    )
    assert compared(tmp_path, saved) == compared(tmp_path, CLEAN)


def test_a_blank_is_no_negative_and_each_comparison_states_its_count(tmp_path):
    found = compared(tmp_path, CLEAN.replace("d,0,0,0", "d,0,0,").replace("007,1", "007,"))
    assert [(row["n"], row["true_negatives"]) for row in found.readers] == [(4, 1), (3, 1)]
    assert [row["n"] for row in found.mcnemar] == [3, 2, 1]
    assert found.kappa[0]["n"] == 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"truth": "pathology"}, "no column 'pathology'"),
        (CLEAN, {"truth": None}, "--truth"),
        (CLEAN + "d,0,1,1,48,F\n", {}, r"'d' \(lines 5, 7\)"),
        (CLEAN.replace("7,1,0,1", "7,1,0,unsure"), {}, "line 4, column 'reader': 'unsure'"),
        (CLEAN + "total,,3,2,,\n", {}, "line 7, column 'model': '3'"),
        (CLEAN, {"readers": ["model", "age"]}, "line 2, column 'age'"),
        (CLEAN, {"readers": ["truth"]}, "cannot be a reader"),
        ("case,truth\na,1\n", {}, "no column but 'truth'"),
    ],
)
def test_a_faulty_table_is_refused_by_its_place(tmp_path, text, options, message):
    with pytest.raises(NnsegError, match=message):
        compared(tmp_path, text, **options)
    assert not (tmp_path / "out").exists()


def test_a_cohort_can_be_chosen_and_one_patients_negatives_are_said(tmp_path):
    text = "case,patient,cohort,truth,a,b\n1,p,Test,0,0,1\n2,p,test,0,0,0\n3,q,test,1,1,1\n4,r,train,0,1,1\n"
    found = compared(tmp_path, text, cohorts=["test"])
    assert found.readers[0]["accuracy"] == 1
    assert "All 2 negative cases come from one patient" in found.report.read_text(encoding="utf-8")


def test_a_table_named_like_an_output_is_spared(tmp_path):
    (tmp_path / "readers.csv").write_text(CLEAN)
    assert run(["compare", str(tmp_path / "readers.csv"), "--truth", "truth", "-o", str(tmp_path)]) == 2
    assert (tmp_path / "readers.csv").read_text() == CLEAN


def test_evaluations_pair_by_case_count_a_miss_and_must_share_references(tmp_path):
    for name, lengths in {"truth": [10, 20], "a": [10, 20], "b": [10, 0], "changed": [10, 30]}.items():
        for number, length in enumerate(lengths):
            write_bar(tmp_path / name / f"{number}.nii.gz", length)
    for model, truth, name in (("a", "truth", "one"), ("b", "truth", "two"), ("b", "changed", "three")):
        evaluate(tmp_path / model, tmp_path / truth, tmp_path / name)
    dice, hd95, *_ = compare([tmp_path / "one", tmp_path / "two"], tmp_path / "out").paired
    diagonal_mm = float(read_rows(tmp_path / "two" / "cases.csv")[1]["diagonal_mm"])
    assert (dice["difference"], hd95["difference"]) == pytest.approx((0.5, -diagonal_mm / 2))
    with pytest.raises(NnsegError, match="different references for 1"):
        compare([tmp_path / "one", tmp_path / "three"], tmp_path / "out")


def test_evaluations_of_pictures_are_compared_in_pixels(tmp_path):
    for name, width in {"truth": 10, "a": 10, "b": 0}.items():
        (tmp_path / name).mkdir()
        pixels = np.zeros((30, 40), np.uint8)
        pixels[5:15, 5 : 5 + width] = 255
        Image.fromarray(pixels).save(tmp_path / name / "tile.png")
    for model in "ab":
        evaluate(tmp_path / model, tmp_path / "truth", tmp_path / f"scores-{model}")
    hd95 = compare([tmp_path / "scores-a", tmp_path / "scores-b"], tmp_path / "out").paired[1]
    assert (hd95["measure"], hd95["second_mean"]) == ("hd95_px", pytest.approx(50, abs=1.5))
