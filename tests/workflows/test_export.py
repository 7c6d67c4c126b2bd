import json
import pickle

import numpy as np
import pytest
import torch
from nnunetv2.postprocessing.remove_connected_components import apply_postprocessing

from nnseg.cli.app import run
from nnseg.imaging.io import read_mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.inference.model import Model
from nnseg.plans.plan import Label
from nnseg.postprocessing.steps import Steps
from nnseg.workflows.export import export
from tests.inference.makers import (
    agreement,
    body_scan,
    nnunet_predicts,
    save_model,
    save_results,
    small_card,
    turned,
    write_channels,
)

REGIONS = (Label(value=5, name="whole", region=(5, 9)), Label(value=9, name="core", region=(9,)))


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": (205, 420), "transpose": (2, 0, 1)},
        {"network": "resenc", "mirror_axes": (0, 2)},
        {"axes": 2, "labels": REGIONS},
    ],
)
def test_nnunet_gives_our_masks_on_a_turned_scan(settings, tmp_path):
    model = save_model(tmp_path / "model", small_card(**settings), folds=(0, 1))
    paths = write_channels(turned(body_scan(), AxisOrder((2, 0, 1), (True, False, True))), tmp_path)
    exported = export(model, tmp_path / "out")
    nnunet_predicts(exported.folder, paths, tmp_path / "theirs.nii.gz")
    ours = Model.load(model, precision="fp32").predict(paths[0]).labels
    renumbered = np.vectorize(lambda value: exported.renumbered.get(value, value))(ours)
    assert agreement(renumbered, read_mask(tmp_path / "theirs.nii.gz").labels) > 0.99
    assert Model.load(exported.folder).card == Model.load(model).card


@pytest.mark.parametrize(("network", "axes"), [("umamba-bot", 3), ("umamba-enc", 2)])
def test_umamba_goes_out_in_the_originals_format_and_comes_back(network, axes, tmp_path):
    model = save_model(tmp_path / "model", small_card(network=network, axes=axes))
    folder = export(model, tmp_path / "out").folder
    checkpoint = torch.load(folder / "fold_0" / "checkpoint_final.pth")
    settings = json.loads((folder / "plans.json").read_text())["configurations"]
    assert checkpoint["trainer_name"] == f"nnUNetTrainerUMamba{network[-3:].title()}"
    assert "decoder.encoder.stem.0.conv1.weight" in checkpoint["network_weights"]
    assert settings[checkpoint["init_args"]["configuration"]]["UNet_base_num_features"] == 4
    np.testing.assert_array_equal(*(Model.load(each).predict(body_scan()).labels for each in (model, folder)))


def test_the_user_is_told_how_labels_map_and_which_steps_are_lost(tmp_path, capsys):
    steps = Steps(min_volume_mm3=50, keep_largest=True)
    model = save_model(tmp_path / "model", small_card(labels=(7, 205), postprocessing=steps))
    assert run(["export", str(model), "--to", "nnunet", "-o", str(tmp_path / "out")]) == 0
    messages = capsys.readouterr().err
    assert "7 as 1, 205 as 2" in messages
    assert "below 50 mm³" in messages
    labels = np.array([[[1, 1, 0, 1, 0, 2, 0, 2, 2]]], np.uint8)
    kept = apply_postprocessing(labels, *pickle.loads((tmp_path / "out" / "postprocessing.pkl").read_bytes()))
    assert kept.ravel().tolist() == [1, 1, 0, 0, 0, 0, 0, 2, 2]


def test_a_second_export_leaves_no_fold_of_the_first(tmp_path):
    export(save_model(tmp_path / "first", folds=(0, 1)), tmp_path / "out")
    export(save_model(tmp_path / "second"), tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("fold_*")] == ["fold_0"]


def test_other_models_are_never_replaced(tmp_path):
    model, results = save_model(tmp_path / "model"), save_results(tmp_path / "results")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert [run(["export", str(model), "-o", str(output)]) for output in (model, results)] == [2, 2]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
