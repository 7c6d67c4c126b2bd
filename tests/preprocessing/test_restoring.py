import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg

from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.plans.plan import Label
from nnseg.preprocessing.pipeline import Placement, prepare, prepare_labels
from nnseg.preprocessing.resampling import Resampling
from nnseg.preprocessing.restoring import choose_on_device, resize_logits, restore
from tests.inference.makers import body_scan, small_card, turned

shapes = st.tuples(*[st.integers(1, 14)] * 3)


@given(shapes, shapes, st.sampled_from([None, 0, 1, 2]), st.booleans())
def test_both_paths_choose_from_nnunets_resampled_logits(old, new, coarse_axis, regions):
    labels = [Label(value=value, name="", region=(1, value) if regions else ()) for value in (1, 2, 3)]
    data, backward = small_card(labels=labels).data, Resampling(old, new, coarse_axis)
    logits = np.random.default_rng(0).normal(size=(data.output_count, *old)).cumsum(-1).astype(np.float32)
    resized = resample_data_or_seg(logits, new, False, coarse_axis, 1, coarse_axis is not None)
    expected = np.select(resized[::-1] > 0, [3, 2, 1]) if regions else resized.argmax(0)
    grid, planes = Grid.from_spacing(new, spacing_mm=(1, 1, 1)), torch.from_numpy(logits).movedim(0, -1).contiguous()
    placement = Placement(grid, AxisOrder(), Box((0, 0, 0), new), backward, backward)
    np.testing.assert_array_equal(restore(planes, placement, data, None), expected)
    np.testing.assert_array_equal(choose_on_device(resize_logits(planes, backward.taps()), regions), expected)


def test_labels_land_on_the_prepared_voxels():
    card, scan = small_card(transpose=(2, 0, 1)), turned(body_scan(), AxisOrder((1, 2, 0), (True, False, True)))
    prepared = prepare(scan, card.data, card.configuration)
    labels = prepare_labels(Mask(np.uint8(205) * (scan.voxels[0] > 115), scan.grid), prepared)
    bright = prepared.voxels[0] > (115 - 60) / 50
    assert np.unique(labels).tolist() == [0, 205]
    assert np.sum(bright != (labels == 205)) < 0.05 * bright.sum()
