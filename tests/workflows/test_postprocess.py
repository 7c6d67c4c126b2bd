import csv

import nibabel
import numpy as np
import pytest

from nnseg.cli.app import run
from nnseg.imaging.io import VOLUME_FORMATS, read_mask, write_mask
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import read_steps
from nnseg.workflows.postprocess import postprocess
from tests.postprocessing.masks import LAYOUTS, as_mask, in_layout, rod

FILTER = ["--min-volume", "10", "--per", "lesion"]


@pytest.fixture(autouse=True)
def masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lengths in {"a": (5, 2), "b": (4,)}.items():
        write_mask(as_mask(rod(*lengths), (2, 1, 1)), tmp_path / "masks" / f"{name}.nii.gz")
    return tmp_path / "masks"


def table(folder):
    with (folder / "changes.csv").open(encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def mask_names(folder):
    return sorted(path.name for path in folder.glob("*.nii.gz"))


def test_the_table_says_what_changed_and_the_steps_are_recorded(tmp_path):
    assert run(["postprocess", "masks", "-o", "out", *FILTER]) == 0
    rows = table(tmp_path / "out")
    columns = ("volume_before_mm3", "volume_after_mm3", "removed_mm3", "added_mm3", "lesions_before", "lesions_after")
    assert [float(rows["a"][column]) for column in columns] == [14, 10, 4, 0, 2, 1]
    assert (rows["a"]["call"], rows["b"]["call"]) == ("positive", "negative")
    assert read_steps(tmp_path / "out" / "applied_steps.json") == Steps(min_volume_mm3=10, per="lesion")


@pytest.mark.parametrize("name", [*(f"ä 1.5{ending}" for ending in VOLUME_FORMATS), "B.NII", "site/c_0000.nii.gz"])
def test_a_mask_keeps_its_name_grid_and_label_numbers(tmp_path, masks, name):
    mask = in_layout(as_mask(rod(20, 2).astype(int) * 850, (2, 0.7, 0.7)), LAYOUTS[21])
    write_mask(mask, masks / name)
    postprocess("masks", "out", min_volume_mm3=10, per="lesion")
    written = read_mask(tmp_path / "out" / name)
    assert written.grid.is_close(mask.grid, tolerance_mm=1e-4)
    np.testing.assert_array_equal(written.labels, LAYOUTS[21].apply(rod(20).astype(int) * 850))


def test_masks_that_no_earlier_run_wrote_are_set_aside_and_not_replaced(tmp_path):
    write_mask(as_mask(rod(9)), tmp_path / "references" / "a.nii.gz")
    before = (tmp_path / "references" / "a.nii.gz").read_bytes()
    for _ in range(2):
        postprocess("masks", "references", min_volume_mm3=10)
    assert [path.read_bytes() for path in (tmp_path / "references" / "superseded").iterdir()] == [before]


def test_both_nifti_forms_are_kept(tmp_path, masks):
    image = nibabel.Nifti1Image(rod(5).astype(np.float32), np.diag([-2, 2, 3, 1]))
    image.set_qform(image.affine + np.pad(np.ones((3, 1)), ((0, 1), (3, 0))), code="scanner")
    nibabel.save(image, masks / "c.nii")
    postprocess(masks / "c.nii", "out", convex_hull=True)
    written = nibabel.load(tmp_path / "out" / "c.nii")
    for form in ("get_sform", "get_qform"):
        np.testing.assert_equal(getattr(written, form)(coded=True), getattr(image, form)(coded=True))


@pytest.mark.parametrize(("source", "output"), [("masks", "masks"), ("masks", "link"), ("masks/a.nii.gz", "masks")])
def test_inputs_are_never_overwritten(tmp_path, masks, capsys, source, output):
    (tmp_path / "link").symlink_to(masks)
    before = {path: path.read_bytes() for path in masks.iterdir()}
    assert run(["postprocess", source, "-o", output, *FILTER]) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in masks.iterdir()} == before


def test_an_output_folder_inside_the_input_is_not_read_on_a_rerun(masks):
    for _ in range(2):
        assert list(postprocess(masks, masks / "out", fill_holes=True).changes) == ["a", "b"]


