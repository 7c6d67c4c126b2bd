"""The interpreter must give what the compiled kernels give. Other tests hold those to their oracles."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial import KDTree

from nnseg.evaluation.nearest import nearest_distances
from nnseg.imaging.io import write_image, write_mask
from nnseg.imaging.runs import paint_runs
from nnseg.postprocessing.steps import Steps
from nnseg.radiomics.extraction import extract_features
from nnseg.runtime import kernels
from tests.postprocessing.masks import as_mask, noise
from tests.radiomics.makers import lesion, parameters

WITHOUT_NUMBA = """
import sys
from nnseg.cli.app import run
for line in sys.argv[1:]:
    assert run(line.split()) == 0, line
    assert not {"numba", "pandas", "torch"} & set(sys.modules), line
"""


@pytest.fixture
def fresh_process(monkeypatch):
    for name, value in {"_left_ns": 1000, "_is_job_small": False, "_is_numba_loaded": False}.items():
        monkeypatch.setattr(kernels, name, value)


def run_by(is_interpreted, work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_left_ns", math.inf if is_interpreted else 0)
        patch.setattr(kernels, "_is_job_small", True)
        if is_interpreted:
            patch.setattr(kernels, "_is_numba_loaded", False)
        return work()


@pytest.mark.parametrize(("density", "values"), [(0.1, (1,)), (0.25, (3, 850)), (0.7, (2**31 - 1,))])
@pytest.mark.parametrize(
    "steps",
    [
        Steps(min_volume_mm3=4, per="lesion", convex_hull=True),
        Steps(convex_hull=True, hull_by_slice=True, hull_min_solidity=0.6),
        Steps(keep_largest=True, fill_holes=True),
    ],
)
def test_the_interpreter_post_processes_alike(steps, density, values):
    mask = as_mask(noise(0, (9, 12, 14), density, values))
    np.testing.assert_array_equal(*(run_by(way, lambda: steps.apply(mask).labels) for way in (True, False)))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("setting", [{}, {"binWidth": 9, "distances": [1, 2], "gldm_a": 2}, {"force2D": True}])
def test_the_interpreter_finds_the_same_features(setting, dtype):
    inputs = *lesion(shape=(7, 11, 12), radius=0.4, dtype=dtype), parameters(setting)
    interpreted, compiled = (run_by(way, lambda: extract_features(*inputs).values) for way in (True, False))
    assert interpreted == pytest.approx(compiled, rel=1e-10)


def test_distances_without_numba_are_scipys_far_from_the_origin_too():
    queries, targets = np.random.default_rng(0).integers(0, 40, (2, 700, 3)) * (2.5, 0.7, 0.7) + 1e6
    found = run_by(True, lambda: nearest_distances(queries, targets))
    np.testing.assert_allclose(found, KDTree(targets).query(queries)[0], atol=1e-9)


def test_the_interpreter_takes_arrays_whose_byte_order_is_spelled_out():
    canvas = np.zeros((1, 1, 3), np.dtype(np.uint16).newbyteorder(sys.byteorder))
    run_by(True, lambda: paint_runs(canvas, np.array([[0, 0, 1, 3]], np.int32), 850))
    assert canvas.tolist() == [[[0, 850, 850]]]


def test_only_a_job_of_few_cases_is_interpreted_and_only_for_a_while(fresh_process):
    assert not kernels.spares_numba(lambda: 1)
    kernels.expect_cases(100)
    assert not kernels.spares_numba(lambda: 1)
    answers = []
    for _ in range(4):
        kernels.expect_cases(1)
        answers.append(kernels.spares_numba(lambda: 400))
    assert answers == [True, True, False, False]


def test_commands_on_one_small_file_load_neither_numba_nor_pandas_nor_torch(tmp_path):
    image, mask = lesion(0)
    write_image(image, tmp_path / "images" / "a.nii.gz")
    write_mask(mask, tmp_path / "true" / "a.nii.gz")
    write_mask(lesion(1)[1], tmp_path / "found" / "a.nii.gz")
    lines = [
        "evaluate found true -o scores",
        "tune found true -o steps.json",
        "postprocess found -o filled --min-volume 5 --per lesion --convex-hull",
        "radiomics images true -o features",
    ]
    subprocess.run([sys.executable, "-c", WITHOUT_NUMBA, *lines], cwd=tmp_path, check=True)
