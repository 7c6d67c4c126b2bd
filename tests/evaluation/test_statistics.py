import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from nnseg.evaluation.agreement import bland_altman
from nnseg.evaluation.detection import Confusion, auc, rates_by_patient, roc_curve
from nnseg.evaluation.intervals import bootstrap_mean, proportion


def tied_scores(seed, count=60):
    generator = np.random.default_rng(seed)
    truth = np.arange(count) % 3 == 0
    return truth, (generator.integers(6, size=count) + 2 * truth).astype(float)


def each_their_own(count):
    return [f"p{number}" for number in range(count)]


@pytest.mark.parametrize(("method", "theirs"), [("wilson", "wilson"), ("exact", "beta")])
@given(counts=st.lists(st.integers(0, 300), min_size=2, max_size=2).filter(any))
def test_proportions_equal_statsmodels(method, theirs, counts):
    estimate = proportion(*sorted(counts), method)
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(*sorted(counts), method=theirs), abs=1e-12)


def test_no_cases_give_no_proportion():
    assert math.isnan(Confusion.of([True], [True]).rates()["specificity"].value)


@given(seed=st.integers(0, 999))
def test_rates_and_roc_equal_scikit_learn(seed):
    truth, scores = tied_scores(seed)
    calls = scores > 3
    assert {name: rate.value for name, rate in Confusion.of(truth, calls).rates().items()} == pytest.approx(
        {
            "sensitivity": metrics.recall_score(truth, calls),
            "specificity": metrics.recall_score(~truth, ~calls),
            "accuracy": metrics.accuracy_score(truth, calls),
            "ppv": metrics.precision_score(truth, calls),
            "npv": metrics.precision_score(~truth, ~calls),
        }
    )
    curve, expected = roc_curve(truth, scores), metrics.roc_curve(truth, scores, drop_intermediate=False)
    np.testing.assert_allclose(
        [curve.false_positive_rates, curve.sensitivities, curve.thresholds], np.array(expected)[:, 1:]
    )
    assert auc(truth, scores, each_their_own(60)).value == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_bootstrap_intervals_match_scipy():
    truth, scores = tied_scores(0, 150)

    def area(truth, scores, axis):
        positives = truth.sum(axis)
        wins = (stats.rankdata(scores, axis=axis) * truth).sum(axis) - positives * (positives + 1) / 2
        return wins / positives / (truth.shape[axis] - positives)

    for ours, data, statistic in [
        (auc(truth, scores, each_their_own(150)), (truth, scores), area),
        (bootstrap_mean(scores, each_their_own(150)), (scores,), np.mean),
    ]:
        low, high = stats.bootstrap(data, statistic, paired=True, method="percentile", rng=0).confidence_interval
        assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_copies_of_a_patient_narrow_no_interval_and_order_changes_none():
    truth, scores = tied_scores(1)
    patients = each_their_own(60)
    copied = [np.tile(each, 5)[::-1] for each in (truth, scores, patients)]
    for once, five_times in [
        (auc(truth, scores, patients), auc(*copied)),
        (bootstrap_mean(scores, patients), bootstrap_mean(*copied[1:])),
        (
            rates_by_patient(truth, scores > 3, patients)["npv"],
            rates_by_patient(copied[0], copied[1] > 3, copied[2])["npv"],
        ),
    ]:
        assert once.low < once.high
        assert five_times.columns("x") == pytest.approx(once.columns("x"))


def test_a_class_from_one_patient_gives_no_interval():
    truth, scores = tied_scores(2)
    patients = [name if positive else "one" for name, positive in zip(each_their_own(60), truth, strict=True)]
    rates = rates_by_patient(truth, scores > 3, patients)
    assert math.isnan(auc(truth, scores, patients).low) and math.isnan(rates["specificity"].low)
    assert rates["sensitivity"].low < rates["sensitivity"].value


def test_bland_altman_gives_the_published_values():
    """Peak expiratory flow by two meters: Bland and Altman, Lancet 1986."""
    wright = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    found = bland_altman([*wright, math.nan], [*mini, 1])
    assert (found.bias.value, found.sd) == pytest.approx((-2.1, 38.8), abs=0.05)
    assert (found.bias.low, found.bias.high) == pytest.approx(stats.ttest_rel(wright, mini).confidence_interval())
    # The paper rounds 1.96 to 2, and the limits' variance to three times that of the bias.
    assert (found.lower_limit.value, found.upper_limit.value) == pytest.approx((-79.7, 75.5), abs=1.7)
    assert found.lower_limit.high - found.lower_limit.low == pytest.approx(114.3 - 45.1, rel=0.01)


def test_percent_differences_are_shares_of_the_mean_and_one_pair_has_no_limits():
    found = bland_altman([110], [90], in_percent=True)
    assert found.bias.value == 20 and math.isnan(found.upper_limit.value)
