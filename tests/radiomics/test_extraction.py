import csv
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nnseg.imaging.image import Image
from nnseg.imaging.io import read_image, read_mask
from nnseg.radiomics import glcm
from nnseg.radiomics.eigenvalues import spectral_radii
from nnseg.radiomics.extraction import extract_features
from nnseg.radiomics.families import FAMILIES
from nnseg.radiomics.mesh import measure_mesh
from nnseg.runtime.errors import NnsegError
from tests.radiomics.makers import SPACING_MM, assert_agrees, lesion, pair, parameters, pyradiomics

FILTERED = {"Original": {}, "LoG": {"sigma": [0.8, 2]}, "Wavelet": {}}
ASKED = {
    "defaults": parameters(),
    "bin width": parameters({"binWidth": 7.3}),
    "bin count": parameters({"binCount": 16}),
    "2D": parameters({"force2D": True}),
    "2D across columns": parameters({"force2D": True, "force2Ddimension": 2}),
    "neighbourhood": parameters({"distances": [1, 2], "gldm_a": 1, "voxelArrayShift": 1000}),
    "normalised": parameters({"normalize": True, "normalizeScale": 100, "removeOutliers": 2}),
    "resampled": parameters({"resampledPixelSpacing": [1, 1, 1]}),
    "resampled in plane": parameters({"resampledPixelSpacing": [2, 2, 0], "interpolator": "sitkLinear"}),
    "resegmented": parameters({"resegmentRange": [-600, 900]}),
    "resegmented to few": parameters({"resegmentRange": [0.6], "resegmentMode": "relative"}),
    "resegmented shape": parameters({"resegmentRange": [-1, 1], "resegmentMode": "sigma", "resegmentShape": True}),
    "filtered": parameters(imageType=FILTERED),
    "filtered after a crop": parameters({"preCrop": True, "padDistance": 2}, imageType=FILTERED),
    "deeper wavelets": parameters(
        {"force2D": True}, imageType={"Wavelet": {"wavelet": "db2", "level": 2, "start_level": 1, "binCount": 8}}
    ),
    "chosen features": parameters(featureClass={"glcm": ["Idm", "Contrast"], "ngtdm": None}),
}


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("name", ASKED)
def test_each_setting_gives_pyradiomics_values(name, dtype):
    image, mask = lesion(dtype=dtype)
    found = extract_features(image, mask, ASKED[name])
    assert_agrees(found, pyradiomics(image, mask, ASKED[name]))
    assert len(found.undefined) < len(found.values) / 10


@pytest.mark.parametrize("name", ["defaults", "resampled", "resampled in plane", "normalised", "resegmented"])
def test_real_scans_give_pyradiomics_values(name, shared_data):
    cases = [
        [shared_data / "radiomics" / f"{case}_{part}.nrrd" for part in ("image", "label")]
        for case in ("brain1", "breast1")
    ]
    nodules = sorted((shared_data / "lung_nodules" / "masks").iterdir())[:: 25 if name == "defaults" else 130]
    for image, mask in [*cases, *((path.parents[1] / "images" / path.name, path) for path in nodules)]:
        assert_agrees(
            extract_features(read_image(image), read_mask(mask), ASKED[name]), pyradiomics(image, mask, ASKED[name])
        )


@pytest.mark.parametrize("corner", [np.s_[1:5, :6, 2:9], np.s_[20:24, 50:56, 41:48], np.s_[-4:, -6:, -7:]])
@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [0.93, 0.93, 1.71]}])
def test_working_near_a_region_equals_working_on_the_whole_scan(corner, setting):
    image, mask = lesion(shape=(41, 101, 90))
    inside = np.zeros(mask.grid.shape, bool)
    inside[corner] = True
    image, mask = pair(image.voxels[0], inside)
    asked = parameters(setting, imageType=FILTERED | {"LoG": {"sigma": [0.8]}}, featureClass={"firstorder": None})
    assert_agrees(extract_features(image, mask, asked), pyradiomics(image, mask, asked))


