import numpy as np

from nnseg.datasets.layouts import open_dataset
from nnseg.datasets.phantoms import SITES, write_cohort
from nnseg.runtime.hashing import hash_files


def test_the_cohort_is_ct_with_true_statuses_and_look_alikes(tmp_path):
    found = open_dataset(write_cohort(tmp_path, count=15, seed=0)).found
    assert not found.failures
    assert {case.site for case in found.cases} == set(SITES)
    look_alikes, thicknesses = 0, set()
    for case in found.cases:
        image = case.read_image()
        hu, labels = image.voxels[0], case.read_mask(image.grid).labels
        thicknesses.add(image.grid.spacing_mm[0])
        assert -1024 <= hu.min() < -950
        assert labels.any() == (case.status == "positive")
        if labels.any():
            assert 60 < np.median(hu[labels > 0]) < 120
        else:
            middle = hu[:, 22:29, 22:30]
            look_alikes += np.count_nonzero((middle > 70) & (middle < 120)) * image.grid.voxel_volume_mm3 > 600
    assert look_alikes >= 3
    assert thicknesses == {1, 5}


def test_the_seed_decides_every_byte(tmp_path):
    tables = [write_cohort(tmp_path / str(at), count=2, seed=seed) for at, seed in enumerate((3, 3, 4))]
    one, same, other = (hash_files(sorted(table.parent.rglob("*.*"))) for table in tables)
    assert one == same != other
