import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai import metrics as monai
from monai.metrics.utils import get_mask_edges, get_surface_distance
from scipy.spatial import KDTree

from nnseg.datasets.case import Case
from nnseg.evaluation import surfaces
from nnseg.evaluation.nearest import nearest_distances
from nnseg.evaluation.overlap import dice_by_label, overlap_by_label
from nnseg.evaluation.scoring import score_case
from nnseg.evaluation.settings import Metrics
from nnseg.imaging.io import read_mask
from nnseg.runtime.errors import NnsegError
from tests.evaluation.masks import as_mask, blobs, cubes

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def scored(prediction, reference, regions=None, **metrics):
    return score_case(
        Case(name="a"), prediction, prediction, reference, metrics=Metrics(**metrics), regions=regions or {}
    )


def assert_equals_monai(part, prediction, reference, spacing_mm, tolerance_mm=2.0):
    pair = [torch.from_numpy(each)[None, None] for each in (prediction, reference)]
    options = {"include_background": True, "spacing": list(spacing_mm)}
    expected = [
        monai.compute_dice(*pair),
        monai.compute_hausdorff_distance(*pair, percentile=95, **options),
        monai.compute_surface_dice(*pair, [tolerance_mm], **options),
        monai.compute_average_surface_distance(*pair, symmetric=True, **options),
    ]
    found = part.surfaces
    ours = [part.processed.overlap.dice, found.hd95_mm, found.surface_dice, found.mean_surface_distance_mm]
    assert ours == pytest.approx([each.item() for each in expected], rel=1e-5)


@given(seed=st.integers(0, 999), spacing_mm=st.tuples(*[st.sampled_from([0.4, 0.7, 1.0, 2.5, 5.0])] * 3))
def test_labels_and_regions_equal_monai(seed, spacing_mm):
    prediction, reference = blobs(seed), blobs(seed + 1)
    score = scored(as_mask(prediction, spacing_mm), as_mask(reference, spacing_mm), {"core": (2, 3)})
    assert_equals_monai(score.of(seed % 3 + 1), prediction == seed % 3 + 1, reference == seed % 3 + 1, spacing_mm)
    assert_equals_monai(score.of("core"), prediction >= 2, reference >= 2, spacing_mm)


def test_real_organs_equal_monai(shared_data):
    prediction, reference = (read_mask(shared_data / "body_ct" / f"example_seg{end}.nii.gz") for end in ("_fast", ""))
    score = scored(prediction, reference, tolerance_mm=3)
    for label in [label for label in score.structures if score.call(label) and score.has(label)][::4]:
        assert_equals_monai(score.of(label), prediction.labels == label, reference.labels == label, (3, 3, 3), 3)


def test_boundaries_do_not_depend_on_how_a_scan_is_cut_into_slabs(monkeypatch):
    labels = blobs(0, (23, 9, 9), smoothing=3)
    monkeypatch.setattr(surfaces, "_SLAB_VOXELS", 1)
    for label, boundary in surfaces.find_boundaries(labels, image_shape=labels.shape).items():
        edges, _ = get_mask_edges(labels == label, labels == label, crop=False)
        np.testing.assert_array_equal(boundary.indices, np.flatnonzero(edges))


@pytest.mark.parametrize("axis", range(3))
def test_one_slice_is_measured_as_a_picture(axis):
    prediction, reference = (blobs(seed, (40, 50), 3) > 0 for seed in (0, 1))
    spacing_mm = np.insert([0.5, 0.8], axis, 5)
    masks = [as_mask(np.expand_dims(each, axis).astype(np.uint8), spacing_mm) for each in (prediction, reference)]
    assert_equals_monai(scored(*masks).of(1), prediction, reference, (0.5, 0.8))


def test_pooling_hides_a_far_false_positive_and_must_be_asked_for():
    reference, prediction = cubes((1, (0, 0, 0), 6)), cubes((1, (0, 0, 0), 6), (1, (10, 14, 17), 3))
    edges = get_mask_edges(prediction.labels == 1, reference.labels == 1)
    both = [get_surface_distance(*each, spacing=(2, 1, 1)) for each in (edges, edges[::-1])]
    assert (
        scored(prediction, reference, hd95="pooled").of(1).surfaces.hd95_mm
        == np.percentile(np.concatenate(both), 95)
        == 0
    )
    assert scored(prediction, reference).of(1).surfaces.hd95_mm > 15


def test_a_miss_is_infinitely_far_and_an_empty_reference_has_no_score():
    score = scored(cubes((2, (1, 1, 1), 3)), cubes((1, (1, 1, 1), 3)))
    assert (score.of(1).processed.overlap.dice, score.of(1).surfaces.hd95_mm) == (0, math.inf)
    assert math.isnan(score.of(2).processed.overlap.dice) and math.isnan(score.of(2).surfaces.hd95_mm)


@given(seed=st.integers(0, 999), count=st.integers(1, 3000), side=st.sampled_from([1, 3, 40, 10_000]))
def test_nearest_distances_equal_scipy(seed, count, side):
    queries, targets = np.random.default_rng(seed).integers(side, size=(2, count, 3)) * [5, 0.7, 0.7]
    np.testing.assert_allclose(nearest_distances(queries + 0.3, targets), KDTree(targets).query(queries + 0.3)[0])


def test_overlap_takes_any_label_numbers_across_chunks():
    numbers = np.array([0, 205, 70_000, 2**31 - 1], np.uint32)
    prediction, reference = (numbers[blobs(seed, (20, 30, 30))].repeat(40, axis=2) for seed in (0, 1))
    expected = {
        label: 2
        * np.sum((prediction == label) & (reference == label))
        / np.sum([prediction == label, reference == label])
        for label in numbers[1:].tolist()
    }
    assert dice_by_label(prediction, reference) == pytest.approx(expected)


def test_an_image_given_as_a_mask_is_refused():
    with pytest.raises(NnsegError, match="not an image"):
        overlap_by_label(np.arange(5000), np.zeros(5000, int))
