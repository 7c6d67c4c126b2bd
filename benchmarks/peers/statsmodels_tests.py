"""McNemar's tests, Holm's correction and kappa with pandas and statsmodels."""

import itertools

import numpy as np
import pandas as pd
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.multitest import multipletests


def count(one: pd.Series, two: pd.Series) -> np.ndarray:
    return np.bincount(2 * one.to_numpy() + two.to_numpy(), minlength=4).reshape(2, 2)


def main(path: str) -> None:
    table = pd.read_csv(path, index_col="case")
    truth = table.pop("truth")
    pairs = list(itertools.combinations(table, 2))
    for chosen in (truth >= 0, truth == 1, truth == 0):
        right = table.eq(truth, axis=0)[chosen]
        print(multipletests([mcnemar(count(right[a], right[b])).pvalue for a, b in pairs], method="holm")[1])
    print([cohens_kappa(count(table[a], table[b])).kappa for a, b in pairs])
