import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

from nnseg.cli.app import run
from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import read_image, read_mask, write_image, write_mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.radiomics.extraction import extract_features
from nnseg.radiomics.icc import intraclass_correlation
from nnseg.radiomics.options import FeatureOptions
from nnseg.reports.page import Table
from nnseg.workflows.radiomics import radiomics
from tests.imaging.formats.test_picture import saved
from tests.radiomics.makers import lesion

CASES = [f"c{number}" for number in range(6)]


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Images, the masks `a`, and the masks `b`, which are one pixel wider. Half have thin slices."""
    for number, case in enumerate(CASES):
        image, mask = lesion(number, radius=0.15 + 0.04 * number, spacing_mm=(5 if number % 2 else 1, 0.75, 0.75))
        write_image(image, tmp_path / "images" / f"{case}.nii.gz")
        write_mask(mask, tmp_path / "a" / f"{case}.nii.gz")
        wider = ndimage.grey_dilation(mask.labels, size=(1, 1, 2))
        write_mask(replace(mask, labels=wider), tmp_path / "b" / f"{case}.nii.gz")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(*words):
    return run(["radiomics", *map(str, words), "-o", "out"])


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def edit_mask(path, change):
    write_mask(change(read_mask(path)), path)


def emptied(mask):
    return replace(mask, labels=np.zeros_like(mask.labels))


def moved(mask, millimetres):
    affine = mask.grid.affine
    affine[0, 3] += millimetres
    return replace(mask, grid=Grid.from_affine(mask.grid.shape, affine))


def test_two_sets_give_features_iccs_and_a_report(cohort):
    assert command("images", "a", "b", "--icc-form", "1,1") == 0
    features, iccs = rows(cohort / "out/features.csv"), rows(cohort / "out/icc.csv")
    assert [(row["case"], row["masks"], row["label"]) for row in features] == [(c, m, "1") for c in CASES for m in "ab"]
    expected = extract_features(read_image(cohort / "images/c0.nii.gz"), read_mask(cohort / "b/c0.nii.gz")).values
    assert {name: float(features[1][name]) for name in expected} == expected
    assert list(iccs[0])[:7] == ["feature", "label", "form", "n", "icc", "ci_low", "ci_high"]
    values = np.array([[float(row[name]) for row in features] for name in expected]).reshape(107, 6, 2)
    found = np.array([[float(row[name]) for row in iccs] for name in ("n", "icc", "ci_low", "ci_high")])
    np.testing.assert_allclose(found, intraclass_correlation(values, "ICC(1,1)"))
    volumes = values[list(expected).index("original_shape_VoxelVolume")].mean(axis=1)
    rhos = [stats.spearmanr(each.mean(axis=1), volumes).statistic for each in values]
    assert [float(row["volume_rho"]) for row in iccs] == pytest.approx(rhos)
    stable = [row["feature"] for row in iccs if float(row["icc"]) > 0.7]
    assert [row["feature"] for row in rows(cohort / "out/stable_features.csv")] == stable
    assert f"{len(stable)} of 107 features" in (cohort / "out/report.html").read_text()
    assert [row["Cases"] for row in rows(cohort / "out/tables/radiomics-thickness.csv")] == ["3", "3"]
    differences = {
        row["Measure"]: row["Mean difference"] for row in rows(cohort / "out/tables/radiomics-size-agreement.csv")
    }
    assert float(differences["Length (mm)"]) >= 0 and float(differences["Width (mm)"]) >= 0.75


def test_a_missing_case_is_left_out_of_the_icc_by_name(cohort):
    (cohort / "a/c1.nii.gz").unlink()
    shutil.copytree("a", "same")
    (cohort / "same/c4.nii.gz").unlink()
    result = radiomics("images", ["a", "same"], "out")
    assert not result.failures
    assert {(row["n"], row["icc"], row["form"]) for row in result.icc} == {(4, 1, "ICC(A,1)")}
    assert "4 cases" in result.headline


def test_empty_nan_and_misplaced_fail_alone(cohort, capsys):
    edit_mask(cohort / "a/c0.nii.gz", emptied)
    edit_mask(cohort / "a/c1.nii.gz", lambda mask: moved(mask, 10))
    image = read_image(cohort / "images/c2.nii.gz")
    voxels = image.voxels.astype(np.float32)
    voxels[0, 5, 10, 11] = np.nan
    write_image(Image(voxels, image.grid), cohort / "images/c2.nii.gz")
    (cohort / "images/c3.nii.gz").unlink()
    assert command("images", "a") == 1
    assert [row["case"] for row in rows(cohort / "out/features.csv")] == ["c4", "c5"]
    failures = {row["case"]: row["message"] for row in rows(cohort / "out/failures.csv")}
    for case, cause in {"c0": "is empty", "c1": "10 mm", "c2": "NaN", "c3": "no image"}.items():
        assert cause in failures[case]
    assert "Traceback" not in capsys.readouterr().err


def test_a_turned_cropped_or_barely_moved_mask_gives_the_same(cohort):
    clean = radiomics("images", "a", "out").features
    order, box = AxisOrder((2, 0, 1), (True, False, True)), Box((1, 2, 3), (10, 18, 20))
    edit_mask(cohort / "a/c0.nii.gz", lambda mask: Mask(order.apply(mask.labels), order.apply_to_grid(mask.grid)))
    edit_mask(cohort / "a/c1.nii.gz", lambda mask: Mask(mask.labels[box.slices], mask.grid.cropped(box)))
    edit_mask(cohort / "a/c2.nii.gz", lambda mask: moved(mask, 1e-4))
    assert radiomics("images", "a", "out").features == clean


@pytest.mark.parametrize("setting", ["correctMask: true", "geometryTolerance: 0.5"])
def test_a_parameter_file_may_accept_a_mask_off_the_grid(cohort, setting):
    clean = radiomics("images", "a", "out", cases=["c0"]).features
    edit_mask(cohort / "a/c0.nii.gz", lambda mask: moved(mask, 0.2))
    assert radiomics("images", "a", "out", cases=["c0"]).failures
    (cohort / "p.yaml").write_text(f"setting: {{{setting}}}")
    assert radiomics("images", "a", "out", cases=["c0"], options=FeatureOptions(params="p.yaml")).features == clean


def test_a_default_bin_width_that_is_too_coarse_stops_the_run(cohort, capsys):
    assert command("images", "a", "--normalize") == 2
    assert "--bin-width" in capsys.readouterr().err
    assert not (cohort / "out/features.csv").exists()
    assert command("images", "a", "--normalize", "--bin-width", 25) == 0
    assert command("images", "a", "--normalize", "--bin-count", 8) == 0


def test_one_voxel_is_no_reason_to_stop_and_its_blanks_have_reasons(cohort):
    def one_voxel(mask):
        labels = np.zeros_like(mask.labels)
        labels[3, 3, 3] = 1
        return replace(mask, labels=labels)

    edit_mask(cohort / "a/c0.nii.gz", one_voxel)
    assert command("images/c1.nii.gz", "a/c0.nii.gz", "--copy-geometry") == 0
    (row,) = rows(cohort / "out/features.csv")
    assert (row["case"], row["original_glcm_Contrast"], row["original_firstorder_Skewness"]) == ("c1", "", "")
    assert "constant: original_firstorder_Kurtosis original_firstorder_Skewness" in row["undefined"]


def test_folders_of_one_name_stay_apart_and_each_label_is_measured(cohort):
    for name in "ab":
        shutil.copytree(name, f"{name}_rater/masks")
        for path in (cohort / f"{name}_rater/masks").iterdir():
            edit_mask(path, lambda mask: replace(mask, labels=mask.labels * np.uint8([7] * 11 + [205] * 12)))
    result = radiomics("images", ["a_rater/masks", "b_rater/masks"], "out")
    assert {(row["masks"], row["label"]) for row in result.features} == {
        (f"{name}_rater/masks", label) for name in "ab" for label in (7, 205)
    }
    assert [(row["Label"], row["Cases"]) for row in result.summary] == [(7, 6), (205, 6)]


def test_negative_cases_of_a_table_are_no_failures(cohort):
    edit_mask(cohort / "b/c0.nii.gz", emptied)
    lines = [f"{case},images/{case}.nii.gz,a/{case}.nii.gz,positive" for case in CASES[2:]]
    negatives = [f"{case},images/{case}.nii.gz,,negative" for case in CASES[:2]]
    (cohort / "cases.csv").write_text("\n".join(["case,image,mask,status", *negatives, *lines]))
    assert command("cases.csv", "b") == 0
    assert [row["case"] for row in rows(cohort / "out/features.csv")] == CASES[1:]
    assert command("images", "cases.csv") == 0
    assert [(row["case"], row["masks"]) for row in rows(cohort / "out/features.csv")] == [
        (c, "cases") for c in CASES[2:]
    ]


def test_one_set_is_compared_with_its_perturbed_copies(cohort):
    result = radiomics("images", {"<b>a</b>": "a"}, "out", cases=CASES[2:], perturb=True)
    volumes = {row["masks"][8:]: row["original_shape_VoxelVolume"] for row in result.features if row["case"] == "c5"}
    assert volumes[" shrunk"] < volumes[""] == volumes[" shifted"] < volumes[" grown"]
    settings = next(block for block in result.sections[-1].blocks if isinstance(block, Table))
    assert {"Setting": "Perturbed by", "Value": "one pixel"} in settings.rows
    assert "<b>" not in result.report.read_text()


def test_pictures_are_measured_in_pixels_by_their_largest_object(tmp_path):
    for number in range(4):
        pixels = np.random.default_rng(number).integers(0, 256, (40, 50, 3), np.uint8)
        labels = np.zeros((40, 50), np.uint8)
        labels[5 : 15 + number, 5 : 25 + 2 * number] = 255
        saved(tmp_path / "images" / f"{number}.png", pixels)
        saved(tmp_path / "a" / f"{number}.png", labels)
        labels[38, 48] = 255
        saved(tmp_path / "b" / f"{number}.png", labels)
    result = radiomics(tmp_path / "images", [tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    last = result.features[-2]
    assert last["original_shape_VoxelVolume"] == 13 * 26
    assert last["channel2-original_firstorder_Mean"] == pytest.approx(pixels[5:18, 5:31, 2].mean())
    apart = rows(tmp_path / "out" / "tables" / "radiomics-size-agreement.csv")
    expected = {"Width (pixels)": 0, "Height (pixels)": 0, "Area (pixels)": 1}
    assert {row["Measure"]: float(row["Mean difference"]) for row in apart} == expected
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "slice thickness" not in page and "head to foot" not in page


def test_a_rerun_removes_only_its_own_stale_results(cohort):
    assert command("images", "a", "b", "--resample-mm", 1.5, "--log-sigma-mm", 1, 2, "--resegment", -500, 500) == 0
    first = [row for row in rows(cohort / "out/features.csv") if row["masks"] == "a"]
    assert command("images", "a", "--params", "out/parameters.json") == 0
    assert rows(cohort / "out/features.csv") == first
    assert {path.name for path in (cohort / "out").rglob("[!.]*.*")} == {"features.csv", "parameters.json"}
    assert command("images", "a", "--params", "out/parameters.json", "--bin-count", 8) == 2
    (cohort / "out/report.html").write_text("another command's")
    assert command("images", "a") == 0
    assert (cohort / "out/report.html").exists()


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["a", "b", "--perturb"],
        ["a", "--threshold", 70],
        ["a", "--bin-width", 0],
        ["a", "--bin-width", 5, "--bin-count", 5],
    ],
)
def test_a_senseless_request_writes_nothing(cohort, words):
    assert command("images", *words) == 2
    assert not (cohort / "out").exists()


def test_the_command_loads_neither_torch_nor_pyradiomics(cohort):
    script = (
        "import sys; from nnseg.cli.app import run; run(sys.argv[1:]); print({'torch', 'radiomics'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "radiomics", "images", "a", "b", "-o", "out"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "report.html\nset()" in done.stdout
