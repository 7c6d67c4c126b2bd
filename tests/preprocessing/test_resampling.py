import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

from nnseg.preprocessing.label_kernels import resize_labels
from nnseg.preprocessing.resampling import Resampling, find_coarse_axis

shapes = st.tuples(*[st.integers(1, 20)] * 3)
spacings = st.tuples(*[st.sampled_from([0.7, 1.0, 2.1, 5.0])] * 3)


@given(shapes, shapes, spacings, spacings)
@example((70, 90, 3), (101, 37, 80), (1, 1, 1), (1, 1, 1))
def test_cubic_resampling_equals_nnunets(old, new, old_mm, new_mm):
    volume = np.random.default_rng(0).normal(size=old).astype(np.float32)
    expected = resample_data_or_seg_to_shape(volume[None], new, old_mm, new_mm, force_separate_z=None)[0]
    resized = Resampling(old, new, find_coarse_axis(old_mm, new_mm)).cubic(volume, np.array)
    np.testing.assert_allclose(resized, expected, atol=2e-5)


@given(shapes, shapes, spacings, spacings)
def test_label_resampling_equals_nnunets_but_for_ties(old, new, old_mm, new_mm):
    old, new = tuple(2 * size for size in old), tuple(2 * size + 1 for size in new)
    labels = np.random.default_rng(0).choice(np.array([0, 7, 205], np.uint8), old)
    expected = resample_data_or_seg_to_shape(labels[None], new, old_mm, new_mm, True, 1, force_separate_z=None)[0]
    resized = np.empty(new, np.uint8)
    resize_labels(labels, *Resampling(old, new, find_coarse_axis(old_mm, new_mm)).taps(), resized)
    assert (resized != expected).sum() <= 2 + 0.02 * resized.size
