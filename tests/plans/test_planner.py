import json
import math
from contextlib import nullcontext

import pytest

from nnseg.datasets.dataset_json import declared_channels, declared_labels
from nnseg.datasets.labels import Label
from nnseg.plans import planner as planner_module
from nnseg.plans.fingerprint import Fingerprint
from nnseg.plans.modality import Modality
from nnseg.plans.nnunet_format import configuration_from, data_plan_from
from nnseg.plans.plan import Intensities
from nnseg.plans.presets import PRESETS
from nnseg.runtime.errors import NnsegError
from tests.plans.making import make_folder


def test_the_public_fingerprints_give_their_plans(planner, shared_data):
    folders = sorted((shared_data / "nnunet_plans").glob("Dataset*"))
    assert len(folders) == 14
    for folder in folders:
        dataset, measured, plans = (
            json.loads((folder / f"{name}.json").read_text())
            for name in ("dataset", "dataset_fingerprint", "nnUNetPlans")
        )
        modalities = [Modality(name, name, "") for name in declared_channels(dataset, folder)]
        plan = planner.make_plan(Fingerprint(**measured), modalities, declared_labels(dataset, folder))
        assert plan.data == data_plan_from(plans, dataset).model_copy(update={"orientation": "ras"})
        assert plan.configurations.keys() == plans["configurations"].keys()
        for name, made in plan.configurations.items():
            expected = plans["configurations"][name.replace("cascade_", "")]
            assert (list(made.patch_size), list(made.spacing_mm)) == (expected["patch_size"], expected["spacing"])
            assert made == configuration_from(plans, name)


def test_larger_residual_presets_give_larger_patches(planner):
    inside = dict.fromkeys(Intensities.model_fields, 1.0)
    fingerprint = Fingerprint(
        spacings=[(1, 1, 1)] * 9,
        shapes_after_crop=[(200, 200, 200)] * 9,
        foreground_intensity_properties_per_channel={"0": inside},
        median_relative_size_after_cropping=1,
    )
    sizes = []
    for name in ("resenc-m", "resenc-l", "resenc-xl"):
        plan = planner.make_plan(
            fingerprint, [Modality("CT", "CT", "")], [Label(value=1, name="a")], preset=PRESETS[name]
        )
        made = plan.configurations["3d_fullres"]
        assert (plan.network, made.architecture.encoder_depths[:4]) == ("resenc", (1, 3, 4, 6))
        sizes.append(math.prod(made.patch_size))
    assert sizes[0] < sizes[1] < sizes[2]


OLD_FORMAT = {
    "spacing": [1.0, 1.0],
    "median_image_size_in_voxels": [50, 35],
    "patch_size": [56, 40],
    "batch_size": 9,
    "batch_dice": True,
    "UNet_base_num_features": 32,
    "unet_max_num_features": 100,
    "n_conv_per_stage_encoder": [2, 2, 2],
    "n_conv_per_stage_decoder": [2, 2],
    "pool_op_kernel_sizes": [[1, 1], [2, 2], [2, 1]],
    "conv_kernel_sizes": [[3, 3]] * 3,
}


def test_old_plans_are_read_through_inheritance():
    plans = {
        "configurations": {"a": OLD_FORMAT, "b": {"inherits_from": "a", "batch_size": 4}, "c": {"inherits_from": "b"}}
    }
    configuration = configuration_from(plans, "c")
    assert (configuration.batch_size, configuration.architecture.features) == (4, (32, 64, 100))
    assert configuration.architecture.strides[-1] == (2, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"inherits_from": "a"}, "itself"), ({}, "'spacing' is missing"), (OLD_FORMAT | {"batch_size": 0}, "batch_size")],
)
def test_broken_plans_name_their_fault(settings, message):
    with pytest.raises(NnsegError, match=message):
        configuration_from({"configurations": {"a": settings}}, "a")


def test_a_planner_that_dies_gives_a_message_and_no_project(plan, monkeypatch, tmp_path):
    with planner_module.start_planner() as killed:
        killed.process.kill()
        monkeypatch.setattr("nnseg.workflows.plan.start_planner", lambda: nullcontext(killed))
        with pytest.raises(NnsegError, match="planner failed"):
            plan(make_folder(tmp_path / "data", 2))
    assert not (tmp_path / "project").exists()