@given(st.integers(0, 10_000), st.tuples(*[st.integers(1, 6)] * 3), st.floats(0.15, 1))
def test_ragged_little_regions_give_pyradiomics_values(seed, shape, density):
    random = np.random.default_rng(seed)
    inside = np.pad(random.random(shape) < density, 1)
    inside[0, 0, :2] = True
    image, mask = pair(random.integers(-100, 200, inside.shape), inside)
    found, expected = extract_features(image, mask), pyradiomics(image, mask)
    # Where levels are independent in one direction, PyRadiomics' rounding decides whether that direction counts.
    found.undefined["original_glcm_Imc2"] = "not compared"
    assert_agrees(found, {name: 0.0 if math.isnan(value) else value for name, value in expected.items()}, zero=1e-6)


def test_an_image_of_two_slices_is_resampled_as_scipy_does():
    image, mask = lesion(shape=(2, 12, 12), radius=9, dtype=float, spacing_mm=(2.5, 1, 1))
    found = extract_features(image, mask, parameters({"resampledPixelSpacing": [1, 1, 1]})).values
    places = np.meshgrid((np.arange(5) + 0.5) / 2.5 - 0.5, np.arange(12), np.arange(12), indexing="ij")
    expected = ndimage.map_coordinates(image.voxels[0], places, order=3, mode="mirror")
    statistics = [found[f"original_firstorder_{name}"] for name in ("Minimum", "Maximum", "Variance")]
    assert statistics == pytest.approx([expected.min(), expected.max(), expected.var()], rel=1e-7)


def test_every_corner_pattern_has_pyradiomics_mesh():
    asked = parameters(featureClass={"shape": None})
    for corners in itertools.product((0, 1), repeat=8):
        if sum(corners) > 1:
            image, mask = pair(np.zeros((4, 4, 4)), np.pad(np.reshape(corners, (2, 2, 2)), 1))
            found = extract_features(image, mask, asked)
            assert_agrees(found, pyradiomics(image, mask, asked), zero=1e-6)


def test_a_block_has_the_mesh_of_its_geometry():
    mesh = measure_mesh(np.ones((3, 4, 5), bool), spacing_mm=np.ones(3))
    # Each edge loses a prism with legs of half a voxel, and each corner all but 1/48 of its eighth of a voxel.
    assert mesh.volume_mm3 == pytest.approx(60 - 4 * (2 + 3 + 4) / 8 - 8 * (1 / 8 - 1 / 48))
    assert mesh.diameter_mm == pytest.approx(math.hypot(2, 3, 5))
    assert mesh.plane_diameters_mm == pytest.approx([math.hypot(3, 5), math.hypot(2, 5), math.hypot(2, 4)])


IBSI = {
    "shape": """MeshVolume morph_volume VoxelVolume morph_vol_approx SurfaceArea morph_area_mesh SurfaceVolumeRatio
        morph_av Sphericity morph_sphericity Maximum3DDiameter morph_diam MajorAxisLength morph_pca_maj_axis Elongation
        morph_pca_elongation Flatness morph_pca_flatness""",
    "firstorder": """Mean stat_mean Variance stat_var Skewness stat_skew Median stat_median Minimum stat_min
        10Percentile stat_p10 90Percentile stat_p90 Maximum stat_max InterquartileRange stat_iqr Range stat_range
        MeanAbsoluteDeviation stat_mad RobustMeanAbsoluteDeviation stat_rmad Energy stat_energy RootMeanSquared stat_rms
        Entropy ih_entropy Uniformity ih_uniformity""",
    "glcm": """MaximumProbability joint_max JointAverage joint_avg SumSquares joint_var JointEntropy joint_entr
        DifferenceAverage diff_avg DifferenceVariance diff_var DifferenceEntropy diff_entr SumAverage sum_avg SumEntropy
        sum_entr JointEnergy energy Contrast contrast Id inv_diff Idn inv_diff_norm Idm inv_diff_mom Idmn
        inv_diff_mom_norm InverseVariance inv_var Correlation corr Autocorrelation auto_corr ClusterTendency clust_tend
        ClusterShade clust_shade ClusterProminence clust_prom Imc1 info_corr1 Imc2 info_corr2""",
    "ngtdm": "Busyness busyness Coarseness coarseness Complexity complexity Contrast contrast Strength strength",
}
IBSI_IN_ORDER = {
    "glrlm": "glnu glnu_norm gl_var hgre lre lrhge lrlge lgre rl_entr rlnu rlnu_norm r_perc rl_var sre srhge srlge",
    "glszm": "glnu glnu_norm gl_var hgze lze lzhge lzlge lgze zsnu zsnu_norm sze szhge szlge zs_entr z_perc zs_var",
    "gldm": "dc_entr dcnu dcnu_norm dc_var glnu gl_var hgce hde hdhge hdlge lgce lde ldhge ldlge",
}
IBSI_TAGS = {
    "glcm": "cm_{}_3D_avg",
    "glrlm": "rlm_{}_3D_avg",
    "glszm": "szm_{}_3D",
    "gldm": "ngl_{}_3D",
    "ngtdm": "ngt_{}_3D",
}


