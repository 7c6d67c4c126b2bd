import json
import shutil
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from nnseg.cli.app import run
from nnseg.inference.model import Model
from nnseg.networks import catalogue
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import exclusive_folder
from nnseg.trainers.recipe import RECIPES
from nnseg.workflows.train import train
from tests.plans.making import add_case, make_folder, scan

MODEL = "models/3d_fullres-unet-default"


@pytest.fixture
def project(plan, tmp_path):
    return plan(make_folder(tmp_path / "data", 6, label=205), folds=3).project.folder


def weights(project, fold=0, model=MODEL):
    return load_file(project / model / f"fold_{fold}" / "weights.safetensors")


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("config", ["3d_fullres", "2d"])
def test_a_model_learns_and_stands_alone(project, tmp_path, config, device):
    (model,) = train(project, configs=[config], folds=[0], steps=50, device=device).models
    assert model.validation_dice > 0.85 and model.validation_cases == 2 and model.steps == 50
    assert (model.folder / "figures" / "learning_curve.svg").exists()
    voxels, mask = scan(99, label=205)
    add_case(tmp_path / "new", "a", voxels, mask)
    shutil.move(model.folder, tmp_path / "copy")
    shutil.rmtree(project)
    predicted = Model.load(tmp_path / "copy").predict(tmp_path / "new" / "images" / "a.nii.gz").labels
    assert (predicted.T[mask > 0] == 205).mean() > 0.8


def test_every_fold_is_trained_scored_out_of_fold_and_tuned(plan, tmp_path):
    data = make_folder(tmp_path / "data", 4)
    for number in (4, 5):
        add_case(data, f"c{number}", *scan(number, label=0))
    project = plan(data, folds=2).project.folder
    assert run(["train", str(project), "--steps", "25"]) == 0
    assert {path.name for path in (project / MODEL / "validation").iterdir()} == {f"c{n}.nii.gz" for n in range(6)}
    assert json.loads((project / MODEL / "model.json").read_text())["postprocessing"]["min_volume_mm3"] is not None
    records = [json.loads((project / MODEL / f"fold_{n}" / "training.json").read_text()) for n in (0, 1)]
    assert not set(records[0]["seen"]) & set(records[1]["seen"])


def test_finished_weights_are_kept_unless_overwriting_is_asked_for(project, capsys):
    command = ["train", str(project), "--fold", "0", "--steps", "3"]
    assert run(command) == 0
    first = weights(project)
    assert run(command) == 0 and "already trained" in capsys.readouterr().err
    assert run([*command, "--seed", "1"]) == 2 and "--overwrite" in capsys.readouterr().err
    assert run(["train", str(project), "--fold", "1", "--steps", "3", "--as-planned"]) == 2
    assert_same(weights(project), first)
    assert run([*command, "--seed", "1", "--overwrite"]) == 0
    assert any(not torch.equal(value, first[key]) for key, value in weights(project).items())
    assert run([*command, "--overwrite"]) == 0
    assert_same(weights(project), first)


def test_a_killed_run_resumes_to_the_same_weights(project, tmp_path):
    whole = shutil.copytree(project, tmp_path / "whole")
    script = (
        "import os, sys; from nnseg.trainers import loop; from nnseg.workflows.train import train\n"
        "loop.Run.is_checkpoint_due = lambda run: run.standing.step == 4\n"
        "die = lambda progress: 'step 6' in progress.detail and os._exit(9)\n"
        "train(sys.argv[1], folds=[0], steps=9, device='cpu', on_progress=die)"
    )
    assert subprocess.run([sys.executable, "-c", script, project]).returncode == 9
    assert not (project / MODEL).exists()
    details = []
    train(project, folds=[0], steps=9, device="cpu", on_progress=lambda progress: details.append(progress.detail))
    train(whole, folds=[0], steps=9, device="cpu")
    assert next(detail for detail in details if detail.startswith("step")).startswith("step 5")
    assert_same(weights(project), weights(whole))


def test_a_budget_sets_the_length(project):
    start_s = time.monotonic()
    (model,) = train(project, folds=[0], budget_s=5).models
    assert model.steps >= 1 and 1 < model.seconds < time.monotonic() - start_s


def test_fold_all_is_neither_scored_nor_ranked(project):
    (model,) = train(project, folds=["all"], steps=2).models
    assert model.validation_dice is None and "No case was held out" in model.notes[0]
    assert json.loads((project / "models" / "ranking.json").read_text())["order"] == []


def test_one_case_is_offered_fold_all(plan, tmp_path):
    project = plan(make_folder(tmp_path / "data", 1)).project.folder
    with pytest.raises(NnsegError, match="--fold all"):
        train(project, steps=1)


def test_changed_data_is_refused_and_a_new_plan_renews_the_cache(project, plan, tmp_path, capsys):
    train(project, folds=[0], steps=1)
    (earlier_cache,) = (project / "cache").iterdir()
    add_case(tmp_path / "data", "c1", *scan(50, label=205))
    command = ["train", str(project), "--fold", "0", "--steps", "1"]
    assert run(command) == 2 and "c1" in capsys.readouterr().err
    plan(tmp_path / "data", folds=3)
    assert run(command) == 2 and "data or plan" in capsys.readouterr().err
    assert run([*command, "--overwrite"]) == 0 and not earlier_cache.exists()


