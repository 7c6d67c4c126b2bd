import tracemalloc

import numpy as np
import pytest

from nnseg.datasets import neighbours
from nnseg.datasets.neighbours import find_neighbours, signatures
from tests.datasets.pictures import scan_slices


def find(thumbnails, classes):
    return find_neighbours(signatures(np.asarray(thumbnails)), np.asarray(classes), np.arange(len(classes)))


def splits_no_scan(groups, scans):
    return len(set(zip(groups, scans, strict=True))) == len(set(scans))


@pytest.mark.parametrize("lengths", [[6] * 20, [60, 40, 25, 25, 3, 3, 1, 1]])
def test_the_slices_of_each_scan_form_one_group(lengths):
    scans = np.repeat(range(len(lengths)), lengths)
    found = find(np.concatenate([scan_slices(*each) for each in enumerate(lengths)]), scans % 2)
    assert splits_no_scan(found.groups, scans)
    assert len(set(found.groups)) >= 0.7 * len(lengths)


def test_a_scan_with_slices_in_two_classes_stays_together():
    scans = np.repeat(range(12), 8)
    found = find(np.concatenate([scan_slices(seed, 8) for seed in range(12)]), np.arange(len(scans)) // 4 % 2)
    assert splits_no_scan(found.groups, scans)
    assert len(set(found.groups)) == 12


def test_many_copies_do_not_hide_the_next_slice():
    pairs = np.concatenate([scan_slices(seed, 2) for seed in range(8)])
    scans = np.repeat(range(8), 60)
    assert splits_no_scan(find(np.repeat(pairs, 30, axis=0), scans % 2).groups, scans)


def test_a_class_whose_pictures_are_all_alike_is_cut_into_parts():
    noise = np.random.default_rng(0).normal(0, 3, (100, 64, 64))
    classes = np.arange(100) % 2
    found = find((np.stack([scan_slices(kind, 1)[0] for kind in classes]) + noise).clip(0, 255), classes)
    assert found.swallowed == (0, 1)
    assert np.bincount(found.groups).max() <= 5


def test_blank_pictures_upset_nothing():
    found = find(np.zeros((6, 64, 64), np.uint8), [0, 0, 0, 1, 1, 1])
    assert len(set(found.groups)) == 6


def test_memory_grows_only_with_the_count(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_VALUES", 2**16)
    vectors = np.random.default_rng(0).normal(0, 0.04, (3000, 64)).astype(np.float32)
    tracemalloc.start()
    find_neighbours(vectors, np.arange(3000) % 2, np.arange(3000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2
