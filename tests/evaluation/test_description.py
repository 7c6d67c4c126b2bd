import numpy as np

from nnseg.evaluation.description import describe_numbers


def test_shapiro_wilk_decides_between_mean_and_median():
    # The weights of eleven men in Shapiro and Wilk's paper (Biometrika 1965), which their test finds not normal.
    weights = [148, 154, 158, 160, 161, 162, 166, 170, 182, 195, 236]
    assert describe_numbers("weight", weights, {"men": range(11)}) == [
        {"characteristic": "weight, median (IQR)", "men": "162 (159 to 176)"}
    ]
    (row,) = describe_numbers("weight", weights, {"men": range(8)})
    assert row["men"] == f"{np.mean(weights[:8]):.0f} ± {np.std(weights[:8], ddof=1):.0f}"


def test_one_skewed_cohort_gives_medians_to_all():
    (row,) = describe_numbers("size", [1, 2, 3, 1, 1, 1, 1, 90], {"even": range(3), "skewed": range(3, 8)})
    assert row["even"] == "2.00 (1.50 to 2.50)"
