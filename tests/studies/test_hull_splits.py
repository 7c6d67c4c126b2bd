from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from nnseg.datasets.case import Case
from nnseg.runtime.errors import NnsegError
from nnseg.studies.hulls.noise import add_noise
from nnseg.studies.hulls.splits import draw_splits


def mice(subjects=4, cohort="train"):
    return [
        Case(name=f"{cohort}-{group}{subject}-{tile}", patient=f"{cohort}-{group}{subject}", group=group, cohort=cohort)
        for group in ("normal", "DN", "NEP25")
        for subject in range(subjects)
        for tile in range(8)
    ]


def drawn(cases, validation_share=0, seed=0):
    return draw_splits(cases, "ABCD", test_share=0.3, validation_share=validation_share, seed=seed)


@pytest.mark.parametrize(("split", "subjects", "tiles"), [("A", 2, 8), ("B", 4, 4), ("C", 2, 4), ("D", 4, 2)])
def test_each_split_takes_its_share_of_each_groups_subjects_and_of_each_subjects_pictures(split, subjects, tiles):
    draw = drawn(mice() + mice(1, "test"))
    counts = Counter((case.group, case.patient) for case in draw.splits[split])
    assert set(counts.values()) == {tiles}
    assert Counter(group for group, _ in counts) == dict.fromkeys(("normal", "DN", "NEP25"), subjects)
    assert draw.test == mice(1, "test")


def test_with_no_cohorts_whole_subjects_of_every_group_are_held_out():
    draw = drawn(mice(7), validation_share=0.2)
    test, validation, pool = ({case.patient for case in cases} for cases in (draw.test, draw.validation, draw.pool))
    assert (len(test), len(validation), len(pool), len(test | validation | pool)) == (6, 3, 12, 21)
    assert len({case.group for case in draw.validation}) == 3
    assert {case.patient for cases in draw.splits.values() for case in cases} == pool


def test_the_draw_follows_the_seed_and_not_the_rows_order_and_both_protocols_share_a_test_set():
    def names(cases):
        return {case.name for case in cases}

    first, backwards, other = drawn(mice(7)), drawn(mice(7)[::-1]), drawn(mice(7), seed=1)
    assert names(first.splits["C"]) == names(backwards.splits["C"]) != names(other.splits["C"])
    assert names(first.splits["C"]) == names(first.splits["A"]) & names(first.splits["B"])
    assert first.test == drawn(mice(7), validation_share=0.2).test


def test_pictures_with_no_patient_are_still_halved_and_quartered():
    draw = drawn([Case(name=str(number)) for number in range(23)])
    assert [len(cases) for cases in (draw.test, *draw.splits.values())] == [7, 8, 8, 4, 4]


def test_a_patient_in_two_groups_and_groups_with_no_subject_to_spare_are_refused():
    with pytest.raises(NnsegError, match="train-normal0 is in more than one group"):
        drawn([*mice(), replace(mice()[0], name="odd", group="DN")])
    with pytest.raises(NnsegError, match="No group has a subject to spare"):
        drawn(mice(1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_noise_is_measured_from_black_to_white_and_clipped(dtype):
    white, random = np.iinfo(dtype).max, np.random.default_rng(0)
    grey, bright = (add_noise(np.full(100_000, level, dtype), 0.28, random) / white for level in (white // 2, white))
    assert np.quantile(grey, 0.8413) - np.median(grey) == pytest.approx(0.28, abs=0.01)
    assert (bright == 1).mean() == pytest.approx(0.5, abs=0.01)
