import csv
import errno
import os
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest

from nnseg.cli.app import run
from nnseg.imaging.image import Image
from nnseg.imaging.io import read_image, read_mask, write_image
from nnseg.imaging.opening import open_mask
from nnseg.imaging.options import DEFAULT_READING
from nnseg.inference.batch import running
from nnseg.inference.model import Model
from nnseg.postprocessing.steps import Steps
from nnseg.workflows.predict import predict
from tests.imaging.dicom.making import PATIENT_ID, save_all, slices
from tests.inference.makers import body_scan, save_model, small_card, write_channels


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate("abc"):
        write_image(body_scan(seed=seed), tmp_path / "scans" / f"{name}.nii.gz")
    return tmp_path / "scans"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def command(model, scans, out, *options):
    return run(["predict", str(model), str(scans), "-o", str(out), *options])


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def results(out):
    return {row["case"]: row for row in rows_of(out / "results.csv")}


def masks(out):
    return {path.name.removesuffix(".nii.gz"): path.read_bytes() for path in out.glob("*.nii.gz")}


def save_nifti(path, voxels=None, edit=lambda header: None):
    voxels = body_scan().voxels[0].T if voxels is None else voxels
    image = nibabel.Nifti1Image(voxels, None)
    image.header.set_qform(np.diag([1.2, 1.5, 2.0, 1.0]), 1)
    image.header.set_sform(np.diag([1.2, 1.5, 2.0, 1.0]), 1)
    edit(image.header)
    path.parent.mkdir(exist_ok=True)
    image.to_filename(path)


