from dataclasses import dataclass

import numpy as np
import pytest
from scipy.stats import ttest_1samp
from skimage.draw import disk
from sklearn.metrics import roc_curve

from nnseg.evaluation.overlap import dice_by_label
from nnseg.postprocessing import trials
from nnseg.postprocessing.cut import youden_cut_mm3
from nnseg.postprocessing.gains import is_real_gain
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.tuning import tune_steps
from nnseg.runtime.progress import ignore_progress
from tests.postprocessing.masks import as_mask, noise, rod


@dataclass
class Pair:
    prediction: np.ndarray
    reference: np.ndarray
    name: str = "case"
    reads: int = 0

    def read(self):
        self.reads += 1
        return as_mask(self.prediction), as_mask(self.reference)

    def read_reference(self):
        return self.read()[1]


def cube(label=1):
    return np.pad(np.full((6, 6, 6), label), 3)


def changed(labels, place, value):
    labels = labels.copy()
    labels[place] = value
    return labels


@pytest.mark.parametrize("seed", range(40))
def test_the_cut_lies_midway_below_the_youden_maximum_of_scikit_learns_roc(seed):
    random = np.random.default_rng(seed)
    truth = np.r_[True, False, random.random(14) < 0.5]
    scores = np.maximum(random.integers(-3, 8, 16) + truth * random.integers(0, 5), 0) * 2.5
    false_rates, true_rates, thresholds = roc_curve(truth, scores, drop_intermediate=False)
    real = np.isfinite(thresholds) & (thresholds > 0)
    youden = np.round(true_rates - false_rates, 12)[real]
    lowest_kept = thresholds[real][youden == youden.max()].min()
    below = scores[(scores < lowest_kept) & (scores > 0)]
    assert youden_cut_mm3(truth, scores) == ((below.max() + lowest_kept) / 2 if below.size else 0)


def test_ties_go_to_the_lower_cut():
    assert youden_cut_mm3([False, True, False, True], [10, 20, 30, 40]) == 15
    assert youden_cut_mm3([True, False, False, True], [10, 20, 0, 40]) == 0


def test_no_cut_parts_volumes_that_differ_only_by_rounding():
    assert youden_cut_mm3([False, True], [342.99998, 343]) == 0


@pytest.mark.parametrize(("per", "cut_mm3"), [("case", 9), ("lesion", 7)])
def test_the_cut_is_chosen_on_the_total_or_on_the_largest_lesion(per, cut_mm3):
    pairs = [Pair(rod(10), rod(10), "a"), Pair(rod(4, 4), rod(), "b"), Pair(rod(), rod(), "c")]
    tuning = tune_steps(pairs, per=per)
    assert tuning.steps == Steps(min_volume_mm3=cut_mm3, per=per)
    assert (tuning.before.youden_j, tuning.after.youden_j, tuning.positives, tuning.negatives) == (0.5, 1, 1, 2)


def test_the_filter_is_kept_for_j_even_where_dice_falls_and_no_later_step_changes_a_call():
    pairs = [Pair(rod(2), rod(2), "small"), Pair(rod(5, 4), rod(5), "split"), Pair(rod(20), rod(20), "large")]
    pairs += [Pair(rod(size), rod(), f"negative {size}") for size in (6, 7)]
    tuning = tune_steps(pairs)
    assert tuning.steps == Steps(min_volume_mm3=8, keep_largest=((1,),))
    assert tuning.after.mean_dice == pytest.approx(2 / 3) and tuning.before.mean_dice > 0.9
    assert [tuning.steps.apply(pair.read()[0]).labels.any() for pair in pairs] == [False, True, True, False, False]


@pytest.mark.parametrize(("reference", "reason"), [(rod(5), "no negative cases"), (rod(), "no positive cases")])
def test_with_one_class_no_cut_is_chosen_and_the_note_says_why(reference, reason):
    tuning = tune_steps([Pair(rod(5), reference)])
    assert tuning.steps == Steps()
    assert reason in tuning.notes[0]


@pytest.mark.parametrize(
    ("prediction", "reference", "steps"),
    [
        (cube(), cube(), Steps()),
        (changed(cube(), (0, 0, 0), 1), cube(), Steps(keep_largest=((1,),))),
        (changed(cube(), (5, 5, 5), 0), cube(), Steps(fill_holes=(1,))),
        (changed(cube(), (5, 5, 3), 0), cube(), Steps(convex_hull=(1,))),
        (changed(cube(), (5, 5, 3), 0), changed(cube(), (5, 5, 3), 0), Steps()),
        (
            changed(changed(cube(), np.s_[5, :, :5], 0), (7, 5, 3), 0),
            changed(cube(), np.s_[5, :, :5], 0),
            Steps(convex_hull=(1,), hull_by_slice=True),
        ),
    ],
)
def test_a_step_is_kept_only_where_mean_dice_gains(prediction, reference, steps):
    tuning = tune_steps([Pair(prediction, reference)] * 3)
    assert (tuning.steps, tuning.after.mean_dice) == (steps, 1)


def test_a_small_gain_on_one_case_is_noise_and_a_large_one_is_not():
    tuning = tune_steps([Pair(changed(cube(), (0, 0, 0), 1), cube())])
    assert tuning.steps == Steps() and "tell from noise" in tuning.notes[1]
    assert tune_steps([Pair(changed(cube(), np.s_[:2, :2, :2], 1), cube())]).steps == Steps(keep_largest=((1,),))


