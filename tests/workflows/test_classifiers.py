import csv
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from nnseg.cli.app import run
from nnseg.inference.classes.calibration import fit_temperature
from nnseg.inference.classes.features import Extractor
from nnseg.networks.backbones import import_timm
from nnseg.plans.classes.plan import ClassProject
from nnseg.tasks.classification.records import ClassifierFolder
from nnseg.workflows.plan import plan
from nnseg.workflows.predict import predict
from nnseg.workflows.train import train
from tests.datasets.pictures import save, textured, write_classes

KINDS = ("dots", "plain", "stripes")
TINY = {"networks": ["tiny-scratch"], "device": "cpu"}
MODEL = "models/2d-tiny-scratch-default"


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    write_classes(folder / "new", dict.fromkeys(KINDS, 4), seed=100)
    return plan(write_classes(folder / "data", dict.fromkeys(KINDS, 21)), folder / "project", folds=3).project.folder


@pytest.fixture(scope="module")
def trained(planned):
    project = shutil.copytree(planned, planned.with_name("trained"))
    train(project, folds=[0, 1], steps=60, **TINY)
    return project


@pytest.fixture
def project(planned, tmp_path):
    return shutil.copytree(planned, tmp_path / "project")


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file(import_timm().create_model("resnet18").state_dict(), path)
    return path


def read_rows(path):
    with path.open() as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def chances(rows):
    return np.array([[float(row[f"probability_{kind}"]) for kind in KINDS] for row in rows])


def weights(project, model=MODEL):
    return load_file(project / model / "fold_0/weights.safetensors")


def test_a_copied_classifier_calls_new_pictures_and_one_bad_file_fails_alone(trained, tmp_path):
    model, new = (
        shutil.copytree(trained / MODEL, tmp_path / "model"),
        shutil.copytree(trained.with_name("new"), tmp_path / "new"),
    )
    (new / "dots/empty.jpg").touch()
    assert run(["predict", str(model), str(new), "-o", str(tmp_path / "out")]) == 1
    rows = read_rows(tmp_path / "out/results.csv")
    assert list(rows["dots/0"]) == [
        "case",
        "status",
        "message",
        "predicted",
        *(f"probability_{each}" for each in KINDS),
    ]
    assert rows.pop("dots/empty")["status"] == "failed"
    assert np.mean([row["predicted"] == case.split("/")[0] for case, row in rows.items()]) > 0.9
    np.testing.assert_allclose(chances(rows.values()).sum(axis=1), 1, atol=1e-7)
    assert {path.suffix for path in model.rglob("*.*")} <= {".json", ".safetensors", ".csv", ".html", ".svg"}


def test_the_temperature_comes_from_out_of_fold_predictions_and_raw_skips_it(trained, tmp_path):
    card, splits = (
        json.loads((trained / MODEL / "model.json").read_text()),
        json.loads((trained / "splits.json").read_text()),
    )
    held_out = read_rows(trained / MODEL / "validation/results.csv")
    assert held_out.keys() == {*splits[0]["val"], *splits[1]["val"]} and card["calibration_cases"] == 42
    calibrated, raw = (
        {
            row["case"]: row
            for row in predict(trained, trained.with_name("data"), tmp_path / str(raw), folds=[0], raw=raw).cases
        }
        for raw in (False, True)
    )
    names = splits[0]["val"]
    np.testing.assert_allclose(chances(map(calibrated.get, names)), chances(map(held_out.get, names)), atol=0.02)
    scaled = chances(raw.values()) ** (1 / card["temperature"])
    np.testing.assert_allclose(chances(calibrated.values()), scaled / scaled.sum(axis=1, keepdims=True), atol=1e-5)
    truth = [KINDS.index(name.split("/")[0]) for name in held_out]
    groups = {ClassProject.open(trained).inventory.cases[name].group_number for name in held_out}
    assert fit_temperature(np.log(chances(held_out.values())), truth, len(groups)) == pytest.approx(1, abs=0.01)


def test_a_heat_map_keeps_its_pictures_shape_and_does_not_outlive_its_run(trained, tmp_path):
    picture = save(textured("stripes", 7)[:24], tmp_path / "in/wide.png")
    result = predict(trained, picture, tmp_path / "out", heat_maps=True)
    assert Image.open(result.heat_maps["wide"]).size == (448, 224)
    predict(trained, picture, tmp_path / "out")
    assert not result.heat_maps["wide"].exists() and list((tmp_path / "out/superseded").glob("results.csv.*"))


