"""Training on regions, from an nnU-Net checkpoint, and over a damaged cache."""

import json

import nibabel as nib
import numpy as np
import torch
from safetensors.torch import load_file

from nnseg.inference.model import Model
from nnseg.workflows.train import train
from tests.inference.makers import save_results
from tests.plans.making import make_folder, make_nnunet, save, scan


def test_nested_regions_are_learnt_and_written_as_labels(plan, tmp_path):
    labels = {"background": 0, "whole": [1, 2], "core": [2]}
    data = make_nnunet(tmp_path / "data", count=4, labels=labels, regions_class_order=[1, 2])
    for number in range(4):
        voxels, mask = scan(number)
        mask[:, 8:] *= 2
        voxels[mask == 2] += 150
        save(data / "imagesTr" / f"c{number}_0000.nii.gz", voxels)
        save(data / "labelsTr" / f"c{number}.nii.gz", mask)
    (model,) = train(plan(data, folds=2).project.folder, folds=[0], steps=50).models
    assert model.validation_dice > 0.85 and Model.load(model.folder).card.data.output_count == 2
    path = next((model.folder / "validation").iterdir())
    predicted, true = (np.asarray(nib.load(each).dataobj) for each in (path, data / "labelsTr" / path.name))
    assert all((predicted[true == label] == label).mean() > 0.8 for label in (0, 1, 2))


def test_fine_tuning_keeps_the_network_and_weights_of_an_nnunet_checkpoint(plan, tmp_path, caplog):
    save_results(tmp_path / "results")
    checkpoint = next((tmp_path / "results").rglob("checkpoint_final.pth"))
    project = plan(make_folder(tmp_path / "data", 4), folds=2).project.folder
    (model,) = train(project, folds=[0], steps=1, start_from=checkpoint).models
    assert "does not list its training cases" in caplog.text
    source, tuned = (
        Model.load(checkpoint).networks[0].state_dict(),
        load_file(model.folder / "fold_0/weights.safetensors"),
    )
    for key in (key for key in source if ".seg_layers." not in key):
        torch.testing.assert_close(tuned[key], source[key], atol=0.01, rtol=0)
    assert len(json.loads((model.folder / "model.json").read_text())["data"]["labels"]) == 1


def test_a_cache_file_that_was_cut_short_is_made_again(plan, tmp_path):
    project = plan(make_folder(tmp_path / "data", 4), folds=2).project.folder
    train(project, folds=[0], steps=1)
    whole = {path: path.read_bytes() for path in (project / "cache").rglob("*.image.npy")}
    for size, (path, content) in zip((0, 50, 500, -1), whole.items(), strict=True):
        path.write_bytes(content[:size])
    assert not train(project, folds=[1], steps=1).failures
    assert whole == {path: path.read_bytes() for path in whole}
