import numpy as np

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.inference.batch.measuring import measure


def mask_of(labels):
    return Mask(labels, Grid.from_spacing(labels.shape, spacing_mm=(2, 1, 1)), {1: "one", 2: "two"})


def test_the_largest_of_very_many_lesions_are_listed_and_all_are_counted():
    labels = np.zeros((3, 80, 80), np.uint8)
    labels[0, ::2, ::2] = 1
    labels[2, :3, :3] = 1
    measures = measure(mask_of(labels))
    assert (measures.lesion_count, len(measures.lesions), measures.lesions[0].voxels) == (1601, 1000, 9)
    assert measures.volumes_mm3 == {1: 2 * 1609, 2: 0}
    assert "1,000 of its 1,601" in measures.notes[0]


def test_a_mask_of_noise_gets_volumes_and_a_note():
    labels = np.random.default_rng(0).integers(0, 3, (16, 512, 512), np.uint8)
    measures = measure(mask_of(labels))
    assert (measures.lesion_count, measures.lesions) == (None, ())
    assert measures.volumes_mm3 == {label: 2 * np.sum(labels == label) for label in (1, 2)}
    assert "speckled" in measures.notes[0]
