import numpy as np
import pytest

from nnseg.datasets.layouts import open_dataset
from nnseg.tasks.segmentation.cache import cache_case
from nnseg.tasks.segmentation.sampling import Sampler
from nnseg.trainers.recipe import RECIPES
from tests.inference.makers import small_card
from tests.plans.making import add_case


@pytest.fixture(params=[2, 3])
def sampler(request, tmp_path):
    """One large scan has a speck of label 850, where its intensity is highest. Four others have nothing."""
    card = small_card(axes=request.param, labels=(205, 850))
    for number in range(5):
        mask = np.zeros((90, 90, 40), np.uint16)
        mask[70:72, 10:12, 30] = 850 * (number == 0)
        spacing = (*card.configuration.spacing_mm[::-1], 2.0)[:3]
        add_case(tmp_path, f"c{number}", mask.astype(np.int16) + 1, mask, spacing=spacing)
    cases = open_dataset(tmp_path).found.cases
    cached = [cache_case(case, tmp_path / "cache" / case.name, card.data, card.configuration) for case in cases]
    return Sampler(cached, card.configuration, RECIPES["nnunet"], (), 1, (0, 0))


def test_one_patch_in_a_batch_of_two_shows_a_rare_label_where_the_image_has_it(sampler):
    samples = [sampler.draw(number, augment=False) for number in range(60)]
    marked = [sample for sample in samples if sample.labels.any()]
    assert 30 <= len(marked) <= 35
    assert {sample.case for sample in samples} == {f"c{number}" for number in range(5)}
    for sample in marked:
        assert sample.image.shape[1:] == sampler.configuration.patch_size
        np.testing.assert_array_equal(sample.labels, 2 * (sample.image == sample.image.max()))
    assert len({int(sample.labels.argmax()) for sample in marked}) > 5


def test_a_patch_depends_only_on_its_number(sampler):
    first = sampler.draw(7)
    sampler.draw(3)
    np.testing.assert_array_equal(sampler.draw(7).image, first.image)