def test_the_ibsi_phantom_is_within_tolerance(shared_data):
    folder = shared_data / "radiomics"
    with (folder / "ibsi_phantom_values.csv").open(encoding="utf-8-sig") as file:
        published = {row["tag"]: row for row in csv.DictReader(file, delimiter=";")}
    image, mask = read_image(folder / "ibsi_phantom_image.nii.gz"), read_mask(folder / "ibsi_phantom_mask.nii.gz")
    values = extract_features(image, mask, parameters({"binWidth": 1})).values
    tags = {family: zip(text.split()[::2], text.split()[1::2], strict=True) for family, text in IBSI.items()}
    tags |= {family: zip(FAMILIES[family], text.split(), strict=True) for family, text in IBSI_IN_ORDER.items()}
    ours = {
        IBSI_TAGS.get(family, "{}").format(tag): values[f"original_{family}_{name}"]
        for family, pairs in tags.items()
        for name, tag in pairs
    }
    # IBSI takes 3 off the kurtosis, and divides the covariance of the 74 voxels by 73.
    ours["stat_kurt"] = values["original_firstorder_Kurtosis"] - 3
    ours["morph_pca_min_axis"] = values["original_shape_MinorAxisLength"] * math.sqrt(74 / 73)
    ours["morph_pca_least_axis"] = values["original_shape_LeastAxisLength"] * math.sqrt(74 / 73)
    assert len(ours) == 102
    for tag, value in ours.items():
        reference, tolerance = float(published[tag]["reference value"]), float(published[tag]["tolerance"])
        assert float(f"{value:.3g}") == pytest.approx(reference, abs=tolerance + 1e-12), tag


def blanks(found):
    assert {name for name, value in found.values.items() if not math.isfinite(value)} == set(found.undefined)
    return {name.removeprefix("original_") for name in found.undefined}


def marked(where):
    inside = np.zeros((5, 6, 7), bool)
    inside[where] = True
    return pair(np.random.default_rng(0).integers(0, 300, inside.shape), inside)


def test_one_voxel_has_a_size_and_an_intensity_but_no_texture():
    image, mask = marked(np.s_[2, 3, 4])
    found = extract_features(image, mask)
    texture = {f"{family}_{name}" for family in ("glcm", "glrlm", "ngtdm") for name in FAMILIES[family]}
    assert blanks(found) == texture | {
        "shape_Elongation",
        "shape_Flatness",
        "firstorder_Skewness",
        "firstorder_Kurtosis",
    }
    assert found.values["original_firstorder_Mean"] == image.voxels[0, 2, 3, 4]
    assert found.values["original_shape_MeshVolume"] == pytest.approx(math.prod(SPACING_MM) / 6)


@pytest.mark.parametrize("where", [np.s_[2, 3, :], np.s_[2], np.s_[:]], ids=["line", "slice", "whole image"])
def test_a_line_a_slice_and_a_whole_image_have_every_feature(where):
    image, mask = marked(where)
    found = extract_features(image, mask)
    assert not blanks(found)
    with_border = pair(np.pad(image.voxels[0], 1), np.pad(mask.labels, 1))  # PyRadiomics takes no mask without one.
    assert_agrees(found, pyradiomics(*with_border), zero=1e-6)


