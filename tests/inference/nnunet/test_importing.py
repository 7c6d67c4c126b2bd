import json
import pickle
import shutil
import zipfile
from fractions import Fraction

import numpy as np
import pytest
import torch
from nnunetv2.postprocessing.remove_connected_components import (
    apply_postprocessing,
    remove_all_but_largest_component_from_segmentation,
)

from nnseg.imaging.io import read_mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.inference.model import Model
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import agreement, nnunet_predicts, save_results, smooth_scan, turned, write_channels

REGIONS = {"labels": {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "rim": 3}, "regions_class_order": [2, 1, 3]}
EVERY_SCHEME = tuple(f"{name}Normalization" for name in ("CT", "ZScore", "No", "RescaleTo01", "RGBTo01"))
MODELS = {
    "plain": {},
    "old plans, two folds": {"old_format": True, "folds": (0, 3)},
    "residual, mirrored": {"residual": True, "mirror_axes": (0, 1, 2)},
    "2d, mirrored": {"patch": (16, 12), "spacing": (1.2, 0.8), "mirror_axes": (0, 1)},
    "transposed, coarse axis": {"transpose": (2, 0, 1), "spacing": (3.5, 1.0, 0.8), "mirror_axes": (0,)},
    "regions, masked": {"dataset": REGIONS, "masked": True},
    "every scheme": {"schemes": EVERY_SCHEME},
    "reorienting reader": {"reader": "NibabelIOWithReorient", "transpose": (1, 0, 2)},
    "ignore label": {"dataset": {"labels": {"background": 0, "one": 1, "two": 2, "ignore": 3}}},
    "padded": {"patch": (16, 32, 28)},
}


@pytest.fixture
def results(tmp_path):
    return save_results(tmp_path / "Dataset001_Synthetic" / "nnUNetTrainer__nnUNetPlans__3d_fullres")


def edit_plans(results, edit):
    plans = json.loads((results / "plans.json").read_text())
    edit(plans["configurations"]["base"])
    (results / "plans.json").write_text(json.dumps(plans))


def edit_checkpoint(results, **changes):
    path = results / "fold_0" / "checkpoint_final.pth"
    torch.save(torch.load(path, weights_only=False) | changes, path)


@pytest.mark.parametrize("slice_mm", [1.3, 4.0])
@pytest.mark.parametrize("kind", MODELS)
def test_masks_and_probabilities_are_nnunets(kind, slice_mm, tmp_path):
    folder, model_settings = tmp_path / "model", MODELS[kind]
    scan = smooth_scan(spacing_mm=(slice_mm, 0.9, 1.1), channels=len(model_settings.get("schemes", "a")))
    paths = write_channels(turned(scan, AxisOrder((1, 0, 2), (False, True, True))), tmp_path / "scans")
    chances = nnunet_predicts(save_results(folder, **model_settings), paths, tmp_path / "theirs.nii.gz")
    model, theirs = Model.load(folder, precision="fp32"), read_mask(tmp_path / "theirs.nii.gz").labels
    assert len(np.unique(theirs)) > 2
    # nnU-Net sums in float16, which rounds away the logits in a volume's corners, and tips near ties.
    dice = agreement(model.predict(tmp_path / "scans", check=False).labels, theirs)
    assert dice >= 0.998
    if "reader" not in model_settings:
        errors = np.abs(model.predict_probabilities(tmp_path / "scans", check=False).voxels - chances)
        assert np.quantile(errors, 0.95) < 0.01


def test_a_trained_model_gives_nnunets_masks(shared_data, tmp_path):
    folder, scan = tmp_path / "model", min((shared_data / "hippocampus" / "imagesTr").glob("h*"))
    shutil.copytree(shared_data / "nnunet_model", folder, copy_function=shutil.copyfile)
    edit_checkpoint(folder, inference_allowed_mirroring_axes=(2,))
    nnunet_predicts(folder, [scan], tmp_path / "theirs.nii.gz")
    theirs = read_mask(tmp_path / "theirs.nii.gz").labels
    assert agreement(Model.load(folder, precision="fp32").predict(scan).labels, theirs) >= 0.999
    assert agreement(Model.load(folder).predict(scan).labels, theirs) >= 0.995


def test_stored_postprocessing_is_applied_as_nnunet_applies_it(results):
    arguments = [{"labels_or_regions": [np.int64(1), np.int64(2)]}, {"labels_or_regions": np.int64(2)}]
    functions = [remove_all_but_largest_component_from_segmentation] * 2
    (results / "crossval_results_folds_0_1_2_3_4").mkdir()
    (results / "crossval_results_folds_0_1_2_3_4/postprocessing.pkl").write_bytes(pickle.dumps((functions, arguments)))
    model = Model.load(results)
    raw, processed = (model.predict(smooth_scan(), raw=raw).labels for raw in (True, False))
    assert (raw != processed).any()
    np.testing.assert_array_equal(processed, apply_postprocessing(raw, functions, arguments))


