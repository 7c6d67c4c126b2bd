import numpy as np
import pytest
import torch
from scipy import ndimage

from nnseg.tasks.segmentation.cache import read_block
from nnseg.trainers.augmentation import Augmentation
from nnseg.trainers.geometry import draw_warp
from nnseg.trainers.intensity import blur, vary_intensities

ALWAYS = Augmentation(**{name: 1 for name in Augmentation.model_fields if name.endswith("_chance")})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("patch", [(10, 14, 12), (3, 16, 14), (15, 12)])
def test_a_warped_patch_is_scipys(patch, seed):
    random = np.random.default_rng(seed)
    scan, start = random.random((1, *np.multiply(patch, 2)), np.float32), [1] * len(patch)
    warp = draw_warp(random, patch, ALWAYS, strength=1, mirror_axes=range(len(patch)))
    block, half = torch.from_numpy(read_block(scan, warp.source_box(start))), (np.array(patch) - 1) / 2
    offset = start + half - warp.matrix @ half
    expected = ndimage.affine_transform(scan[0], warp.matrix, offset, patch, order=1, mode="grid-constant")
    np.testing.assert_allclose(warp.apply(block, "bilinear")[0], np.flip(expected, warp.flips), atol=1e-4)


def test_a_flat_patch_keeps_its_slices():
    warp = draw_warp(np.random.default_rng(0), (4, 32, 32), ALWAYS, strength=1, mirror_axes=())
    np.testing.assert_array_equal(warp.matrix[0], [1, 0, 0])


def test_no_strength_changes_nothing():
    random, patch = np.random.default_rng(0), torch.randn(2, 6, 6, 6)
    assert draw_warp(random, (6, 6, 6), ALWAYS, strength=0, mirror_axes=()).matrix is None
    assert torch.equal(vary_intensities(patch, random, ALWAYS, 0), patch)


def test_blur_is_scipys_inside():
    voxels = torch.randn(12, 14, 16)
    expected = ndimage.gaussian_filter(voxels.numpy(), 1.0, truncate=3)
    np.testing.assert_allclose(blur(voxels, 1.0)[3:-3, 3:-3, 3:-3], expected[3:-3, 3:-3, 3:-3], atol=1e-5)


@pytest.mark.parametrize("patch", [torch.zeros(1, 8, 8), torch.linspace(-3, 3, 1024).view(2, 8, 8, 8)])
def test_changed_intensities_are_finite_and_repeatable(patch):
    first, second = (vary_intensities(patch, np.random.default_rng(1), ALWAYS, 1) for _ in range(2))
    assert first.shape == patch.shape and first.isfinite().all()
    assert torch.equal(first, second) and not torch.equal(first, patch)
