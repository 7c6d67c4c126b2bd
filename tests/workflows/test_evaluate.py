import csv
import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from nnseg.cli.app import run
from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import write_image, write_mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.reports import evaluation as page
from nnseg.runtime.tables import write_csv
from nnseg.workflows.evaluate import evaluate
from tests.evaluation.masks import as_mask, cubes

EMPTY, TUMOUR, SHIFTED = cubes(), cubes((1, (2, 2, 2), 5)), cubes((1, (2, 2, 3), 5))
SPECK = cubes((1, (9, 12, 15), 2))
DIAGONAL_MM = math.hypot(24, 16, 20)


class Folders:
    def __init__(self, root):
        self.root, self.output = root, root / "out"
        self.predictions, self.references = root / "predictions", root / "references"

    def add(self, **cases):
        for name, pair in cases.items():
            for mask, folder in zip(pair, (self.predictions, self.references), strict=True):
                if mask is not None:
                    write_mask(mask, folder / f"{name}.nii.gz")
        return self

    def table(self, *rows):
        write_csv(self.root / "table.csv", rows)
        return self.root / "table.csv"

    def run(self, *options, references=None):
        words = ["evaluate", self.predictions, references or self.references, "-o", self.output, *options]
        return run(list(map(str, words)))

    def rows(self, name="cases"):
        return list(csv.DictReader((self.output / f"{name}.csv").read_text(encoding="utf-8").splitlines()))

    def by_case(self, *columns):
        return {row["case"]: tuple(row[column] for column in columns) for row in self.rows()}

    def summary(self, part, **wanted):
        content = json.loads((self.output / "summary.json").read_bytes())[part]
        return next(row for row in content if wanted.items() <= row.items()) if wanted else content

    def counts(self, **wanted):
        row = self.summary("detection", **({"group": "all", "label": "any"} | wanted))
        return tuple(row[name] for name in ("true_positives", "false_negatives", "false_positives", "true_negatives"))

    @property
    def page(self):
        return (self.output / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_has_charts", lambda results: False)  # They are slow, and the cohort below draws them.
    return Folders(tmp_path)


def moved(mask, change):
    return Mask(mask.labels, Grid.from_affine(mask.grid.shape, change(mask.grid.affine)))


def cropped(mask, start, stop):
    box = Box(start, stop)
    return Mask(mask.labels[box.slices], mask.grid.cropped(box))


def shifted_by(mm):
    return lambda affine: affine + np.pad([[mm]], ((0, 3), (3, 0)))


def test_empty_masks_follow_the_definitions(folders):
    folders.add(hit=(SHIFTED, TUMOUR), miss=(EMPTY, TUMOUR), alarm=(SPECK, EMPTY), clear=(EMPTY, EMPTY))
    assert folders.run() == 0
    assert folders.by_case("dice", "hd95_mm", "outcome", "predicted_volume_mm3") == {
        "hit": ("0.8", "1.0", "true_positive", "250.0"),
        "miss": ("0.0", "inf", "false_negative", "0.0"),
        "alarm": ("", "", "false_positive", "16.0"),
        "clear": ("", "", "true_negative", "0.0"),
    }
    row = folders.summary("segmentation", group="all")
    assert (row["cases"], row["missed"], row["dice"]) == (2, 1, 0.4)
    assert row["hd95_mm"] == pytest.approx((1 + DIAGONAL_MM) / 2)
    assert folders.counts() == (1, 1, 1, 1)
    assert "diagonal" in folders.page


def test_only_negatives_can_be_evaluated(folders):
    assert folders.add(a=(EMPTY, EMPTY), b=(EMPTY, EMPTY)).run() == 0
    assert folders.counts() == (0, 0, 0, 2) and len(folders.rows()) == 2
    assert "There is no positive case" in folders.page


@pytest.mark.parametrize("content", [None, b"", b"not a scan"])
def test_a_missing_or_broken_prediction_is_a_miss_and_never_a_correct_negative(folders, content, capsys):
    folders.add(hit=(TUMOUR, TUMOUR), clear=(EMPTY, EMPTY), positive=(None, TUMOUR), negative=(None, EMPTY))
    for name in ("positive", "negative") if content is not None else ():
        (folders.predictions / f"{name}.nii.gz").write_bytes(content)
    assert folders.run() == 1
    assert folders.by_case("dice", "hd95_mm", "status")["positive"] == ("0.0", "inf", "failed")
    assert folders.counts() == (1, 1, 1, 1)
    assert folders.summary("detection", group="all")["auc"] == 0.25
    assert "failed: negative" in capsys.readouterr().err


def test_cases_without_a_prediction_are_left_out_only_on_request(folders):
    assert folders.add(a=(TUMOUR, TUMOUR), b=(None, TUMOUR)).run("--only-predicted") == 0
    assert list(folders.by_case()) == ["a"] and "left out" in folders.page


def test_a_missing_or_broken_reference_fails_and_is_in_no_figure(folders):
    folders.add(a=(TUMOUR, TUMOUR), stray=(SPECK, None), broken=(TUMOUR, None))
    (folders.references / "broken.nii.gz").write_bytes(b"")
    assert folders.run() == 1
    assert folders.counts() == (1, 0, 0, 0)
    assert [failure["case"] for failure in folders.summary("failures")] == ["broken", "stray"]


def test_no_name_in_common_is_refused(folders, capsys):
    assert folders.add(a=(TUMOUR, None), b=(None, TUMOUR)).run() == 2
    assert "same name" in capsys.readouterr().err


def test_two_files_are_a_pair_whatever_their_names(folders):
    folders.add(a=(SHIFTED, None), b=(None, TUMOUR))
    result = evaluate(folders.predictions / "a.nii.gz", str(folders.references / "b.nii.gz"), folders.output)
    assert result.summary.overall_segmentation()["dice"] == 0.8


def test_masks_on_the_same_voxel_centres_give_the_same_scores(folders):
    prediction = as_mask(SHIFTED.labels + SPECK.labels)
    order = AxisOrder((2, 0, 1), (True, False, True))
    folders.add(
        clean=(prediction, TUMOUR),
        nudged=(moved(prediction, lambda affine: affine + np.pad(np.full((3, 4), 1e-4), ((0, 1), (0, 0)))), TUMOUR),
        reordered=(Mask(order.apply(prediction.labels), order.apply_to_grid(prediction.grid)), TUMOUR),
        cropped_prediction=(cropped(prediction, (2, 2, 3), (11, 14, 17)), TUMOUR),
        cropped_reference=(prediction, cropped(TUMOUR, (2, 2, 2), (7, 7, 7))),
        both_cropped=(cropped(prediction, (2, 2, 3), (11, 14, 17)), cropped(TUMOUR, (1, 1, 1), (8, 8, 8))),
    )
    assert folders.run() == 0
    scores = folders.by_case("dice", "hd95_mm", "surface_dice", "predicted_volume_mm3")
    assert len(scores) == 6 and set(scores.values()) == {scores["clean"]}


@pytest.mark.parametrize("change", [shifted_by(10.0), shifted_by(0.5), lambda affine: affine * [1, 1, -1, 1]])
def test_a_mask_in_another_place_fails_unless_its_geometry_is_copied(folders, change, capsys):
    assert folders.add(a=(moved(TUMOUR, change), TUMOUR)).run() == 2
    assert "mm off" in capsys.readouterr().err and not (folders.output / "cases.csv").exists()
    assert folders.run("--copy-geometry") == 0
    assert folders.by_case("dice") == {"a": ("1.0",)}


def test_float_labels_are_rounded_or_fail_with_their_values(folders, capsys):
    folders.add(near=(None, TUMOUR), far=(None, TUMOUR))
    for name, value in (("near", 0.9882), ("far", 0.4)):
        write_image(Image(TUMOUR.labels[None] * np.float32(value), TUMOUR.grid), folders.predictions / f"{name}.nii.gz")
    assert folders.run() == 1
    assert folders.by_case("dice", "status") == {"near": ("1.0", "ok"), "far": ("0.0", "failed")}
    assert "has 0.4." in capsys.readouterr().err


def as_dataset(folders, **description):
    root = folders.root / "dataset"
    shutil.copytree(folders.references, root / "labelsTr")
    shutil.copytree(folders.references, root / "imagesTr")
    (root / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT"}, **description}))
    return root


def test_label_numbers_are_kept_and_unlisted_ones_fail(folders, capsys):
    heart, stray = cubes((205, (0, 0, 0), 3), (850, (5, 5, 5), 3)), cubes((205, (0, 0, 0), 3), (7, (5, 5, 5), 3))
    folders.add(good=(heart, heart), predicted=(stray, heart), drawn=(heart, stray))
    dataset = as_dataset(folders, labels={"background": 0, "wall": 205, "atrium": 420, "artery": 850})
    assert folders.run(references=dataset) == 1
    rows = [(row["label"], row["label_name"], row["dice"]) for row in folders.rows() if row["case"] == "good"]
    assert rows == [("205", "wall", "1.0"), ("420", "atrium", ""), ("850", "artery", "1.0")]
    assert folders.by_case("status") == {"good": ("ok",), "predicted": ("failed",)}
    assert capsys.readouterr().err.count("it has the label 7") == 2


def test_regions_come_from_the_data_set_or_the_option(folders):
    folders.add(a=(cubes((1, (2, 2, 2), 5), (2, (2, 2, 2), 2)), cubes((2, (2, 2, 2), 5))))
    dataset = as_dataset(folders, labels={"background": 0, "whole": [1, 2], "core": 2}, regions_class_order=[1, 2])
    assert folders.run("--region", "rim=1", references=dataset) == 0
    dice = {row["label"]: row["dice"] for row in folders.rows()}
    assert dice == {"1": "", "2": str(16 / 133), "whole": "1.0", "core": str(16 / 133), "rim": ""}


@pytest.mark.parametrize(
    "options",
    [["--region", text] for text in ("1,2", "a=", "3=1,2", "any=1", "a=0")]
    + [["--tolerance-mm", "-1"], ["--lesion-iou", "10"], ["--cohort", "test"], ["--ignore-label", "0"]],
)
def test_a_senseless_option_is_refused_before_anything_is_replaced(folders, options):
    assert folders.add(a=(TUMOUR, TUMOUR)).run() == 0
    assert folders.run(*options) == 2
    assert folders.rows()


def test_ignored_voxels_count_for_neither_mask(folders):
    folders.add(a=(as_mask(TUMOUR.labels + SPECK.labels), as_mask(TUMOUR.labels + 9 * SPECK.labels)))
    dataset = as_dataset(folders, labels={"background": 0, "tumour": 1, "ignore": 9})
    for options, references in ((["--ignore-label", 9], None), ([], dataset)):
        assert folders.run(*options, references=references) == 0
        assert [(row["label"], row["dice"]) for row in folders.rows()] == [("1", "1.0")]


def test_labels_that_are_numbered_differently_are_pointed_out(folders):
    folders.add(a=(as_mask(TUMOUR.labels * 255), TUMOUR)).run()
    assert "Only the predictions have label 255" in folders.page


def test_the_mean_of_labels_weighs_each_label_alike(folders):
    both = cubes((1, (2, 2, 2), 5), (2, (9, 9, 9), 2))
    folders.add(a=(TUMOUR, both), b=(TUMOUR, TUMOUR), c=(SHIFTED, TUMOUR)).run()
    assert folders.summary("mean_dice") == pytest.approx((2.8 / 3 + 0) / 2)
    assert folders.counts(label=2) == (0, 1, 0, 2)


def test_a_table_describes_a_folder_and_chooses_a_cohort(folders):
    folders.add(a=(TUMOUR, TUMOUR), b=(SPECK, None), c=(None, TUMOUR))
    table = folders.table(
        {"case": "a", "cohort": "Test", "status": "positive", "dice": "=old"},
        {"case": "b", "cohort": "test", "status": "negative"},
        {"case": "c", "cohort": "train"},
        {"case": "d", "cohort": "train"},
    )
    assert folders.run("--cases", table, "--cohort", "test") == 0
    assert folders.counts() == (1, 0, 1, 0)
    assert folders.by_case("dice", "table_dice")["a"] == ("1.0", "'=old")
    assert folders.run("--cases", table) == 1
    assert [failure["case"] for failure in folders.summary("failures")] == ["c", "d"]
    assert "mix test cases with the train cohort" in folders.page
    assert not evaluate(folders.predictions, folders.references, folders.output, cases=["a"]).failures


def test_a_status_is_enough_for_case_detection_but_may_not_contradict_a_mask(folders):
    folders.add(a=(TUMOUR, TUMOUR), b=(SPECK, None), c=(EMPTY, None), d=(TUMOUR, TUMOUR))
    table = folders.table(
        {"case": "a", "mask": "references/a.nii.gz"},
        {"case": "b", "status": "positive"},
        {"case": "c", "status": "positive"},
        {"case": "d", "status": "negative", "mask": "references/d.nii.gz"},
    )
    assert folders.run(references=table) == 1
    assert folders.counts() == (2, 1, 0, 0)
    assert folders.summary("segmentation", group="all")["cases"] == 1
    assert folders.summary("lesion_detection", group="all")["false_positives"] == 0
    assert "its mask is not empty" in folders.summary("failures", case="d")["message"]


def test_negatives_from_one_patient_are_pointed_out(folders):
    cases = {f"p{number}": (SHIFTED, TUMOUR) for number in range(6)} | {
        f"n{number}": (SPECK, EMPTY) for number in range(6)
    }
    table = folders.table(*({"case": name, "patient": name if "p" in name else "one"} for name in cases))
    folders.add(**cases).run("--cases", table)
    row = folders.summary("detection", group="all")
    assert (row["negative_patients"], row["auc"], row["auc_ci_low"]) == (1, 1, None)
    assert "All 6 negative cases come from one patient" in folders.page and "none can be had" in folders.page


def test_many_slice_thicknesses_fall_into_bands(folders):
    masks = [cubes((1, (2, 2, 2), 5), spacing_mm=(mm, 0.8, 0.8)) for mm in (0.625, 1, 1.5, 2, 3, 5)]
    folders.add(**{f"c{number}": (mask, mask) for number, mask in enumerate(masks)}).run()
    groups = [(row["group"], row["cases"]) for row in folders.summary("segmentation")]
    assert groups == [("all", 6), ("up to 1.5 mm", 3), ("1.5 to 3 mm", 2), ("over 3 mm", 1)]


def test_an_image_in_another_place_fails_but_the_masks_are_still_scored_and_drawn(folders):
    folders.add(a=(SHIFTED, TUMOUR))
    write_mask(moved(TUMOUR, shifted_by(10.0)), folders.root / "images" / "a_0000.nii.gz")
    result = evaluate(folders.predictions, folders.references, folders.output, images=folders.root / "images")
    assert "10 mm off" in result.failures[0].message
    assert [picture.caption for picture in result.worst_cases] == ["a: Dice 0.800, HD95 1.000 mm."]


def test_a_rerun_replaces_only_its_own_files(folders):
    assert folders.add(a=(TUMOUR, TUMOUR), b=(None, TUMOUR)).run() == 1
    (folders.output / "tables" / "mine.csv").write_text("kept")
    assert (folders.output / "tables" / "failures.csv").exists()
    assert folders.add(b=(TUMOUR, None)).run() == 0
    assert (
        not (folders.output / "tables" / "failures.csv").exists() and (folders.output / "tables" / "mine.csv").exists()
    )
    assert folders.run("--cases", folders.output / "calls.csv") == 2


def test_a_table_of_the_same_name_is_never_overwritten(folders):
    write_csv(folders.output / "cases.csv", [{"case": "mine"}])
    assert folders.add(a=(TUMOUR, TUMOUR)).run() == 2
    assert folders.rows() == [{"case": "mine"}]


def test_the_command_loads_neither_torch_nor_for_one_case_matplotlib(folders):
    folders.add(a=(SHIFTED, TUMOUR))
    script = (
        "import sys; from nnseg.cli.app import main; sys.exit(main() or len({'torch', 'matplotlib'} & {*sys.modules}))"
    )
    command = [sys.executable, "-c", script, "evaluate", folders.predictions, folders.references, "-o", folders.output]
    assert subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Two cohorts and thicknesses, each with 5 tumours and 3 negatives, filtered at 40 mm³ for each lesion."""
    folders, rows = Folders(tmp_path_factory.mktemp("cohort")), []
    sides = [(6, 6), (5, 6), (4, 5), (6, 5), (2, 3), (2, 0), (4, 0), (0, 0)]
    for name, mm in (("internal", 2.0), ("<i>$x$", 1.0)):
        for number, pair in enumerate(sides):
            masks = [cubes((1, (1, 1, 1), side), spacing_mm=(mm, 1, 1)) for side in pair]
            masks[0] = replace(masks[0], labels=masks[0].labels + SPECK.labels * (number == 0))
            folders.add(**{f"{mm:g}_{number}": masks})
            rows.append({"case": f"{mm:g}_{number}", "cohort": name, "site": "AB"[number % 2]})
    (folders.root / "steps.json").write_text('{"min_volume_mm3": 40, "per": "lesion"}')
    assert (
        folders.run("--cases", folders.table(*rows), "--steps", folders.root / "steps.json", "--intervals", "exact")
        == 0
    )
    return folders


def test_cases_are_called_before_and_after_the_filter_in_every_group(cohort):
    assert (cohort.counts(stage="raw"), cohort.counts(stage="processed")) == ((10, 0, 4, 2), (8, 2, 2, 4))
    for group in ("internal", "1 mm"):
        assert cohort.counts(group=group, stage="processed") == (4, 1, 1, 2)
    assert cohort.counts(group="B", stage="processed") == (4, 0, 0, 4)
    row, calls = cohort.summary("detection", group="all", stage="raw"), cohort.rows("calls")
    assert (row["specificity_ci_low"], row["specificity_ci_high"]) == pytest.approx(
        proportion_confint(2, 6, method="beta")
    )
    truth, scores = [each["truth"] == "positive" for each in calls], [float(each["score_mm3"]) for each in calls]
    assert row["auc"] == pytest.approx(roc_auc_score(truth, scores))


def test_lesions_are_counted_before_and_after_the_filter(cohort):
    raw, processed = (cohort.summary("lesion_detection", group="all", stage=stage) for stage in ("raw", "processed"))
    assert (raw["f1"], raw["false_positives_per_scan"]) == (20 / 26, 6 / 16)
    assert (processed["f1"], processed["false_positives_per_scan"]) == (16 / 20, 2 / 16)
    outcomes = [row["outcome"] for row in cohort.rows("lesions")]
    assert [outcomes.count(each) for each in ("true_positive", "false_negative", "false_positive")] == [8, 2, 2]


def test_sizes_agree_over_the_matched_lesions(cohort):
    differences_mm = np.array([0, -1, -1, 1]) * 2.0
    row = cohort.summary("agreement", group="internal", measure="length_mm")
    assert (row["n"], row["bias"]) == (4, differences_mm.mean())
    assert row["upper_limit"] == pytest.approx(differences_mm.mean() + 1.96 * differences_mm.std(ddof=1))


def test_the_page_has_its_figures_and_keeps_names_as_text(cohort):
    assert {path.stem for path in (cohort.output / "figures").iterdir()} == {
        "roc",
        "confusion",
        "froc",
        "bland_altman_1",
    }
    assert "the cut at 40 mm³" in cohort.page and "data:image/jpeg" in cohort.page
    assert "<i>" not in cohort.page and "&lt;i&gt;$x$" in (cohort.output / "figures" / "roc.svg").read_text(
        encoding="utf-8"
    )
    own = {path for pattern in page.SAVED_BESIDE for path in cohort.output.glob(pattern)}
    assert own == set(cohort.output.glob("*/*"))
