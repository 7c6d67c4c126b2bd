import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.multitest import multipletests

from nnseg.evaluation.readers import Readings, cohen_kappa, compare_readers, holm, mcnemar_p


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_mcnemar_equals_statsmodels(first, second):
    assert mcnemar_p(first, second) == pytest.approx(mcnemar([[5, first], [second, 5]], exact=True).pvalue, rel=1e-9)


def test_holm_equals_statsmodels():
    p_values = np.round(np.random.default_rng(0).random(30) ** 5, 4)
    np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


@given(st.lists(st.integers(1, 60), min_size=4, max_size=4))
def test_kappa_and_its_interval_equal_statsmodels(counts):
    kappa = cohen_kappa(np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts))
    expected = cohens_kappa(np.reshape(counts, (2, 2)))
    assert (kappa.value, kappa.low, kappa.high) == pytest.approx(
        (expected.kappa, max(expected.kappa_low, -1), min(expected.kappa_upp, 1))
    )


@pytest.mark.parametrize("calls", [[], [1, 1], [0, 0]])
def test_kappa_of_one_answer_is_undefined(calls):
    assert math.isnan(cohen_kappa(calls, calls).value)


def test_kappa_against_a_reader_who_never_varies_has_no_interval():
    kappa = cohen_kappa([1, 1, 1, 1], [1, 0, 1, 1])
    assert kappa.value == 0
    assert math.isnan(kappa.low)


def test_each_measure_is_tested_on_its_own_cases_and_corrected_over_its_pairs():
    random = np.random.default_rng(1)
    truth = random.random(200) < 0.6
    calls = {name: truth ^ (random.random(200) < errors) for name, errors in (("a", 0.05), ("b", 0.15), ("c", 0.2))}
    rows = compare_readers(Readings(truth, calls, list(map(str, range(200))))).mcnemar
    for on, chosen in {"accuracy": slice(None), "sensitivity": truth, "specificity": ~truth}.items():
        family, expected = [row for row in rows if row["on"] == on], []
        for row in family:
            first, second = ((calls[row[side]] == truth)[chosen] for side in ("first", "second"))
            expected.append(mcnemar(np.histogram2d(first, second, bins=2, range=[[0, 1]] * 2)[0]).pvalue)
        assert [row["p_value"] for row in family] == pytest.approx(expected)
        assert [row["p_holm"] for row in family] == pytest.approx(multipletests(expected, method="holm")[1])
