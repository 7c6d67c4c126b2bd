import numpy as np
import pytest

from nnseg.radiomics.icc import FORMS, form_named, intraclass_correlation
from nnseg.runtime.errors import NnsegError

# Shrout and Fleiss, Psychological Bulletin 1979, 86:420, tables 2 and 4.
JUDGED = np.array([[[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]], float)
PUBLISHED = {"1,1": 0.17, "2,1": 0.29, "3,1": 0.71, "1,k": 0.44, "2,k": 0.62, "3,k": 0.91}


@pytest.mark.parametrize("form", PUBLISHED)
def test_shrout_and_fleiss_example(form):
    assert intraclass_correlation(JUDGED, form_named(form)).value == pytest.approx(PUBLISHED[form], abs=0.005)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pingouin")
@pytest.mark.parametrize(("seed", "cases", "raters", "scale"), [(0, 8, 2, 1e-6), (1, 40, 3, 1.0), (2, 15, 5, 1e9)])
def test_every_form_and_interval_is_pingouins_unrounded_at_any_scale(seed, cases, raters, scale):
    pingouin, pd = pytest.importorskip("pingouin"), pytest.importorskip("pandas")
    random = np.random.default_rng(seed)
    values = (
        random.normal(0, 2, (cases, 1)) + random.normal(size=raters) + random.normal(size=(cases, raters))
    ) * scale
    values[0, 1] = np.nan
    case, rater = np.indices(values.shape).reshape(2, -1)
    table = pd.DataFrame({"case": case, "rater": rater, "value": values.ravel()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(pingouin.options, "round.column.CI95", None)
        expected = pingouin.intraclass_corr(table, "case", "rater", "value", nan_policy="omit").set_index("Type")
    for form in FORMS:
        n, *found = np.ravel(intraclass_correlation(values[None], form))
        assert n == cases - 1
        assert found == pytest.approx([expected.ICC[form], *expected.CI95[form]], rel=1e-7, abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_equal_masks_agree_perfectly_and_a_constant_has_no_icc(form):
    varied = np.repeat([[0.1], [0.7], [0.3], [1.9]], 3, axis=1)
    rounding = 0.3 + np.random.default_rng(0).integers(0, 3, (4, 3)) * 1e-16
    two_cases = np.where([[1], [1], [0], [0]], varied, np.nan)
    found = intraclass_correlation(np.array([varied, rounding, np.zeros((4, 3)), two_cases, varied * np.nan]), form)
    assert found.n.tolist() == [4, 4, 4, 2, 0]
    np.testing.assert_array_equal(found[1:], [[1, np.nan, np.nan, np.nan, np.nan]] * 3)


@pytest.mark.filterwarnings("error")
def test_a_constant_offset_spoils_agreement_but_not_consistency():
    values = np.arange(5.0)[None, :, None] + [0, 2]
    agreement = intraclass_correlation(values, "ICC(A,1)")
    assert agreement.value == pytest.approx(2.5 / (2.5 + 2))
    assert intraclass_correlation(values, "ICC(C,1)").value == 1


def test_raters_who_contradict_each_other_never_look_stable():
    values = np.random.default_rng(0).normal(size=(12, 3, 1)) * [1, -1] + np.random.default_rng(1).normal(
        0, 0.1, (12, 3, 2)
    )
    for form in FORMS:
        assert not (np.array(intraclass_correlation(values, form)[1:]) > 1).any()


def test_an_unknown_form_lists_the_known_ones():
    with pytest.raises(NnsegError, match=r"ICC\(A,1\)"):
        form_named("4,1")
