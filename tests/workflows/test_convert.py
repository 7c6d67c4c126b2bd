import csv
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from nnseg.cli.app import run
from nnseg.workflows.convert import convert
from tests.imaging.dicom import making
from tests.imaging.dicom.making import noise, save, save_all, slices, square, structure_set


@pytest.fixture
def export(tmp_path):
    series = slices()
    save_all(series, tmp_path / "in/p/ct")
    overlapping = {(1, "Body"): [(1, square(1, 6))], (2, "../GTV"): [(1, square(2, 3))]}
    save(structure_set(series, overlapping), tmp_path / "in/p/RS.dcm")
    return tmp_path / "in"


def written(folder):
    return {path.name.removesuffix(".nii.gz"): np.asarray(nib.load(path).dataobj).T for path in folder.glob("*.nii.gz")}


def test_series_and_overlapping_structures_each_get_a_file(export, tmp_path):
    assert not convert(str(export), str(tmp_path / "out")).failures
    files = written(tmp_path / "out")
    np.testing.assert_array_equal(files.pop("p_ct"), noise())
    assert {name: np.count_nonzero(mask) for name, mask in files.items()} == {
        "p_ct_mask_1_Body": 36,
        "p_ct_mask_2_GTV": 4,
    }
    corner = nib.load(tmp_path / "out/p_ct_mask_2_GTV.nii.gz").affine @ (9, 11, 5, 1)
    np.testing.assert_allclose(corner[:3], making.ras_position(slices()[5], 11, 9), atol=1e-4)


def test_a_rerun_removes_its_stale_files_and_keeps_those_of_other_cases(export, tmp_path):
    output = tmp_path / "out"
    convert(save_all(slices(), tmp_path / "other"), output)
    convert(export, output)
    assert run(["convert", str(export), "--structures", "body", "*gtv", "-o", str(output)]) == 0
    assert sorted(written(output)) == ["other", "p_ct", "p_ct_mask"]
    (export / "p/ct/003.dcm").unlink()
    assert run(["convert", str(export), "-o", str(output)]) == 2
    assert sorted(written(output)) == ["other"]


def test_a_broken_series_fails_alone_and_nothing_names_the_patient(export, tmp_path, capsys):
    (save_all(slices(), export / "q") / "002.dcm").write_bytes(b"")
    assert run(["convert", str(export), "-o", str(tmp_path / "out")]) == 1
    table = (tmp_path / "out/converted.csv").read_text(encoding="utf-8-sig")
    (failed,) = (row for row in csv.DictReader(table.splitlines()) if row["status"] == "failed")
    assert failed["case"] == "q" and "002.dcm" in failed["message"]
    said = table + "".join(capsys.readouterr())
    assert making.PATIENT_ID not in said and "Secret" not in said


def test_an_rtstruct_needs_its_series(export, tmp_path):
    (failure,) = convert(export / "p/RS.dcm", tmp_path / "out").failures
    assert "DICOM series" in failure.message
    assert len(convert(export / "p/RS.dcm", tmp_path / "out", images=export).files) == 2


def test_a_folder_with_no_dicom_exits_2(tmp_path):
    assert run(["convert", str(tmp_path), "-o", str(tmp_path / "out")]) == 2


def test_converting_loads_no_heavy_library(export, tmp_path):
    script = (
        "import sys; from nnseg.cli.app import run; run(sys.argv[1:]); "
        "sys.exit(bool({'torch', 'SimpleITK', 'pandas', 'numba'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, "convert", export, "-o", tmp_path / "out"], check=True)
    assert "p_ct" in written(tmp_path / "out")


@pytest.mark.parametrize("name", ["p_ct.nii.gz", "p_ct_mask_1_Body.nii.gz"])
def test_a_users_own_nifti_of_the_same_name_is_set_aside(export, name):
    (export / name).write_text("mine")
    assert run(["convert", str(export), "-o", str(export)]) == 0
    assert [path.read_text() for path in (export / "superseded").iterdir()] == ["mine"]


def test_a_link_to_itself_fails_alone(export, tmp_path):
    (export / "loop").symlink_to("loop")
    converted = convert(export, tmp_path / "out")
    assert len(converted.files) == 3 and [failure.case for failure in converted.failures] == ["loop"]


def test_segments_that_overlap_each_get_a_file_on_the_whole_grid(tmp_path):
    series, pixels = slices(), np.zeros((6, 12, 10, 3), np.uint8)
    pixels[1, 1:7, 1:7, 0] = pixels[1:3, 2:4, 2:4, 2] = 1
    save(making.segmentation(series, pixels, {1: "a", 2: "empty", 3: "c"}), save_all(series, tmp_path / "p") / "seg")
    assert not convert(tmp_path / "p", tmp_path / "out").failures
    files = written(tmp_path / "out")
    for number, name in enumerate(("a", "empty", "c"), start=1):
        np.testing.assert_array_equal(files[f"p_mask_{number}_{name}"], number * pixels[..., number - 1])
