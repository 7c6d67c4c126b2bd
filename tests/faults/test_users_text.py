"""Users' text stays text in every page, figure, table, path and message, and patients' identities stay out of them."""

import base64
import csv
import gzip
import json
import re
import shutil
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from nnseg.cli.app import run
from nnseg.runtime.tables import unescape_cell, write_csv
from tests.faults.commands import RELEASED
from tests.imaging.dicom import making
from tests.imaging.formats.test_picture import saved

MARKUP = '<img src=x onerror="1">$\\x$[red]{0}%s\x1b[2J南'
FILE_NAMES = ["=1+1", "<img onerror=1>$^$[red]{0}%s*", "\x1b[2J南 ä", "Z\udcfcrich"]
OUT = Path("-[o] {0}%s 南")


@pytest.fixture
def commands(plan, tmp_path, monkeypatch, capfd):
    """Run command lines in an empty folder, and return all that they showed."""
    monkeypatch.chdir(tmp_path)

    def run_all(*lines, status=0):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", UserWarning)
            for line in lines:
                words = [re.sub("^OUT", f"./{OUT}", word) for word in line.split()]
                assert run([*words, "--verbose"]) <= status, line
        return "".join([*capfd.readouterr(), *(f"Warning: {each.message}" for each in warned)])

    return run_all


def narrow(project):
    """Give the project the released one's tiny network."""
    plan, tiny = (json.loads((each / "plan.json").read_text()) for each in (project, RELEASED / "scans_project"))
    (project / "plan.json").write_text(json.dumps(plan | {"configurations": tiny["configurations"]}))


def assert_only_text(shown):
    assert "\x1b[2J" not in shown and "Warning: " not in shown
    for page in OUT.rglob("*.html"):
        html = page.read_text(encoding="utf-8")
        assert not re.search("<img[^>]* onerror=", re.sub('"[^"]*"', "", html)), page
        for figure in re.findall(r"data:image/svg\+xml;base64,([^\"]+)", html):
            assert not [node for node in ElementTree.fromstring(base64.b64decode(figure)).iter() if "img" in node.tag]
    for table in OUT.rglob("*.csv"):
        with table.open(encoding="utf-8", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))], table
    assert {path.name for path in Path().iterdir()} == {"in", OUT.name}


def test_names_of_files_and_labels_stay_text_from_plan_to_radiomics(commands):
    for kind in ("images", "masks"):
        Path("in", kind).mkdir(parents=True)
        for number, name in enumerate(FILE_NAMES):
            shutil.copy(RELEASED / f"scans/{kind}/c{number}.nii.gz", f"in/{kind}/{name}.nii.gz")
    labels = {"background": 0, f"={MARKUP}": 7, "../../_up": 205}
    Path("in/dataset.json").write_text(json.dumps({"channel_names": {"0": MARKUP}, "labels": labels}))
    shown = commands("plan in -o OUT/project --folds 2")
    narrow(OUT / "project")
    shown += commands(
        "train OUT/project --steps 1",
        "predict OUT/project in -o OUT/masks --overlays",
        "export OUT/project -o OUT/exported",
        "postprocess in/masks -o OUT/=filled --fill-holes",
        "tune OUT/=filled in -o OUT/steps.json",
        "evaluate OUT/=filled in -o OUT/scores",
        "radiomics in/images in/masks OUT/=filled -o OUT/features --bin-count 8",
    )
    assert_only_text(shown)
    with (OUT / "masks/results.csv").open(encoding="utf-8") as file:
        assert {unescape_cell(row["case"]) for row in csv.DictReader(file)} >= set(FILE_NAMES[:3])


def test_cells_and_headers_stay_text_in_a_study_and_a_comparison(commands):
    shutil.copytree(RELEASED / "scans", "in")
    rows = [
        {"case": f"c{number}", "mask": f"masks/c{number}.nii.gz", "cohort": f"../{MARKUP}" if number else "validation"}
        | {"site": f"={MARKUP}{number % 2}", "truth": number % 2, f"@{MARKUP}": number // 2, "_reader": 1}
        for number in range(4)
    ]
    write_csv(Path("in/cases.csv"), rows)
    Path("in/study.toml").write_text(
        f'title = {json.dumps(MARKUP)}\n[data]\ndataset = "cases.csv"\n[[masks]]\nname = "a"\npath = "masks"\n'
        f"family = {json.dumps(MARKUP)}\n[readers]\ncolumns = {json.dumps([f'@{MARKUP}', '_reader'])}\n"
    )
    shown = commands("compare in/cases.csv --truth truth -o OUT/readers", "study in/study.toml -o OUT/study")
    assert_only_text(shown)
    assert "_reader" in (OUT / "readers/figures/readers.svg").read_text(encoding="utf-8")


def test_names_of_classes_and_their_pictures_stay_text(commands):
    for number in range(8):
        pixels = np.random.default_rng(number).integers(0, 255, (32, 32), np.uint8)
        saved(Path("in", FILE_NAMES[number % 4], f"{FILE_NAMES[number // 4]}.png"), pixels)
    climbing = [{"case": name, "image": "=1+1/=1+1.png"} for name in ("a", "../../../b", "a/../../../../c", "/tmp/d")]
    shown = commands(
        "plan in -o OUT/project --folds 2",
        "train OUT/project --network tiny-scratch --steps 1",
        "predict OUT/project in -o OUT/called --heat-maps",
        "evaluate OUT/called in -o OUT/scores",
    )
    write_csv(Path("in/climbing.csv"), climbing)
    shown += commands("predict OUT/project in/climbing.csv -o OUT/climbing --heat-maps", status=1)
    assert shown.count("cannot name a file") == 3
    assert_only_text(shown)


def test_no_patient_tag_reaches_an_output_or_a_log(commands):
    secrets = {"PatientName": "Kovacs^Quirin", "PatientID": "MRN7340021", "PatientBirthDate": "19370412"}
    secrets |= {"AccessionNumber": "ACC5512990", "InstitutionName": "Saint Quirin", "StudyID": "ST88123"}
    for number in range(3):
        series = making.slices(making.noise((8, 16, 16), number), **secrets | {"PatientID": f"MRN7340021{number}"})
        making.save_all(series, Path(f"in/images/p{number}"))
        outline = making.structure_set(series, {(1, "GTV"): [(index, making.square(2, 9)) for index in (2, 3, 4)]})
        making.save(outline, Path(f"in/masks/p{number}.dcm"))
    broken = Path("in/images/p2/004.dcm")
    broken.write_bytes(broken.read_bytes()[:-40])
    model = RELEASED / "scans_project/models/3d_fullres-unet-default"
    shutil.copytree(model, "in/model")
    shown = commands(
        "plan in -o OUT/project",
        "convert in -o OUT/converted",
        "predict in/model in/images -o OUT/masks --overlays",
        "evaluate in/masks in -o OUT/scores",
        "radiomics in/images in/masks -o OUT/features",
        status=1,
    )
    files = [path for path in OUT.rglob("*") if path.is_file()]
    contents = {
        path: gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files
    }
    for secret in (part for value in secrets.values() for part in value.split("^")):
        assert secret not in shown
        assert not [path for path, content in contents.items() if secret.encode() in content or secret in str(path)]