def test_a_steady_gain_below_a_thousandth_fills_holes_but_deletes_nothing():
    large = np.pad(np.ones((10, 10, 10), int), 2)
    pair = Pair(changed(changed(large, (0, 0, 0), 1), (5, 5, 5), 0), large)
    assert tune_steps([pair] * 5).steps == Steps(fill_holes=(1,))


@pytest.mark.parametrize("seed", range(12))
def test_a_small_gain_is_judged_by_scipys_paired_t_test(seed):
    gains = np.random.default_rng(seed).normal(0.001, 0.002, 3 + seed)
    assert is_real_gain(gains) == (ttest_1samp(gains, 0, alternative="greater").pvalue < 0.05)


@pytest.mark.parametrize("is_predicted", [True, False])
def test_one_reference_with_two_lesions_bars_the_largest_component_whatever_dice_gains(is_predicted):
    pairs, two = [Pair(rod(20, 10), rod(20), str(number)) for number in range(9)], Pair(rod(20, 2), rod(20, 2), "two")
    assert tune_steps(pairs).steps.keep_largest
    tuning = tune_steps([*pairs, two]) if is_predicted else tune_steps(pairs, further=[two])
    assert tuning.steps == Steps() and "label 1 in two" in tuning.notes[1]


def test_a_stray_voxel_in_a_reference_bars_nothing_and_separate_labels_bar_only_their_union():
    reference = changed(changed(cube(), (0, 0, 0), 1), np.s_[10:, 10:, :], 2)
    tuning = tune_steps([Pair(changed(reference, np.s_[:2, :, 10:], 1), reference)])
    assert tuning.steps == Steps(keep_largest=((1,),))


def test_the_selective_hull_is_chosen_where_touching_objects_spoil_the_plain_one():
    reference = np.zeros((1, 90, 90), int)
    for centre in ((15, 15), (60, 20), (60, 43)):
        reference[0][disk(centre, 12)] = 1
    tuning = tune_steps([Pair(changed(reference, np.s_[0, 14:16, :17], 0), reference)] * 3)
    assert tuning.steps == Steps(convex_hull=(1,), hull_min_solidity=0.9)
    assert tuning.after.mean_dice > 0.995 and "at least 90%" in tuning.notes[-1]


def test_each_label_gets_only_the_steps_that_help_it():
    paired = changed(cube(205), (0, 0, 0), 205)
    pairs = [Pair(changed(cube(7), (0, 0, 0), 7), cube(7)), Pair(paired, paired)]
    assert tune_steps(pairs * 3).steps == Steps(keep_largest=((7,),))


def test_the_scores_are_those_of_the_steps_applied_to_whole_masks():
    random = np.random.default_rng(0)
    references = [changed(cube(), np.s_[6:9, 3:9, 3:9], 2) for _ in range(5)]
    pairs = [Pair(np.where(random.random(each.shape) < 0.04, 2 - each, each), each) for each in references]
    tuning = tune_steps(pairs)
    dice = [dice_by_label(tuning.steps.apply(pair.read()[0]).labels, pair.reference) for pair in pairs]
    assert tuning.after.mean_dice == pytest.approx(np.mean([list(case.values()) for case in dice]))
    assert tuning.after.mean_dice > tuning.before.mean_dice


@pytest.mark.parametrize("seed", range(5))
def test_cutting_out_empty_planes_changes_no_score(seed):
    prediction, reference = (noise(seed + side, (14, 15, 16), 0.8, (1, 1, 1, 1, 2)) for side in (0, 10))
    for labels in (prediction, reference):
        labels[3:6] = labels[:, 7:10] = labels[:, :, :2] = labels[:, :, 9:11] = labels[12] = 0
    (trial,), _ = trials.read_trials([Pair(prediction, reference)], "case", ignore_progress)
    candidates = [Steps(keep_largest=True), Steps(fill_holes=True), Steps(min_volume_mm3=40, per="lesion")]
    candidates += [Steps(convex_hull=True), Steps(convex_hull=True, hull_by_slice=True)]
    expected = [dice_by_label(steps.apply(as_mask(prediction)).labels, reference) for steps in candidates]
    assert trial.dice_after(candidates) == expected


def test_labels_numbered_differently_are_pointed_out():
    assert "number their labels alike" in tune_steps([Pair(cube(255), cube(1))]).notes[-1]


def test_an_image_on_either_side_fails_its_case():
    image = np.arange(12**3).reshape(cube().shape)
    tuning = tune_steps([Pair(image, cube(), "a"), Pair(cube(), image, "b"), Pair(cube(), cube(), "c")])
    assert ([failure.case for failure in tuning.failures], tuning.done) == (["a", "b"], 1)


def test_each_pair_is_read_once_and_past_the_memory_budget_the_result_is_the_same(monkeypatch):
    pair = Pair(changed(cube(), (5, 5, 5), 0), cube())
    tuning = tune_steps([pair])
    assert pair.reads == 1
    monkeypatch.setattr(trials, "KEPT_BYTES", 0)
    assert tune_steps([pair]) == tuning
    assert pair.reads > 2
