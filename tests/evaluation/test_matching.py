import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nnseg.evaluation import matching
from nnseg.evaluation.matching import LesionMap, froc_curve, match_lesions
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.errors import NnsegError
from tests.evaluation.masks import as_mask, blobs, cubes


def matched(prediction, reference, min_iou=0.1):
    return match_lesions(LesionMap.of(prediction, "a"), LesionMap.of(reference, "a"), min_iou=min_iou)


def specks(seed):
    return as_mask((blobs(seed, smoothing=0.8) == 3).astype(np.uint8))


@given(seed=st.integers(0, 999))
def test_overlaps_equal_those_of_scipy_components(seed):
    reference = specks(seed)
    prediction = as_mask(np.roll(reference.labels, 1, axis=seed % 3))
    (own, own_count), (other, other_count) = (
        ndimage.label(m.labels, np.ones((3, 3, 3))) for m in (prediction, reference)
    )
    table = np.zeros((own_count + 1, other_count + 1))
    np.add.at(table, (own, other), 1)
    ious = (table / (table.sum(0) + table.sum(1, keepdims=True) - table))[1:, 1:]
    # Above one half a match is unique, so no rule of choice matters.
    found = matched(prediction, reference, 0.501)
    assert len(found) == own_count
    assert sorted(each.iou for each in found if each.match) == pytest.approx(sorted(ious[ious > 0.501]))


def test_one_blob_finds_one_lesion_and_a_second_piece_is_false():
    two, one = cubes((1, (0, 0, 0), 3), (1, (0, 0, 4), 2)), cubes((1, (0, 0, 0), 6))
    assert [each.match.voxels for each in matched(one, two, 0)] == [27]
    assert [bool(each.match) for each in matched(two, one, 0)] == [True, False]


def test_a_graze_or_another_label_finds_nothing():
    reference = cubes((1, (0, 0, 0), 4))
    assert not matched(cubes((1, (3, 3, 3), 4)), reference)[0].match
    assert matched(cubes((1, (3, 3, 3), 4)), reference, 0)[0].iou == 1 / 127
    assert not matched(cubes((2, (0, 0, 0), 4)), reference)[0].match


def test_each_froc_point_is_what_the_filter_gives_at_that_volume():
    reference = specks(0)
    prediction = as_mask(np.roll(reference.labels, 1, axis=2))
    found = matched(prediction, reference)
    curve = froc_curve(
        [c.lesion.volume_mm3 for c in found], [bool(c.match) for c in found], reference_count=50, scan_count=2
    )
    assert len(curve.thresholds_mm3) > 5
    for cut, rate, sensitivity in zip(
        curve.thresholds_mm3, curve.false_positives_per_scan, curve.sensitivities, strict=True
    ):
        hits = [bool(c.match) for c in matched(Steps(min_volume_mm3=cut, per="lesion").apply(prediction), reference)]
        assert (rate, sensitivity) == (hits.count(False) / 2, hits.count(True) / 50)


def test_the_froc_score_averages_seven_rates():
    curve = froc_curve([9, 8, 7], [True, False, True], reference_count=2, scan_count=1)
    assert curve.score == pytest.approx((3 * 0.5 + 4 * 1) / 7)


def test_too_many_pieces_are_refused(monkeypatch):
    monkeypatch.setattr(matching, "MAX_LESIONS", 3)
    with pytest.raises(NnsegError, match="separate pieces"):
        LesionMap.of(specks(0), "a")