def test_a_fold_is_trained_by_one_command_at_a_time_and_others_beside_it(project):
    with exclusive_folder(project / "runs" / "3d_fullres-unet-default" / "fold_0"):
        with pytest.raises(NnsegError, match="another nnseg run"):
            train(project, folds=[0], steps=1)
        assert train(project, folds=[1], steps=1).models


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budget", "10"], "with a unit"),
        (["--budget", "1m", "--steps", "5"], "not both"),
        (["--steps", "0"], "out of range"),
        (["--fold", "7"], "no fold 7"),
        (["--fold", "-1"], "no fold -1"),
        (["--network", "vnet"], "no network called 'vnet'"),
        (["--recipe", "fast"], "no recipe"),
        (["--config", "3d_lowres"], "no configuration"),
    ],
)
def test_wrong_options_are_named(project, options, message, capsys):
    assert run(["train", str(project), *options]) == 2
    assert message in capsys.readouterr().err


def test_several_networks_are_ranked_and_a_users_own_network_and_recipe_are_among_them(project, monkeypatch):
    def blind(configuration, *, input_channels, output_count):
        network = nn.Conv3d(input_channels, output_count, 1)
        network.register_forward_hook(lambda _module, _inputs, logits: logits * 0)
        return network

    monkeypatch.setitem(catalogue.NETWORKS, "blind", blind)
    recipe = RECIPES["default"].model_copy(update={"name": "mine", "rate": 0.02})
    models = train(project, networks=["blind", "unet"], recipe=recipe, folds=[0], steps=20, tensorboard=True).models
    assert [model.name for model in models] == ["3d_fullres-unet-mine", "3d_fullres-blind-mine"]
    assert Model.load(project).card.network == "unet"
    assert len(list(project.glob("runs/*/fold_0/tensorboard/events*"))) == 2


def test_fine_tuning_starts_from_the_weights_and_never_scores_cases_that_they_saw(project, tmp_path):
    train(project, folds=[0], steps=40)
    source = shutil.move(project / MODEL, tmp_path / "source")
    (same_fold,) = train(project, folds=[0], steps=2, start_from=source).models
    assert same_fold.validation_dice > 0.7
    (both,) = train(project, folds=[1], steps=2, start_from=source).models
    assert both.validation_cases == 2 and "are not scored" in both.notes[0]


def test_ignored_voxels_are_not_learnt_as_a_label(plan, tmp_path):
    for number in range(4):
        voxels, mask = scan(number)
        mask[:, 8:] = 9
        add_case(tmp_path / "data", f"c{number}", voxels, mask)
    project = plan(tmp_path / "data", folds=2, ignore_label=9).project.folder
    (model,) = train(project, folds=[0], steps=40).models
    assert model.validation_dice > 0.8
    assert np.unique(nib.load(next((model.folder / "validation").iterdir())).dataobj).tolist() == [0, 1]


def test_a_cascade_trains_its_first_stage_and_carries_it_along(project, tmp_path):
    plan = json.loads((project / "plan.json").read_text())
    full = plan["configurations"]["3d_fullres"]
    coarse = full | {"spacing_mm": [1.5 * step_mm for step_mm in full["spacing_mm"]]}
    plan["configurations"] |= {"3d_lowres": coarse, "3d_cascade_fullres": full}
    (project / "plan.json").write_text(json.dumps(plan))
    trained = train(project, configs=["3d_cascade_fullres"], folds=[0], steps=30)
    models = {model.configuration: model for model in trained.models}
    cascade = models["3d_cascade_fullres"]
    assert models.keys() == {"3d_lowres", "3d_cascade_fullres"} and cascade.validation_dice > 0.85
    shutil.rmtree(models["3d_lowres"].folder)
    mask = next((cascade.folder / "validation").iterdir())
    predicted = Model.load(cascade.folder).predict(tmp_path / "data" / "images" / mask.name, raw=True)
    np.testing.assert_array_equal(predicted.labels.T, nib.load(mask).dataobj)
    assert run(["export", str(cascade.folder), "--to", "nnunet", "-o", str(tmp_path / "out")]) == 2


def test_an_ensemble_gives_the_mean_probabilities_and_is_ranked(project, tmp_path):
    models = train(project, configs=["2d", "3d_fullres"], folds=[0], steps=10, ensemble=True).models
    assert [model.validation_dice for model in models] == sorted(model.validation_dice for model in models)[::-1]
    assert Model.load(project).card.has_partner == ("+" in models[0].name)
    image, by_length = tmp_path / "data" / "images" / "c0.nii.gz", sorted(models, key=lambda model: len(model.name))
    flat, deep, both = (Model.load(model.folder).predict_probabilities(image).voxels for model in by_length)
    np.testing.assert_allclose(both, (flat + deep) / 2, atol=1e-5)
    assert run(["predict", str(by_length[-1].folder), str(image), "-o", str(tmp_path / "out")]) == 0


def test_two_processes_learn_what_one_does(project, tmp_path):
    alone = shutil.copytree(project, tmp_path / "alone")
    options = ["--fold", "0", "--steps", "3", "--recipe", "nnunet", "--device", "cpu", "--precision", "fp32"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*launcher, "--nproc-per-node=2", "-m", "nnseg", "train", project, *options], check=True, timeout=300
    )
    assert run(["train", str(alone), *options]) == 0
    name = "models/3d_fullres-unet-nnunet"
    torch.testing.assert_close(weights(project, model=name), weights(alone, model=name), atol=2e-4, rtol=0)
