import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from nnseg.evaluation.classes.calibration import reliability
from nnseg.evaluation.classes.calls import Calls, positive_class
from nnseg.evaluation.classes.metrics import measure, score_calls
from nnseg.runtime.errors import NnsegError


def random_calls(class_count, *, cases=90, per_patient=1, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(class_count, size=cases)
    chances = np.exp(random.normal(size=(cases, class_count)) + 1.5 * np.eye(class_count)[truth])
    calls = Calls.of("abcde"[:class_count], truth, chances / chances.sum(axis=1, keepdims=True), range(cases))
    return calls.subset(np.repeat(np.arange(cases), per_patient))


def values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_metrics_match_scikit_learn(class_count):
    calls, positive = random_calls(class_count), 1 if class_count == 2 else None
    truth, called, chances = calls.truth, calls.predicted, calls.probabilities
    scores = score_calls(calls, positive)
    average, ranked = ("binary", chances[:, 1]) if positive else ("macro", chances)
    precision, sensitivity, f1, _ = metrics.precision_recall_fscore_support(truth, called, average=average)
    cells = metrics.multilabel_confusion_matrix(truth, called)
    specificities = cells[:, 0, 0] / cells[:, 0].sum(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "precision": precision,
        "sensitivity": sensitivity,
        "specificity": specificities[1] if positive else specificities.mean(),
        "f1": f1,
        "mcc": metrics.matthews_corrcoef(truth, called),
    }
    assert measure(calls, positive) == pytest.approx(expected)
    expected["auc"] = metrics.roc_auc_score(truth, ranked, multi_class="ovr")
    expected["brier"] = metrics.brier_score_loss(truth, ranked)
    assert {name: scores.overall[name].value for name in expected} == pytest.approx(expected)
    assert [each["f1"].value for each in scores.by_class] == pytest.approx(
        metrics.f1_score(truth, called, average=None)
    )
    assert calls.confusion()[:, :-1].tolist() == metrics.confusion_matrix(truth, called).tolist()


def test_calibration_matches_scikit_learn():
    calls = random_calls(3)
    confidence, right = calls.probabilities.max(axis=1), calls.predicted == calls.truth
    observed, stated = calibration_curve(right, confidence, n_bins=10)
    curve = reliability(confidence, right)
    np.testing.assert_allclose([curve.observed, curve.stated], [observed, stated])
    ece = np.average(abs(observed - stated), weights=curve.counts)
    assert score_calls(calls, None).overall["ece"].value == pytest.approx(ece)


def test_a_case_with_no_call_is_wrong_and_never_a_true_negative():
    chances = [[1, 0], [1, 0], [math.nan] * 2, [0, 1], [0, 1], [0, 1], [math.nan] * 2]
    calls = Calls.of("ab", [0, 0, 0, 1, 1, 1, 1], chances, range(7))
    found = values(score_calls(calls, 1).overall)
    assert [found[name] for name in ("accuracy", "sensitivity", "specificity", "precision")] == [5 / 7, 3 / 4, 2 / 3, 1]
    assert found["mcc"] == pytest.approx(metrics.matthews_corrcoef(calls.truth, calls.predicted))
    assert calls.confusion().tolist() == [[2, 0, 1], [0, 3, 1]]


def test_more_slices_of_the_same_patients_do_not_narrow_the_intervals():
    once, tenfold = (score_calls(random_calls(2, per_patient=count), 1).overall for count in (1, 10))
    right = round(90 * once["accuracy"].value)
    assert (once["accuracy"].low, once["accuracy"].high) == pytest.approx(
        proportion_confint(right, 90, method="wilson")
    )
    for name in ("accuracy", "mcc", "auc", "brier"):
        assert tenfold[name].high - tenfold[name].low == pytest.approx(once[name].high - once[name].low, rel=0.15)


def test_perfect_calls_on_few_patients_are_not_certain():
    truth = np.repeat([0, 0, 0, 1, 1, 1], 20)
    overall = score_calls(Calls.of("ab", truth, np.eye(2)[truth], np.arange(120) // 20), 1).overall
    assert overall["accuracy"].low == pytest.approx(proportion_confint(6, 6, method="wilson")[0])
    assert overall["mcc"].value == 1 and math.isnan(overall["mcc"].low)


def test_one_true_class_leaves_undefined_what_needs_two():
    found = values(score_calls(Calls.of("abc", [0, 0, 0], np.eye(3)[[0, 0, 1]], range(3)), None).overall)
    assert found["sensitivity"] == found["accuracy"] == pytest.approx(2 / 3)
    assert all(math.isnan(found[name]) for name in ("specificity", "mcc", "auc"))


def test_the_positive_class_can_be_named():
    assert positive_class(["Normal", "Tumor"], "normal") == 0
    assert positive_class(["glioma", "no_tumor"]) == 0
    assert positive_class(["cyst", "nodule"]) == 1
    with pytest.raises(NnsegError, match="Choose one of a, b"):
        positive_class(["a", "b"], "c")


def test_two_patients_give_no_resampled_interval():
    overall = score_calls(Calls.of("ab", [0, 0, 1, 1] * 2, np.eye(2)[[0, 1, 1, 0, 0, 0, 1, 0]], "ppppqqqq"), 1).overall
    assert overall["accuracy"].value == 5 / 8
    assert all(math.isnan(overall[name].low) for name in ("accuracy", "f1", "mcc", "auc", "brier"))