@pytest.mark.parametrize("setting", [{}, {"binCount": 8}])
def test_constant_intensity_leaves_what_divides_by_its_spread_blank(setting):
    found = extract_features(*pair(np.full((3, 4, 5), 0.1), np.ones((3, 4, 5))), parameters(setting))
    assert blanks(found) == {
        *("firstorder_Skewness", "firstorder_Kurtosis", "glcm_Correlation", "glcm_Imc1", "glcm_MCC"),
        *("ngtdm_Busyness", "ngtdm_Coarseness", "ngtdm_Contrast", "ngtdm_Strength"),
    }
    assert (found.values["original_firstorder_Variance"], found.values["original_glcm_JointEnergy"]) == (0, 1)


def test_voxels_that_never_touch_have_no_neighbour_texture():
    found = extract_features(*marked(np.s_[::2, ::2, ::2]))
    assert blanks(found) == {f"{family}_{name}" for family in ("glcm", "ngtdm") for name in FAMILIES[family]}


@pytest.mark.parametrize("spacing_mm", [50, 1000])
def test_voxels_so_coarse_that_all_miss_the_region_are_refused_with_the_cure(spacing_mm):
    with pytest.raises(NnsegError, match="finer spacing"):
        extract_features(*lesion(), parameters({"resampledPixelSpacing": [spacing_mm] * 3}))


def test_an_empty_resegmentation_leaves_the_shape():
    found = extract_features(*lesion(), parameters({"resegmentRange": [5000]}))
    assert len(blanks(found)) == 107 - len(FAMILIES["shape"])


def test_a_filter_that_does_not_fit_is_blank_and_not_left_out():
    found = extract_features(*lesion(shape=(3, 20, 20)), parameters(imageType={"LoG": {"sigma": [1]}}))
    assert found.undefined["log-sigma-1-0-mm-3D_glcm_Id"] == "the image is too thin for this filter"


def test_nan_outside_the_region_spreads_through_no_filter():
    image, mask = lesion(dtype=np.float32)
    image.voxels[0, 0, 0, :3] = np.nan
    asked = parameters({"normalize": True, "binCount": 16, "resampledPixelSpacing": [1, 1, 1]}, imageType=FILTERED)
    assert not blanks(extract_features(image, mask, asked))


@pytest.mark.parametrize("setting", [{"minimumROIDimensions": 3}, {"minimumROISize": 42}])
def test_a_region_below_the_given_minimum_is_refused_as_in_pyradiomics(setting):
    with pytest.raises(NnsegError, match=next(iter(setting))):
        extract_features(*marked(np.s_[2]), parameters(setting))
    with pytest.raises(ValueError, match=r"too few|too small"):
        pyradiomics(*marked(np.s_[2]), parameters(setting))


@pytest.mark.parametrize("width", [1e-9, 0.01])
def test_too_many_grey_levels_are_refused_with_the_cure(width):
    with pytest.raises(NnsegError, match="--bin-count"):
        extract_features(*lesion(shape=(20, 30, 30), radius=0.9, dtype=float), parameters({"binWidth": width}))


def test_each_channel_is_measured_and_the_shape_once():
    (first, mask), (second, _) = lesion(0), lesion(1)
    both = extract_features(Image(np.concatenate([first.voxels, second.voxels]), first.grid), mask).values
    assert len(both) == 14 + 2 * 93
    assert both["channel1-original_glcm_Id"] == extract_features(second, mask).values["original_glcm_Id"]


def test_directions_in_batches_give_the_same(monkeypatch):
    whole = extract_features(*lesion()).values
    monkeypatch.setattr(glcm, "_MOST_CELLS", 1)
    assert extract_features(*lesion()).values == pytest.approx(whole, rel=1e-9)


@given(st.integers(0, 10_000), st.integers(1, 120), st.sampled_from([0, 1e-9, 1e-6, 1e-3, 0.5]))
def test_spectral_radius_matches_lapack_however_close_the_runner_up(seed, size, gap):
    random = np.random.default_rng(seed)
    eigenvalues = (
        np.r_[1, random.choice([-1, 1]) * (1 - gap), random.uniform(-0.95, 0.95, size)][:size] * random.random()
    )
    rotation = np.linalg.qr(random.normal(size=(size, size)))[0]
    matrix = rotation * eigenvalues @ rotation.T
    assert spectral_radii(matrix[None]) == pytest.approx(np.abs(np.linalg.eigvalsh(matrix)).max(), rel=2e-6)
