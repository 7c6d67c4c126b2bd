import json
import re
import subprocess
import sys

import pytest

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.studies.study import study
from tests.studies.bars import MASKS, make_finished, read_rows, write_bar

READER = '[readers]\ncolumns = "radiologist"\n'
GOOD = '[[masks]]\nname = "good"\npath = "good"\n'


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    finished = make_finished(tmp_path_factory.mktemp("done"))
    finished.result = study(finished.write('title = "<b>Bars</b>"', rest=MASKS + READER), finished.output)
    return finished


def cut_mm3(finished, model):
    return json.loads((finished.output / "steps" / f"{model}.json").read_text())["min_volume_mm3"]


def test_cuts_come_from_validation_alone(done):
    # Midway between 4 and 20 voxels of length. The test cohort would have asked for another.
    assert cut_mm3(done, "good") == 12 * 20
    assert cut_mm3(done, "other") == 12 * 20


def test_the_most_accurate_model_of_each_family_is_tested(done):
    assert [each.title for each in done.result.findings.finalists] == ["good", "other"]
    assert sorted(path.name for path in (done.output / "scores").iterdir()) == ["good", "other"]
    assert not done.result.failures


def test_detection_is_given_before_and_after_the_filter(done):
    rows = [row for row in read_rows(done.output / "tables" / "detection.csv") if row["Model"] == "good"]
    assert [[row[name] for name in ("TP", "FN", "FP", "TN")] for row in rows] == [list("6021"), list("5112")]


def test_dice_is_given_over_all_positives_and_over_those_that_both_found(done):
    rows = {
        row["over"]: row for row in read_rows(done.output / "comparisons" / "paired.csv") if row["measure"] == "dice"
    }
    found = [2 * (length - 3) / (2 * length - 3) for length in (24, 28, 36, 44)]
    assert float(rows["found by both"]["second_mean"]) == pytest.approx(sum(found) / 4)
    assert float(rows["all positives"]["second_mean"]) == pytest.approx(sum(found) / 6)
    assert float(rows["all positives"]["first_mean"]) == pytest.approx(5 / 6)


def test_readers_meet_the_models_on_the_test_cases(done):
    rows = {row["reader"]: row for row in read_rows(done.output / "comparisons" / "readers.csv")}
    assert list(rows) == ["good", "other", "radiologist"]
    assert (rows["radiologist"]["true_positives"], rows["radiologist"]["false_positives"]) == ("3", "2")
    assert len(read_rows(done.output / "comparisons" / "mcnemar.csv")) == 9


def test_the_page_stands_alone_and_keeps_text_as_text(done):
    page = done.page()
    assert "&lt;b&gt;Bars" in page
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert page.count("<table>") == len(list((done.output / "tables").glob("*.csv")))
    assert page.count("data:image/svg") == len(list((done.output / "figures").glob("*.svg")))
    assert "were made outside this study" in page
    assert "Flaws" not in page
    assert "Radiomics needs the scans" in page


def test_its_scores_can_be_given_to_compare(done, tmp_path):
    assert (
        run(["compare", *(str(done.output / "scores" / name) for name in ("good", "other")), "-o", str(tmp_path)]) == 0
    )
    own = read_rows(done.output / "comparisons" / "paired.csv")
    for row, other in zip(read_rows(tmp_path / "paired.csv"), own, strict=True):
        assert float(row["difference"]) == pytest.approx(float(other["difference"]))
        assert row["p_value"] == other["p_value"]


def test_finished_masks_load_no_torch(finished):
    code = "import sys; from nnseg.cli.app import run; sys.exit(run(sys.argv[1:]) or 9 * ('torch' in sys.modules))"
    command = [sys.executable, "-c", code, "study", finished.write(rest=GOOD), "-o", finished.output]
    assert subprocess.run(command, check=False).returncode == 0


def test_the_paper_protocol_names_its_flaws_and_a_rerun_leaves_nothing_stale(finished):
    for row in finished.rows:
        row["site"] = row["radiologist"]
    study(finished.write('protocol = "paper"', rest=MASKS + READER), finished.output)
    page = finished.page()
    assert "Flaws of this protocol" in page
    assert page.index("paired_found_by_both.csv") < page.index("paired_all_positives.csv")
    assert "Hole filling" not in page

    own = finished.output / "figures" / "mine.svg"
    own.write_text("mine")
    finished.rows = [row | {"site": ""} for row in finished.rows if row["cohort"] == "test"]
    study(finished.write(rest=GOOD), finished.output)
    assert own.exists()
    assert finished.page().count("<table>") == len(list((finished.output / "tables").iterdir()))
    assert finished.page().count("data:image/svg") == len(list((finished.output / "figures").iterdir())) - 1
    assert not (finished.output / "steps").exists()
    assert "nothing was tuned" in finished.page()


def test_negatives_from_one_patient_and_no_test_cohort_are_said(finished):
    finished.rows = [row for row in finished.rows if row["cohort"] == "validation"]
    for row in finished.rows[-2:]:
        row["patient"] = "the one"
    caveats = " ".join(study(finished.write(rest=GOOD), finished.output).caveats)
    assert "All 2 negative scans of this study come from one patient" in caveats
    assert "There is no test cohort" in caveats


def test_a_missing_mask_is_a_wrong_call_and_a_broken_reference_is_excluded(finished):
    (finished.folder / "good" / "c15.nii.gz").unlink()
    (finished.folder / "truth" / "c07.nii.gz").write_bytes(b"")
    assert run(["study", str(finished.write(rest=GOOD)), "-o", str(finished.output)]) == 1
    after = read_rows(finished.output / "tables" / "detection.csv")[-1]
    assert [after[name] for name in ("TP", "FN", "FP", "TN")] == list("4121")
    assert {row["Case"] for row in read_rows(finished.output / "tables" / "failures.csv")} == {"c07", "c15"}


def test_a_patient_in_validation_and_test_is_refused(finished):
    finished.rows[-1]["patient"] = finished.rows[3]["patient"]
    with pytest.raises(NnsegError, match="leak"):
        study(finished.write(), finished.output)


def test_a_dry_run_writes_nothing(finished, capsys):
    assert run(["study", str(finished.write()), "-o", str(finished.output), "--dry-run"]) == 0
    assert "train 2, validation 5, test 9" in capsys.readouterr().out
    assert not finished.output.exists()


def test_a_folder_of_other_results_is_left_alone(finished):
    write_bar(finished.output / "predictions" / "mine.nii.gz", 5)
    with pytest.raises(NnsegError, match="would be lost"):
        study(finished.write(), finished.output)


def test_its_own_masks_are_no_input_to_a_rerun(done):
    again = done.folder / "again.toml"
    again.write_text('[data]\ndataset = "cases.csv"\n[[masks]]\nname = "m"\npath = "out/processed/good"\n')
    with pytest.raises(NnsegError, match="would be overwritten"):
        study(again, done.output)
