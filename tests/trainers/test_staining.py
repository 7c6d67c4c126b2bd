import numpy as np
import torch
from skimage.color import rgb_from_hed

from nnseg.trainers.augmentation import Augmentation
from nnseg.trainers.staining import restaining, tinting, vary_colours


def test_restaining_scales_each_of_scikit_images_stains_alone():
    gains = np.array([1.2, 0.7, 1.0])
    np.testing.assert_allclose(rgb_from_hed @ restaining(gains).T, gains[:, None] * rgb_from_hed, atol=1e-9)


def test_tinting_spares_greys_and_a_third_of_a_turn_swaps_the_colours():
    np.testing.assert_allclose(tinting(35, 0.6) @ np.ones(3), 1)
    np.testing.assert_allclose(tinting(120, 1) @ [1, 0, 0], [0, 1, 0], atol=1e-9)


def test_colours_change_repeatably_and_only_with_strength():
    patch, always = torch.randn(3, 8, 9).flip(1), Augmentation(stain_chance=1, hue_chance=1)
    first, second, none = (vary_colours(patch, np.random.default_rng(0), always, each) for each in (1, 1, 0))
    assert torch.equal(first, second) and not torch.allclose(first, patch) and torch.equal(none, patch)
