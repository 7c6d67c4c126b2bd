import json
import math

import numpy as np
import pytest

from nnseg.datasets.layouts import open_dataset
from nnseg.inference.card import ModelCard
from nnseg.plans.nnunet_format import configuration_from
from nnseg.plans.plan import Architecture, Configuration
from nnseg.tasks.segmentation.sizing import fit_to_steps, fit_to_time, ladder, step_work
from nnseg.tasks.segmentation.survey import Survey, survey_labels
from tests.inference.makers import small_card
from tests.plans.making import add_case

PLANNED = Configuration(
    spacing_mm=(1, 1, 1),
    median_shape=(300, 300, 300),
    patch_size=(128, 128, 128),
    batch_size=4,
    batch_dice=True,
    architecture=Architecture(
        features=(32, 64, 128, 256, 320, 320),
        kernels=((3, 3, 3),) * 6,
        strides=((1, 1, 1), *((2, 2, 2),) * 5),
        encoder_depths=(2,) * 6,
        decoder_depths=(2,) * 5,
    ),
)


def rungs(chord_mm, planned=PLANNED, **options):
    return list(ladder(planned, Survey((chord_mm,) * 3, (chord_mm,) * 3, (False,) * 3), **options))


def test_a_long_run_keeps_the_plan():
    assert fit_to_steps(rungs(10), 250_000) == PLANNED
    assert fit_to_time(rungs(10), 86_400, lambda size: step_work(size) / step_work(PLANNED)) == PLANNED


def test_a_patch_that_holds_whole_scans_is_trimmed_to_lie_within_them_and_keeps_its_network_and_dice():
    planned = PLANNED.model_copy(
        update={"patch_size": (128, 224, 192), "median_shape": (120, 220, 190), "batch_dice": False}
    )
    assert fit_to_steps(rungs(10, planned), 20_000) == planned.model_copy(update={"patch_size": (128, 192, 160)})
    assert fit_to_steps(rungs(10, planned), 50_000) == planned
    longer = planned.model_copy(update={"median_shape": (120, 400, 190)})
    assert fit_to_steps(rungs(10, longer), 20_000) == longer


def test_a_short_run_coarsens_large_structures_and_crops_around_small_ones():
    organ, nodule = (fit_to_steps(rungs(chord_mm), 100) for chord_mm in (80, 6))
    assert organ.spacing_mm[0] * organ.patch_size[0] >= 128 and math.prod(organ.patch_size) <= 50_000
    assert fit_to_steps(rungs(6, PLANNED.model_copy(update={"batch_dice": False})), 100).batch_dice
    assert nodule.spacing_mm == PLANNED.spacing_mm and math.prod(nodule.patch_size) <= 50_000


@pytest.mark.parametrize("seconds", [300, 3_000, 30_000])
def test_a_timed_run_gets_enough_steps_and_never_times_a_step_that_it_cannot_afford(seconds):
    times_s = []

    def time_step(size):
        times_s.append(10 * step_work(size) / step_work(PLANNED))
        return times_s[-1]

    assert seconds / time_step(fit_to_time(rungs(10), seconds, time_step)) >= 800
    assert sum(times_s) < seconds / 100


@pytest.mark.parametrize("keep_network", [False, True])
@pytest.mark.parametrize("chord_mm", [3, 100])
def test_every_smaller_size_of_real_plans_can_run(shared_data, chord_mm, keep_network):
    files = sorted((shared_data / "nnunet_plans").glob("*/nnUNetPlans.json"))
    assert files
    for plans in (json.loads(file.read_text()) for file in files):
        for name in ("2d", "3d_fullres"):
            planned = configuration_from(plans, name)
            sizes = [rung.configuration for rung in rungs(chord_mm, planned, keep_network=keep_network)]
            assert (np.diff([step_work(size) for size in sizes]) < 0).all()
            for size in sizes:
                ModelCard.model_validate(small_card().model_dump() | {"configuration": size.model_dump()})
                assert not keep_network or size.architecture == planned.architecture


def test_the_survey_finds_thickness_extent_and_the_axis_on_which_labels_have_a_side(tmp_path):
    mask = np.zeros((40, 20, 12), np.uint8)
    mask[4:10, 5:15, 2:10], mask[26:36, 5:15, 2:10] = 7, 9
    for name in "ab":
        add_case(tmp_path, name, mask.astype(np.int16), mask, spacing=(1, 1, 2))
    survey = survey_labels(open_dataset(tmp_path).found.cases, small_card().data)
    assert (survey.chord_mm, survey.extent_mm, survey.sided) == ((16, 10, 6), (16, 10, 32), (False, False, True))


def test_a_short_run_in_2d_gives_up_the_detail_that_a_large_object_does_not_need():
    shape = PLANNED.architecture.model_copy(update={"kernels": ((3, 3),) * 6, "strides": ((1, 1), *((2, 2),) * 5)})
    sizes = {"spacing_mm": (1, 1), "median_shape": (540, 800), "patch_size": (576, 832), "architecture": shape}
    planned = PLANNED.model_copy(update=sizes)
    large, thin = (fit_to_steps(rungs(chord_mm, planned), 2_000) for chord_mm in (240, 8))
    assert 6 <= large.spacing_mm[1] < 7 and large.spacing_mm[1] * large.patch_size[1] >= 800
    assert thin.spacing_mm == (1, 1) and fit_to_steps(rungs(240, planned), 20_000) == planned


@pytest.mark.parametrize(("starts", "is_sided"), [((3, 5, 4), True), ((3, 30, 17), False)])
def test_a_lone_label_has_a_side_if_it_keeps_to_one(tmp_path, starts, is_sided):
    for start in starts:
        mask = np.zeros((40, 20, 12), np.uint8)
        mask[start : start + 6, 5:15, 2:10] = 1
        add_case(tmp_path, f"c{start}", mask.astype(np.int16), mask)
    assert survey_labels(open_dataset(tmp_path).found.cases, small_card().data).sided == (False, False, is_sided)
