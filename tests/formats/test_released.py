"""Projects, models and other stored files, as released versions made them from synthetic scans and pictures.

They are never remade: a change that they do not survive needs a migration. Their plans were narrowed by hand, and their
pages and caches were removed, to keep them small.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from nnseg.cli.app import run
from nnseg.imaging.io import read_mask
from nnseg.inference.batch.folder import OutputFolder, Receipt
from nnseg.inference.model import Model
from nnseg.networks.catalogue import FLAT_NETWORKS, build_network
from nnseg.plans.plan import Plan
from nnseg.plans.project import Project
from nnseg.postprocessing.storing import read_steps
from nnseg.studies.planning import PlanReceipt
from nnseg.workflows.train import train

HERE = Path(__file__).parent
RUNS = HERE / "version_1_runs"
PROJECTS = {HERE / "version_1/project": "data"} | {
    RUNS / f"{name}_project": name for name in ("scans", "pictures", "regions")
}
MODELS = sorted(card.parent for project in PROJECTS for card in project.glob("models/*/model.json"))
PLAIN = "scans_project/models/3d_fullres-unet-default"
FINISHED = [
    "scans_project --config 2d --config 3d_fullres --ensemble --steps 40",
    "scans_project --config 3d_cascade_fullres --steps 40",
    "scans_project --network umamba-enc --steps 40",
    f"scans_project --recipe paper --start-from {PLAIN} --steps 2",
    "pictures_project --steps 40",
    "regions_project --network resenc --budget 6s",
]


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RUNS, tmp_path / "runs"))
    return Path()


def stored_models(folder):
    return {path: path.read_bytes() for path in folder.glob("*/models/*/**/*") if path.is_file()}


def differing_voxels(mask, path):
    return np.count_nonzero(mask.labels != read_mask(path, palette=mask.palette).labels)


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parents[1].name}/{path.name}")
def test_a_released_model_gives_the_masks_that_it_gave(folder):
    project, model = folder.parents[1], Model.load(folder, precision="fp32")
    masks = sorted(folder.glob("validation/*"))
    assert masks
    for mask in masks:
        image = project.parent / PROJECTS[project] / "images" / mask.name
        assert differing_voxels(model.predict(image, raw=True), mask) <= 2


@pytest.mark.parametrize("project", PROJECTS, ids=lambda path: path.name)
def test_a_released_project_opens_with_its_data_unchanged_and_gives_its_best_model(project):
    listed = json.loads((project / "cases.json").read_text())["cases"]
    training = {name for name, case in listed.items() if case["cohort"] == "train"}
    assert {case.name for case in Project.open(project).read_cases()} == training
    best = json.loads((project / "models/ranking.json").read_text())["order"][0]
    assert Model.load(project).card == Model.load(project / "models" / best).card


def test_a_released_project_trains_a_further_model(tmp_path):
    project = shutil.copytree(HERE / "version_1", tmp_path / "released") / "project"
    (trained,) = train(project, networks=["resenc"], folds=[0], steps=1).models
    assert trained.validation_cases == 1
    assert Model.load(project).card.network == "unet"


@pytest.mark.parametrize("line", FINISHED)
def test_a_finished_run_is_still_finished(runs, line, capsys):
    before = stored_models(runs)
    assert run(["train", *line.split(), "--fold", "0"]) == 0
    assert "already trained" in capsys.readouterr().err
    assert stored_models(runs).items() >= before.items()


@pytest.mark.parametrize("recipe", ["default", "nnunet", "paper"])
def test_a_run_that_was_stopped_after_four_steps_resumes(runs, recipe):
    seen = []
    (model,) = train(
        "pictures_project", networks=["resenc"], recipe=recipe, folds=[0], steps=6, on_progress=seen.append
    ).models
    assert next(each.detail for each in seen if each.detail.startswith("step")).startswith("step 5")
    assert model.steps == 6


def test_released_predictions_are_proven_and_come_out_the_same(runs):
    receipt = Receipt.load(runs / "predictions/.receipts/c3.json")
    assert OutputFolder(runs / "predictions").proven("c3", receipt.settings_hash) == receipt
    assert run(["predict", PLAIN, "scans/images/c3.nii.gz", "-o", "predictions", "--precision", "fp32"]) == 0
    assert differing_voxels(read_mask(runs / "predictions/c3.nii.gz"), RUNS / "predictions/c3.nii.gz") <= 2


def test_a_released_export_comes_back_with_the_users_labels_and_can_be_replaced(runs):
    mask = Model.load("exported", precision="fp32").predict(runs / "scans/images/c1.nii.gz", raw=True)
    assert differing_voxels(mask, runs / PLAIN / "validation/c1.nii.gz") <= 2
    assert run(["export", PLAIN, "-o", "exported"]) == 0


def test_released_steps_and_a_studys_receipt_open():
    for steps, model in ((RUNS / "steps.json", RUNS / PLAIN), (HERE / "version_1/steps.json", MODELS[0])):
        assert read_steps(steps).min_volume_mm3 == Model.load(model).card.postprocessing.min_volume_mm3
    assert read_steps(RUNS / "steps.json").convex_hull
    assert [failure.case for failure in PlanReceipt.load(RUNS / "study.json").failures] == ["c4"]


@pytest.mark.parametrize(("name", "layout"), json.loads((RUNS / "weight_layouts.json").read_text()).items())
def test_each_released_network_keeps_the_names_and_shapes_of_its_weights(name, layout):
    """This stands in for a stored model of the networks that are too large to keep."""
    plan = Plan.load(HERE / "version_1/project/plan.json")
    configuration = plan.configurations["2d" if name in FLAT_NETWORKS else "3d_fullres"]
    with torch.device("meta"):
        weights = build_network(name, configuration, input_channels=1, output_count=2).state_dict()
    shapes = sorted((key, tuple(value.shape)) for key, value in weights.items())
    assert hashlib.sha256(repr(shapes).encode()).hexdigest().startswith(layout)
