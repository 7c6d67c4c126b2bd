"""A classification project and its model, as they were first released. They are synthetic, and never remade."""

import csv
import shutil
from pathlib import Path

import pytest

from nnseg.workflows.predict import predict
from nnseg.workflows.train import train

HERE = Path(__file__).parent / "version_1_classes"
MODEL = "project/models/2d-tiny-scratch-default"


def test_a_released_classifier_gives_the_probabilities_that_it_gave(tmp_path):
    rows = {row["case"]: row for row in predict(HERE / MODEL, HERE / "data", tmp_path, precision="fp32").cases}
    with (HERE / MODEL / "validation/results.csv").open() as file:
        earlier = {row["case"]: float(row["probability_dots"]) for row in csv.DictReader(file)}
    assert len(earlier) == 4
    assert {case: rows[case]["probability_dots"] for case in earlier} == pytest.approx(earlier, abs=1e-3)


def test_a_released_classification_project_stays_finished_and_trains_on(tmp_path):
    folder = shutil.copytree(HERE, tmp_path / "copy")
    weights = folder / MODEL / "fold_0/weights.safetensors"
    before = weights.read_bytes()
    (model,) = train(folder / "project", networks=["tiny-scratch"], folds=[0, 1], steps=8).models
    assert weights.read_bytes() == before and model.validation_cases == 8