def test_a_projects_test_cases_can_be_predicted_and_scored(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "data/train", dict.fromkeys(KINDS, 2))
    write_classes(tmp_path / "data/test", dict.fromkeys(KINDS, 2), seed=50)
    assert run(["plan", "data", "-o", "project"]) == 0
    assert run(["predict", str(trained), "project/tables/test_cases.csv", "-o", "out"]) == 0
    assert run(["evaluate", "out", "project/tables/test_cases.csv", "-o", "scores"]) == 0
    assert read_rows(tmp_path / "scores/cases.csv").keys() == {f"test/{kind}/{n}" for kind in KINDS for n in (0, 1)}


def test_a_stopped_run_resumes_to_the_same_weights_which_other_settings_never_replace(project, tmp_path, capsys):
    whole, details = shutil.copytree(project, tmp_path / "whole"), []

    def stop(progress):
        if progress.detail.startswith("step 3"):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        train(project, folds=[0], steps=6, on_progress=stop, **TINY)
    train(project, folds=[0], steps=6, on_progress=lambda progress: details.append(progress.detail), **TINY)
    train(whole, folds=[0], steps=6, **TINY)
    assert next(filter(None, details)).startswith("step 4")
    torch.testing.assert_close(weights(project), weights(whole), atol=0, rtol=0)
    assert run(["train", str(project), "--network", "tiny-scratch", "--fold", "0", "--steps", "6", "--seed", "1"]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_a_budget_sets_the_length_and_fold_all_is_not_calibrated(project):
    (model,) = train(project, folds=["all"], budget_s=0.5, **TINY).models
    assert model.validation_accuracy is None and "no calibration" in model.notes[-1]
    assert ClassifierFolder(model.folder).finished_folds()["all"].setup.fold_s == 0.5


def test_frozen_features_are_extracted_once_from_given_weights_and_models_are_ranked(
    project, random_weights, monkeypatch
):
    counts, pooled = [], Extractor.pooled
    monkeypatch.setattr(Extractor, "pooled", lambda self, pixels: counts.append(len(pixels)) or pooled(self, pixels))
    (frozen,) = train(project, folds=[0, 1], recipe="frozen", steps=100, encoder_weights=random_weights).models
    assert sum(counts) == 63 and frozen.validation_accuracy > 0.8
    stored = weights(project, "models/2d-resnet18-frozen")["body.backbone.conv1.weight"]
    assert torch.equal(stored, load_file(random_weights)["conv1.weight"])
    train(project, folds=[0], steps=1, **TINY)
    assert json.loads((project / "models/ranking.json").read_text())["order"] == [
        frozen.name,
        "2d-tiny-scratch-default",
    ]


def test_weights_that_cannot_be_had_stop_the_run_with_the_cure(project, monkeypatch, capsys):
    def offline(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    assert run(["train", str(project), "--network", "vgg16"]) == 2
    assert "--encoder-weights, or train 'vgg16-scratch'" in capsys.readouterr().err
    assert not (project / "models").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train . --config 3d_fullres", "one configuration is 2d"),
        ("train . --network unet", "no classifier called 'unet'"),
        ("train . --recipe nnunet", "no recipe called 'nnunet' for classes"),
        ("train . --ensemble", "no use for --ensemble"),
        ("train . --encoder-weights plan.json --steps 1", "no safetensors file of timm's resnet18"),
        ("predict . ../new -o ../out --format seg", "no use for --format"),
        ("export . --to nnunet -o ../out", "it classifies pictures"),
    ],
)
def test_options_that_make_no_sense_for_classes_are_named(trained, command, message, capsys, monkeypatch):
    monkeypatch.chdir(trained)
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err


def test_two_processes_share_a_run(project, every_fault):
    if not every_fault:
        pytest.skip("slow to start; runs with --every-fault")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    options = ["--fold", "0", "--steps", "3", "--network", "tiny-scratch", "--device", "cpu"]
    subprocess.run(
        [*launcher, "--nproc-per-node=2", "-m", "nnseg", "train", project, *options], check=True, timeout=600
    )
    assert len(ClassifierFolder(project / MODEL).summary().calls) == 21


@pytest.mark.cuda
def test_a_classifier_learns_on_a_gpu(project, tmp_path):
    (model,) = train(project, networks=["tiny-scratch"], folds=[0], steps=60, device="cuda").models
    result = predict(project, save(textured("dots", 99), tmp_path / "a.png"), tmp_path / "out", heat_maps=True)
    assert model.validation_accuracy > 0.8 and result.heat_maps["a"].exists()