def test_a_zip_is_read_in_place(results, tmp_path):
    archive = shutil.make_archive(tmp_path / "zips" / "model", "zip", tmp_path, "Dataset001_Synthetic")
    before, expected = set(tmp_path.rglob("*")), Model.load(results).predict(smooth_scan()).labels
    for path in (archive, results.parent, results / "fold_0", results / "fold_0" / "checkpoint_final.pth"):
        np.testing.assert_array_equal(Model.load(path).predict(smooth_scan()).labels, expected)
    assert set(tmp_path.rglob("*")) == before


def test_one_of_several_models_in_a_zip_is_named(results, tmp_path):
    save_results(results.with_name("nnUNetTrainer__nnUNetPlans__2d"), patch=(16, 12), spacing=(1, 1))
    archive = shutil.make_archive(tmp_path / "zips" / "model", "zip", tmp_path, "Dataset001_Synthetic")
    with pytest.raises(NnsegError, match="several models") as refusal:
        Model.load(archive)
    offered = str(refusal.value).split("Name one: ")[1].split(", ")[0]
    assert Model.load(offered).card.configuration_name == "2d"


def test_a_zip_member_past_the_limit_is_not_unpacked(results, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(results / "fold_0" / "checkpoint_final.pth", "fold_0/checkpoint_final.pth")
        archive.writestr("plans.json", b" " * (2**24 + 1))
    with pytest.raises(NnsegError, match=r"plans\.json.*past the limit"):
        Model.load(tmp_path / "model.zip")


def test_pickles_may_hold_numpy_scalars_and_no_other_class(results):
    assert Model.load(results).card.network == "unet"
    (results / "postprocessing.pkl").write_bytes(pickle.dumps(([Fraction], [{}])))
    with pytest.raises(NnsegError, match=r"postprocessing\.pkl.*fractions\.Fraction"):
        Model.load(results)
    edit_checkpoint(results, extra=Fraction(1, 3))
    with pytest.raises(NnsegError, match=r"checkpoint_final\.pth.*fractions\.Fraction"):
        Model.load(results)


@pytest.mark.parametrize("name", ["fold_0/checkpoint_final.pth", "plans.json", "dataset.json"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_file_cut_short_is_named(results, name, kept):
    content = (results / name).read_bytes()
    (results / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(NnsegError, match=f"{name}.*Copy it again"):
        Model.load(results)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda each: each.update(previous_stage="3d_lowres"), "cascade"),
        (lambda each: each.update(preprocessor_name="OwnPreprocessor"), "OwnPreprocessor"),
        (lambda each: each.update(resampling_fn_data="resample_torch_fornnunet"), "resample_torch_fornnunet"),
        (lambda each: each["resampling_fn_data_kwargs"].update(order=1), "'order': 1"),
        (lambda each: each.update(normalization_schemes=["OwnNormalization"]), "OwnNormalization"),
        (lambda each: each["architecture"].update(network_class_name="own.MedNeXt"), "MedNeXt"),
        (lambda each: each["architecture"]["arch_kwargs"].update(nonlin="torch.nn.GELU"), "GELU"),
        (lambda each: each["architecture"]["arch_kwargs"]["nonlin_kwargs"].update(negative_slope=0.2), "0.2"),
        (lambda each: each["architecture"]["arch_kwargs"].update(features_per_stage=[8000, 8000]), "far larger"),
        (lambda each: each["architecture"]["arch_kwargs"].update(n_conv_per_stage=10**9), "past the limit"),
        (lambda each: each["architecture"]["arch_kwargs"].update(n_stages=10**12, n_conv_per_stage=2), "stages"),
        (lambda each: each.update(patch_size=[4096] * 3), "past the limit"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(results, edit, named):
    edit_plans(results, edit)
    with pytest.raises(NnsegError, match=named):
        Model.load(results)


def test_a_custom_trainer_runs_only_when_trusted(results):
    edit_checkpoint(results, trainer_name="nnUNetTrainer_4000epochs_NoMirroring")
    assert Model.load(results).card.network == "unet"
    edit_checkpoint(results, trainer_name="nnUNetTrainerOwnLoss")
    with pytest.raises(NnsegError, match=r"nnUNetTrainerOwnLoss.*--trust-trainer"):
        Model.load(results)
    assert Model.load(results, trust_trainer=True).card.network == "unet"


def test_an_early_umamba_is_refused(results):
    edit_checkpoint(results, trainer_name="nnUNetTrainerUMambaBot")
    with pytest.raises(NnsegError, match="27 March 2024"):
        Model.load(results)


def test_an_unfinished_training_offers_its_best_checkpoint(results):
    (results / "fold_0" / "checkpoint_final.pth").rename(results / "fold_0" / "checkpoint_best.pth")
    with pytest.raises(NnsegError, match=r"--checkpoint checkpoint_best\.pth"):
        Model.load(results)
    assert len(Model.load(results, checkpoint="best").networks) == 1
