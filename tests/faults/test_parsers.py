"""Damaged and mistyped files are either read, or refused with a message. Nothing else may come of them."""

import copy
import io
import json
import pickle
import re
import shutil
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnseg.datasets.cells import CellError, parse_dates, parse_numbers, parse_yes_no
from nnseg.datasets.layouts import open_dataset
from nnseg.datasets.table import read_table
from nnseg.evaluation.classes.predictions import read_predictions
from nnseg.inference.batch.folder import Receipt
from nnseg.inference.model import Model
from nnseg.inference.nnunet.pickles import KEEP_LARGEST
from nnseg.plans.project import Project
from nnseg.postprocessing.storing import read_steps
from nnseg.radiomics.options import FeatureOptions
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import NnsegError
from nnseg.studies.study import example_text, study
from nnseg.workflows.predict import predict
from tests.faults.commands import RELEASED

MODEL = "scans_project/models/3d_fullres-unet-default"
FOR_EACH_FILE = settings(max_examples=settings().max_examples // 3)
GONE = object()
JUNK = [
    GONE,
    None,
    True,
    0,
    -1,
    1,
    2,
    1.5,
    10**30,
    1e308,
    float("nan"),
    float("inf"),
    "",
    "1",
    "../x",
    "a\0b",
    "\udcff",
]
JUNK += [[], [0], [[]], ["a"], [1, 1, 1, 1], {}, {"a": 1}]


def predicts(path):
    return lambda: Model.load(path, precision="fp32").predict("scans/images/c0.nii.gz")


def opens_project():
    Project.open("scans_project").read_cases()


def classifies():
    result = predict("classified/project", "classified/data/dots/0.png", "called")
    assert not [failure for failure in result.failures if "unexpected" in failure.message]


JSON_READERS = {
    "classified/project/models/2d-tiny-scratch-default/model.json": classifies,
    "regions/dataset.json": lambda: open_dataset(Path("regions")),
    "decathlon/dataset.json": lambda: open_dataset(Path("decathlon")),
    **{f"scans_project/{name}.json": opens_project for name in ("plan", "cases", "splits", "fingerprint")},
    "scans_project/models/ranking.json": predicts("scans_project"),
    f"{MODEL}/model.json": predicts(MODEL),
    "pictures_project/models/2d-unet-default/model.json": lambda: Model.load("pictures_project").predict(
        "pictures/images/t0.png"
    ),
    "exported/plans.json": predicts("exported"),
    "exported/dataset.json": predicts("exported"),
    "steps.json": lambda: read_steps(Path("steps.json")).describe(),
    "predictions/.receipts/c3.json": lambda: Receipt.load(Path("predictions/.receipts/c3.json")),
    "parameters.json": lambda: FeatureOptions(params=Path("parameters.json")).parameters().in_effect(),
}
BINARY_READERS = {
    f"{MODEL}/fold_0/weights.safetensors": predicts(MODEL),
    "exported/fold_0/checkpoint_final.pth": predicts("exported"),
    "exported/postprocessing.pkl": predicts("exported"),
    "exported.zip": predicts("exported.zip"),
    "called.csv": lambda: read_predictions(Path("called.csv")),
    "table.xlsx": lambda: read_table("table.xlsx", needed=["case"]),
    "scans/cases.csv": lambda: open_dataset(Path("scans/cases.csv"), dated=True),
    "parameters.json": JSON_READERS["parameters.json"],
    "trained.toml": lambda: study("trained.toml", "out", dry_run=True),
}


@pytest.fixture(scope="module", autouse=True)
def sound_files(inputs):
    shutil.copytree(RELEASED.with_name("version_1_classes"), "classified")
    shutil.copytree("regions", "decathlon")
    listed = [{"image": f"images/c{number}.nii.gz", "label": f"masks/c{number}.nii.gz"} for number in range(2)]
    declared = {"modality": {"0": "CT"}, "labels": {"0": "background", "7": "a", "205": "b"}, "training": listed}
    Path("decathlon/dataset.json").write_text(json.dumps(declared))
    setting = {"binWidth": 5, "resampledPixelSpacing": [1, 1, 1], "resegmentRange": [0, 99], "distances": [1]}
    images = {"Original": {}, "LoG": {"sigma": [1.0]}, "Wavelet": {"level": 1}}
    features = {"shape": None, "glcm": ["Contrast"]}
    Path("parameters.json").write_text(json.dumps({"setting": setting, "imageType": images, "featureClass": features}))
    steps = pickle.dumps(([len], [{"labels_or_regions": [1, 2]}]), protocol=2)
    Path("exported/postprocessing.pkl").write_bytes(
        re.sub(rb"__builtin__\nlen", f"nnunetv2.a\n{KEEP_LARGEST}".encode(), steps)
    )
    shutil.make_archive("exported", "zip", "exported")
    book = openpyxl.Workbook()
    for row in (["case", "site"], [7, "A"], ["b", None]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save("table.xlsx")
    for read in (*JSON_READERS.values(), *BINARY_READERS.values()):
        read()


@contextmanager
def replaced(name, content):
    sound = Path(name).read_bytes()
    Path(name).write_bytes(content)
    try:
        with suppress(NnsegError):
            yield
    finally:
        Path(name).write_bytes(sound)


def places(value, place=()):
    yield place
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield from places(value[key], (*place, key))


def with_entry(document, place, value):
    root = parent = [copy.deepcopy(document)]
    *way, last = (0, *place)
    for key in way:
        parent = parent[key]
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    return json.dumps(*root or [None]).encode()


@pytest.mark.parametrize("name", JSON_READERS)
@FOR_EACH_FILE
@given(data=st.data(), junk=st.sampled_from(JUNK))
def test_json_with_one_wrong_entry(name, data, junk):
    document = json.loads(Path(name).read_text())
    with replaced(name, with_entry(document, data.draw(st.sampled_from(list(places(document)))), junk)):
        JSON_READERS[name]()


@pytest.mark.parametrize("name", BINARY_READERS)
@FOR_EACH_FILE
@given(random=st.randoms(use_true_random=True), patch=st.binary(max_size=3), is_cut=st.booleans())
def test_a_file_with_a_few_wrong_bytes(name, random, patch, is_cut):
    sound = Path(name).read_bytes()
    start = random.randrange(len(sound))
    with replaced(name, sound[:start] + patch + (b"" if is_cut and not patch else sound[start + len(patch) :])):
        BINARY_READERS[name]()


@given(
    data=st.data(), junk=st.sampled_from(["", "0", "-1", "99999999999", "1e999", "ZZZZ0", "A1:XFD1048576", "s", "d"])
)
def test_a_workbook_with_one_wrong_value(data, junk):
    content = io.BytesIO()
    with zipfile.ZipFile("table.xlsx") as sound, zipfile.ZipFile(content, "w") as changed:
        parts = {name: sound.read(name).decode() for name in sound.namelist()}
        name = data.draw(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/workbook.xml"]))
        start, end = data.draw(
            st.sampled_from([m.span() for m in re.finditer(r'(?<==")[^"]+|(?<=<v>)\d+', parts[name])])
        )
        for part, text in (parts | {name: parts[name][:start] + junk + parts[name][end:]}).items():
            changed.writestr(part, text)
    with replaced("table.xlsx", content.getvalue()):
        BINARY_READERS["table.xlsx"]()


TOML_JUNK = ["0", "-1", "1.5", "nan", "inf", "true", '""', '"x"', '"a\\u0000"', '"~none/x"', "[]", "[99]", '[""]', "{}"]


@pytest.mark.parametrize("example", ["demo", "esophageal", "glomeruli"])
@given(data=st.data(), junk=st.sampled_from([*TOML_JUNK, "2020-01-01T08:00:00", "08:00:00", "[" * 2_000]))
def test_a_study_with_one_wrong_value(example, data, junk):
    text = re.sub(r"(?m)^dataset = .*", 'dataset = "scans/cases.csv"', example_text(example))
    text = re.sub(r"(?m)^test_sites = .*", 'test_sites = ["B"]', re.sub(r"(?m)^(test_from|columns) = .*", "", text))
    start, end = data.draw(st.sampled_from([m.span() for m in re.finditer(r"(?<=\w = ).*", text)]))
    with replaced("trained.toml", (text[:start] + junk + text[end:]).encode()):
        BINARY_READERS["trained.toml"]()


@given(st.text(",;\t\"\n\r'= a1\ufeff\x85", max_size=30), st.sampled_from(["", "case,a\n"]))
def test_any_text_as_a_table(text, header):
    with replaced("calls.csv", (header + text).encode()):
        table = read_table("calls.csv")
        assert table.rows and all(list(row) == list(table.columns) for row in table.rows)


PIECES = [*"0129.,-/+: e'Thms年²٣", "12", "31", "2019", "1e999", "9" * 400, "Jun", "pm", "nan", "inf", "UTC"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=1, max_size=3))
def test_any_text_as_cells_or_a_duration(texts):
    for parse in (parse_dates, parse_yes_no, lambda texts: parse_numbers(texts, usual_point=".")):
        with suppress(CellError):
            assert len(parse(texts)) == len(texts)
    with suppress(NnsegError):
        assert 0 < parse_duration(texts[0]) < 1e16


@given(st.floats(-1e9, 1e9), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_back_in_each_countrys_spelling(number, marks):
    text = f"{number:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_numbers([text], usual_point=None) == [round(number, 2)]


@given(st.dates(), st.sampled_from(["{0:04}-{1:02}-{2:02}", "{2}.{1}.{0:04}", "{2:02}/{1:02}/{0:04} 8:00"]))
def test_a_date_reads_back(date, form):
    assert parse_dates([form.format(date.year, date.month, date.day)], "day-first") == [date]