def test_ordinary_files_give_one_mask_whatever_their_name_or_header(model, tmp_path, out):
    scans, voxels = tmp_path / "my scans ä 肝", body_scan().voxels[0].T
    affine = np.diag([1.2, 1.5, 2.0, 1.0])
    for name in ("a.nii.gz", "p.1.2_0000.nii.gz", "=sum 肝.nii"):
        save_nifti(scans / name)
    shutil.copy(scans / "=sum 肝.nii", scans / "B.NII")
    save_nifti(scans / "axis.nii", voxels[..., None])
    save_nifti(scans / "unset.nii", edit=lambda header: header.set_qform(None))
    save_nifti(scans / "shift.nii", edit=lambda header: header.set_qform(affine + 9 * np.eye(4, k=3), 1))
    save_nifti(scans / "skew.nii", edit=lambda header: header.set_sform(affine + 1e-4 * np.eye(4, k=1), 1))
    write_image(read_image(scans / "a.nii.gz"), scans / "itk.nrrd")
    for junk in ("._a.nii.gz", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/a.nii.gz"):
        (scans / junk).parent.mkdir(exist_ok=True)
        (scans / junk).write_text("junk")
    assert command(model, scans, out) == 0
    assert set(results(out)) == {"a", "p.1.2", "'=sum 肝", "B", "axis", "unset", "shift", "skew", "itk"}
    expected = Model.load(model).predict(scans / "a.nii.gz").labels
    for path in out.glob("*.nii.gz"):
        np.testing.assert_array_equal(read_mask(path).labels, expected)
    given, written = (nibabel.load(path).header for path in (scans / "shift.nii", out / "shift.nii.gz"))
    np.testing.assert_array_equal([given.get_qform(), given.get_sform()], [written.get_qform(), written.get_sform()])


def test_each_broken_file_fails_by_name_and_the_batch_finishes(model, scans, out, capsys):
    whole, voxels = (scans / "a.nii.gz").read_bytes(), body_scan().voxels[0].T
    (scans / "cut.nii.gz").write_bytes(whole[: int(0.6 * len(whole))])
    (scans / "checksum.nii.gz").write_bytes(whole[:-8] + bytes(4) + whole[-4:])
    (scans / "empty.nii.gz").touch()
    save_nifti(scans / "swapped.nii", edit=lambda header: header.set_qform(np.diag([-1.2, 1.5, 2, 1]), 1))
    save_nifti(scans / "flat.nii")
    with (scans / "flat.nii").open("r+b") as file:
        file.seek(80)  # pixdim[1], which nibabel would not write as 0.
        file.write(bytes(4))
    save_nifti(scans / "five.nii", np.stack([voxels] * 5, axis=-1))
    save_nifti(scans / "slice.nii", voxels[..., :1])
    save_nifti(scans / "nan.nii", voxels * np.nan)
    save_nifti(scans / "shifted.nii", voxels + 1024)
    save_nifti(scans / "c.nii")
    assert command(model, scans, out) == 1
    causes = {
        **dict.fromkeys(("cut", "checksum", "empty"), "Copy it again"),
        "swapped": "--nifti-form",
        "flat": "spacing",
        "five": "5 volume",
        "slice": "one slice",
        "nan": "NaN",
        "shifted": "plus 1024",
        "c": "c.nii.gz",
    }
    rows = results(out)
    assert set(masks(out)) == {"a", "b"} == set(rows) - set(causes)
    for case, cause in causes.items():
        assert (rows[case]["status"], rows[case]["call"]) == ("failed", "")
        assert cause in rows[case]["message"]
        assert f"{case}.nii" in rows[case]["message"]
    assert "Traceback" not in capsys.readouterr().err
    assert command(model, scans / "swapped.nii", out / "chosen", "--nifti-form", "sform") == 0


def test_one_command_takes_dicom_trees_beside_volume_files_and_junk(model, scans, out):
    voxels = body_scan().voxels[0].astype(np.int16)
    save_all(slices(voxels), scans / "export" / "day 1", "IM{}")
    save_all(slices(voxels, Modality="MR"), scans / "mr")
    gap = slices(voxels)
    save_all(gap[:7] + gap[8:], scans / "gap")
    write_image(body_scan(), scans / "more" / "d.nrrd")
    (scans / "export" / "README").write_text("junk")
    result = predict(model, scans, out)
    assert {failure.case for failure in result.failures} == {"gap", "mr"}
    assert len(result.masks) == 5
    (from_dicom,) = (path for case, path in result.masks.items() if "day" in case)
    np.testing.assert_array_equal(read_mask(from_dicom).labels, Model.load(model).predict(scans / "export").labels)
    assert PATIENT_ID not in (out / "report.html").read_text(encoding="utf-8") + (out / "results.csv").read_text()


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_dicom_masks_read_back_to_the_same_voxels(model, scans, out, format):
    series = save_all(slices(body_scan().voxels[0].astype(np.int16)), scans / "series")
    assert command(model, scans, out, "--format", format) == 1
    assert "DICOM series" in results(out)["a"]["message"]
    expected = Model.load(model).predict(series)
    written = open_mask(out / "series.dcm", DEFAULT_READING).read_mask(expected.grid)
    np.testing.assert_array_equal(written.labels, expected.labels)


def test_nothing_to_do_exits_2(model, scans, out, tmp_path):
    (tmp_path / "none").mkdir()
    (scans / "a.nii.gz").write_text("junk")
    assert command(model, tmp_path / "none", out) == 2
    assert command(scans, model, out) == 2
    assert command(model, scans / "a.nii.gz", out) == 2


def test_one_slice_works_in_2d(tmp_path, out):
    voxels = body_scan().voxels[0].T
    save_nifti(tmp_path / "scans" / "flat.nii", voxels[..., 9])
    save_nifti(tmp_path / "scans" / "thin.nii", voxels[..., 9:10])
    assert command(save_model(tmp_path / "model", small_card(axes=2)), tmp_path / "scans", out) == 0
    flat, thin = (read_mask(out / f"{name}.nii.gz").labels for name in ("flat", "thin"))
    assert flat.any()
    np.testing.assert_array_equal(flat, thin)


def test_a_missing_channel_fails_its_case(tmp_path, out):
    scan = body_scan()
    for case in "ab":
        paths = write_channels(Image(np.concatenate([scan.voxels] * 2), scan.grid), tmp_path / "scans", case)
    paths[1].unlink()
    assert command(save_model(tmp_path / "model", small_card(channels=2)), tmp_path / "scans", out) == 1
    assert set(masks(out)) == {"a"}
    assert "_0001" in results(out)["b"]["message"]


def test_calls_volumes_and_lesions_describe_the_written_masks(scans, out, tmp_path):
    raw = predict(save_model(tmp_path / "plain"), scans, tmp_path / "raw").cases
    cut = sorted(row["volume_mm3"] for row in raw)[1] - 1
    model = save_model(tmp_path / "model", small_card(postprocessing=Steps(min_volume_mm3=cut)))
    assert command(model, scans, out) == 0
    lesions = rows_of(out / "lesions.csv")
    for before, (case, row) in zip(raw, results(out).items(), strict=True):
        labels = read_mask(out / f"{case}.nii.gz").labels
        assert row["call"] == ("positive" if before["volume_mm3"] > cut else "negative")
        assert float(row["score_mm3"]) == before["volume_mm3"]
        for label in (1, 2):
            listed = [
                float(each["volume_mm3"]) for each in lesions if (each["case"], each["label"]) == (case, str(label))
            ]
            assert [float(row[f"volume_{label}_mm3"]), sum(listed)] == pytest.approx(
                [3.6 * np.sum(labels == label)] * 2
            )
    assert [row["call"] for row in results(out).values()].count("negative") == 1
    assert "empty each mask" in (out / "report.html").read_text(encoding="utf-8")
    assert command(model, scans, out, "--raw") == 0
    assert masks(out) == masks(tmp_path / "raw")


def test_probabilities_and_overlays_are_saved_on_request(model, scans, out):
    assert command(model, scans / "a.nii.gz", out, "--probabilities", "--overlays") == 0
    chances = read_image(out / "probabilities" / "a.nii.gz").voxels
    np.testing.assert_allclose(chances.sum(0), 1, atol=1e-5)
    np.testing.assert_array_equal(chances.argmax(0), read_mask(out / "a.nii.gz").labels)
    assert (out / "overlays" / "a.jpg").read_bytes().startswith(b"\xff\xd8")


def test_a_case_tables_columns_pass_through(model, scans, out):
    (scans / "cases.csv").write_text("case,image,site,call,age\n007,a.nii.gz,North,late,61\nlost,no.nii.gz,,,\n")
    assert command(model, scans / "cases.csv", out) == 1
    row = results(out)["007"]
    assert [row[key] for key in ("site", "call", "table_call", "age")] == ["North", "positive", "late", "61"]


def test_a_rerun_skips_only_what_is_proven_done(model, scans, out):
    assert predict(model, scans, out).reused == 0
    expected, table = masks(out), results(out)
    assert predict(model, scans, out).reused == 3
    (out / "a.nii.gz").write_bytes(b"")
    (out / "b.nii.gz").write_bytes(expected["c"])
    (out / ".partial-0.nii.gz").touch()
    assert predict(model, scans, out).reused == 1
    assert (masks(out), results(out)) == (expected, table)
    assert (out / "superseded" / "b.nii.gz.1").read_bytes() == expected["c"]
    shutil.copy(scans / "c.nii.gz", scans / "a.nii.gz")
    assert predict(model, scans, out).reused == 2
    assert masks(out)["a"] == expected["c"]
    assert predict(model, scans, out, precision="fp32").reused == 0


def test_a_rerun_leaves_no_stale_mask(model, scans, out, tmp_path):
    predict(model, scans, out, overlays=True)
    (scans / "a.nii.gz").unlink()
    (scans / "b.nii.gz").write_text("junk")
    predict(model, scans, out, overlays=True)
    assert (set(masks(out)), set(results(out))) == ({"c"}, {"b", "c"})
    before = masks(out)
    assert predict(save_model(tmp_path / "other", seed=1), scans, out).reused == 0
    assert masks(out)["c"] != before["c"]
    assert not list((out / "overlays").iterdir())


def test_scans_given_one_by_one_add_up(model, scans, out):
    for name in "ab":
        assert set(predict(model, scans / f"{name}.nii.gz", out).masks) == {name}
    assert set(masks(out)) == set(results(out)) == {"a", "b"}


def test_inputs_are_never_overwritten_and_outputs_never_read(model, scans):
    before = masks(scans)
    assert [command(model, path, scans) for path in (scans, scans / "a.nii.gz")] == [2, 2]
    assert [command(model, scans, scans / "out") for _ in range(2)] == [0, 0]
    assert (masks(scans), set(results(scans / "out"))) == (before, set("abc"))


def test_a_full_disk_stops_the_run_and_leaves_finished_files_whole(model, scans, out, monkeypatch, capsys):
    write_mask = running.write_mask

    def write_only_the_first(mask, path):
        if path.name != "a.nii.gz":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        write_mask(mask, path)

    with monkeypatch.context() as patch:
        patch.setattr(running, "write_mask", write_only_the_first)
        assert command(model, scans, out) == 2
    assert "disk space" in capsys.readouterr().err
    assert set(masks(out)) == {"a"}
    assert predict(model, scans, out).reused == 1


def test_a_script_without_a_main_guard_runs_once_under_spawn(model, scans, out, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, sys\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "multiprocessing.current_process().daemon = True\n"
        "from nnseg.workflows.predict import predict\n"
        "print(len(predict(*sys.argv[1:]).masks))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py", model, scans, out], text=True) == "3\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_two_processes_under_torchrun_give_one_table(model, scans, out, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "nnseg"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    said = subprocess.check_output([*launch, "predict", model, scans, "-o", out], env=environment, text=True)
    assert said.count("Masks: 3") == 1
    assert list(results(out)) == list("abc")
    assert predict(model, scans, out).reused == 3