def test_a_case_that_now_fails_or_is_gone_keeps_no_earlier_output(tmp_path, masks):
    (masks / "c.nii.gz").write_bytes((masks / "a.nii.gz").read_bytes())
    assert run(["postprocess", "masks", "-o", "out", *FILTER]) == 0
    (masks / "b.nii.gz").write_bytes((masks / "b.nii.gz").read_bytes()[:60])
    (masks / "c.nii.gz").unlink()
    assert run(["postprocess", "masks", "-o", "out", *FILTER]) == 1
    assert mask_names(tmp_path / "out") == ["a.nii.gz"]
    assert {case: row["status"] for case, row in table(tmp_path / "out").items()} == {"a": "ok", "b": "failed"}


def test_an_image_among_the_masks_fails_alone(masks):
    write_mask(as_mask(np.arange(2000).reshape(5, 20, 20)), masks / "scan.nii.gz")
    (failure,) = postprocess("masks", "out", convex_hull=True).failures
    assert failure.case == "scan" and "not an image" in failure.message


def test_the_output_of_other_inputs_is_kept_and_pointed_out(tmp_path, capsys):
    for name in ("a", "b"):
        assert run(["postprocess", f"masks/{name}.nii.gz", "-o", "out", *FILTER]) == 0
    assert mask_names(tmp_path / "out") == ["a.nii.gz", "b.nii.gz"]
    assert "other inputs: a.nii.gz" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ('\ufeff{"min_volume_mm3": 500}', Steps(min_volume_mm3=500)),
        ('{"convex_hull": true, "fill_holes": [2]}', Steps(convex_hull=True, fill_holes=(2,))),
        ('{"format_version": 1, "keep_largest": [[1, 2], [1]]}', Steps(keep_largest=((1, 2), (1,)))),
        ('{"format_version": 1, "network": "unet", "postprocessing": {"per": "lesion"}}', Steps(per="lesion")),
    ],
)
def test_steps_are_read_from_a_hand_written_file_or_a_models(tmp_path, text, steps):
    (tmp_path / "steps.json").write_text(text, encoding="utf-8")
    assert postprocess("masks", "out", steps="steps.json").steps == steps


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"min_volume": 500}', "min_volume: Extra"),
        ('{"min_volume_mm3": -1}', "greater than or equal to 0"),
        ('{"min_volume_mm3": NaN}', "finite"),
        ('{"min_volume_mm3": true}', "valid number"),
        ('{"fill_holes": [0]}', "fill_holes"),
        ('{"format_version": 2}', "newer nnseg"),
        ("[]", "valid dictionary"),
        ("{", "not valid JSON"),
    ],
)
def test_a_faulty_file_of_steps_is_refused_by_name(tmp_path, capsys, text, cause):
    (tmp_path / "steps.json").write_text(text)
    assert run(["postprocess", "masks", "-o", "out", "--steps", "steps.json"]) == 2
    message = capsys.readouterr().err
    assert "steps.json" in message and cause in message


def test_a_file_of_the_first_format_still_opens(tmp_path):
    (tmp_path / "steps.json").write_text(
        """{"format_version": 1, "min_volume_mm3": 14.0, "per": "case", "keep_largest": [[1]], "fill_holes": false,
        "convex_hull": [1], "hull_by_slice": true, "notes": ["Why."], "positive_cases": 2, "negative_cases": 2,
        "failed_cases": ["a"], "before": {"sensitivity": 1.0, "specificity": 0.5, "youden_j": 0.5, "mean_dice": null},
        "after": null}"""
    )
    expected = Steps(min_volume_mm3=14, keep_largest=((1,),), convex_hull=(1,), hull_by_slice=True)
    assert read_steps(tmp_path / "steps.json") == expected


def test_options_replace_only_their_own_settings():
    tuned = Steps(min_volume_mm3=9, per="lesion", fill_holes=True)
    steps = postprocess("masks", "out", steps=tuned, min_volume_mm3=0, hull_by_slice=True).steps
    assert steps == Steps(min_volume_mm3=0, per="lesion", fill_holes=True, convex_hull=True, hull_by_slice=True)
    assert postprocess("masks", "out", steps=Steps(convex_hull=(2,)), hull_by_slice=True).steps.convex_hull == (2,)


@pytest.mark.parametrize(
    "arguments", [["-o", "out"], ["-o", "out", "--min-volume=-1"], ["-o", "out.nii.gz", "--convex-hull"]]
)
def test_options_that_cannot_be_meant_are_refused(tmp_path, arguments):
    assert run(["postprocess", "masks", *arguments]) == 2
    assert not list(tmp_path.glob("out*"))
