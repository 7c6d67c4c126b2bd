"""One untidy data set and one faulty one, through every command that reads masks. Each gives what a clean one does."""

import csv
import json
import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt

from nnseg.cli.app import run
from nnseg.trainers.learner import Learner
from tests.inference.makers import save_model, small_card
from tests.plans.making import scan

NAMES = ("a", "p.1.2", "B", "007", "NA", "ä 南")
AFFINE = np.diag([1.0, 1, 2, 1])
LINES = {
    "plan": ("plan DATA -o OUT", "fingerprint.json"),
    "evaluate": ("evaluate predicted DATA -o OUT", "cases.csv"),
    "tune": ("tune predicted DATA -o OUT/steps.json", "steps.json"),
    "radiomics": ("radiomics DATA/images DATA/masks -o OUT", "features.csv"),
}


def save(path, voxels, change=lambda image: image, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(change(nib.Nifti1Image(voxels, affine)), path)


def turned(image):
    return image.as_reoriented(axcodes2ornt("SLP"))


def moved(by_mm):
    return nib.affines.from_matvec(AFFINE[:3, :3], (by_mm, 0, 0))


@pytest.fixture(scope="module", autouse=True)
def data_sets(inputs):
    cases = {name: scan(number) for number, name in enumerate(NAMES)}
    for name, (voxels, mask) in cases.items():
        save(Path(f"predicted/{name}.nii.gz"), np.roll(mask, 1, axis=1))
        save(Path(f"clean/images/{name}.nii.gz"), voxels)
        save(Path(f"clean/masks/{name}.nii.gz"), mask)
    untidy, faulty = (shutil.copytree("clean", Path(name)) for name in ("untidy ä 南", "faulty"))
    masks = {name: mask for name, (_, mask) in cases.items()}
    save(untidy / "masks/a.nii.gz", masks["a"], turned)
    save(untidy / "masks/007.nii.gz", masks["007"], lambda image: image.slicer[4:15, 3:13, 2:10])
    save(untidy / "masks/NA.nii.gz", masks["NA"] * np.float32(0.9882))
    save(untidy / "masks/ä 南.nii.gz", masks["ä 南"], affine=moved(1e-4) * (1 + 1e-4 * np.diag([1, 1, 1, 0])))
    (untidy / "images/p.1.2.nii.gz").rename(untidy / "images/p.1.2_0000.nii.gz")
    (untidy / "images/B.nii.gz").unlink()
    save(untidy / "images/B.NII", cases["B"][0])
    for litter in ("._a.nii.gz", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/a.nii.gz", ".partial-1.nii.gz"):
        for folder in ("images", "masks"):
            (untidy / folder / litter).parent.mkdir(exist_ok=True)
            (untidy / folder / litter).write_text("litter")
    save(faulty / "masks/a.nii.gz", masks["a"], affine=moved(10))
    save(faulty / "masks/007.nii.gz", masks["007"], affine=np.diag([-1.0, 1, 2, 1]))
    save(faulty / "masks/NA.nii.gz", masks["NA"] * np.float32(10.9))
    save(faulty / "masks/B.nii", masks["B"])


def outcome(command, data, output):
    line, result = LINES[command]
    status = run([word.replace("DATA", data).replace("OUT", str(output)) for word in line.split()])
    return status, (output / result).read_text(encoding="utf-8")


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.?\d*(?:e-?\d+)?", text)]


@pytest.mark.parametrize("command", LINES)
def test_untidy_files_give_what_clean_ones_do(command, tmp_path):
    clean, untidy = (outcome(command, data, tmp_path / data) for data in ("clean", "untidy ä 南"))
    assert clean[0] == untidy[0] == 0
    assert numbers(untidy[1]) == pytest.approx(numbers(clean[1]), rel=1e-3)


@pytest.mark.parametrize("command", LINES)
def test_each_misplaced_fractional_or_clashing_mask_fails_alone_with_its_cause(command, tmp_path, capsys):
    assert outcome(command, "faulty", tmp_path)[0] == 1
    failed = dict(line.split(": ", 2)[1:] for line in capsys.readouterr().err.splitlines() if line.startswith("failed"))
    assert failed.keys() == {"a", "007", "NA", "B"}
    assert "10" in failed["a"].split(".nii.gz")[-1] and "mm" in failed["007"] and "10.9" in failed["NA"]
    assert "B.nii" in failed["B"] and "B.nii.gz" in failed["B"]


def test_channels_are_paired_by_their_place_in_the_patient(tmp_path):
    model, voxels = save_model(tmp_path / "model", small_card(channels=2)), scan(0)[0]
    second = {"clean": {}, "turned": {"change": turned}, "near": {"affine": moved(1e-4)}, "off": {"affine": moved(10)}}
    for name, how in second.items():
        save(tmp_path / f"in/{name}_0000.nii.gz", voxels)
        save(tmp_path / f"in/{name}_0001.nii.gz", voxels[:, ::-1], **how)
    assert run(["predict", str(model), str(tmp_path / "in"), "-o", str(tmp_path / "out")]) == 1
    masks = {path.name: path.read_bytes() for path in tmp_path.glob("out/*.nii.gz")}
    assert masks.keys() == {"clean.nii.gz", "turned.nii.gz", "near.nii.gz"} and len(set(masks.values())) == 1


def test_a_spreadsheets_table_keeps_its_names_and_three_patients_make_three_folds(tmp_path, capsys):
    rows = [f" {name} ;images\\{name}.nii.gz; masks\\{name}.nii.gz ;p{n % 3};1,5" for n, name in enumerate(NAMES)]
    Path("clean/table.csv").write_text("\r\n".join(["Case;Image;Mask;Patient;dose", *rows]), encoding="utf-8-sig")
    assert run(["plan", "clean/table.csv", "-o", str(tmp_path / "project")]) == 0
    splits = json.loads((tmp_path / "project/splits.json").read_text(encoding="utf-8"))
    assert sorted(split["val"] for split in splits) == [["007", "a"], ["B", "ä 南"], ["NA", "p.1.2"]]
    assert "3 folds" in capsys.readouterr().err
    assert "patient column" in (tmp_path / "project/report.html").read_text(encoding="utf-8")
    assert run(["evaluate", "predicted", "clean/table.csv", "-o", str(tmp_path / "scores")]) == 0
    with (tmp_path / "scores/cases.csv").open(encoding="utf-8") as file:
        assert {row["case"] for row in csv.DictReader(file)} == set(NAMES)


def test_a_loss_that_stays_nan_exits_2_names_cases_and_saves_no_model(monkeypatch, capsys):
    monkeypatch.setattr(Learner, "take_step", lambda *_: None)
    project = shutil.copytree("planned", Path("diverging"))
    assert run(["train", str(project), "--fold", "0", "--steps", "50"]) == 2
    assert "NaN or infinite, on c0" in capsys.readouterr().err
    assert not list(project.rglob("*.safetensors"))
