import math

import numpy as np
import pytest
from scipy.stats import wilcoxon

from nnseg.evaluation.paired import Outline, compare_outlines


def outlines(dice, patients):
    cases = enumerate(zip(dice, patients, strict=True))
    return {"1": {str(at): Outline(patient=str(who), is_found=d > 0, dice=d, hd95_mm=1 - d) for at, (d, who) in cases}}


def dice_rows(first, second, patients):
    rows = compare_outlines({"a": outlines(first, patients), "b": outlines(second, patients)})
    return [row for row in rows if row["measure"] == "dice"]


def test_misses_count_over_all_positives_and_not_over_those_that_both_found():
    first, second = np.random.default_rng(0).random((2, 25))
    first[0] = second[1] = 0
    everything, found = dice_rows(first, second, range(25))
    assert (everything["n"], found["n"]) == (25, 23)
    assert everything["p_value"] == pytest.approx(wilcoxon(first, second).pvalue)
    assert found["p_value"] == pytest.approx(wilcoxon(first[2:], second[2:]).pvalue)
    assert everything["difference"] == pytest.approx(np.mean(first - second))


def test_repeating_each_patients_scan_adds_no_evidence():
    first, second = np.random.default_rng(1).random((2, 20))
    once = dice_rows(first, second, range(20))[0]
    thrice = dice_rows(first.repeat(3), second.repeat(3), np.arange(20).repeat(3))[0]
    for name in ("p_value", "difference_ci_low"):
        assert thrice[name] == pytest.approx(once[name])


def test_equal_models_give_p_1_and_no_shared_case_gives_none():
    everything, found = dice_rows([0, 0], [0, 0], "ab")
    assert everything["p_value"] == 1
    assert found["n"] == 0
    assert math.isnan(found["p_value"])
