import json
import sys

import numpy as np
import pytest

from nnseg.radiomics.delegation import require_pyradiomics
from nnseg.radiomics.extraction import extract_features
from nnseg.radiomics.options import FeatureOptions
from nnseg.radiomics.parameters import Settings
from nnseg.runtime.errors import NnsegError
from tests.radiomics.makers import assert_agrees, lesion, pair, parameters, pyradiomics

AS_PEOPLE_WRITE_IT = """\ufeff# Größe
setting:
  binWidth: 1e1
  interpolator: 'sitkBSpline'  # The default
  resampledPixelSpacing:
  weightingNorm:
  correctMask: yes
imageType:
  Original:
  LoG: {sigma: [1, 2.5], binWidth: 5}
featureClass:
  shape:
  firstorder: []
  glcm:
    - 'Idm'
"""


def read(tmp_path, text, **options):
    (tmp_path / "p.yaml").write_text(text, encoding="utf-8")
    return FeatureOptions(params=tmp_path / "p.yaml", **options).parameters()


def test_a_file_as_people_write_it(tmp_path):
    asked = read(tmp_path, AS_PEOPLE_WRITE_IT)
    assert [asked.settings_of(name).bin_width for name in asked.image_type] == [10, 5]
    assert asked.setting.correct_mask
    assert not asked.beyond_engine()
    assert {family: len(names) for family, names in asked.features().items()} == {
        "shape": 14,
        "firstorder": 18,
        "glcm": 1,
    }
    assert read(tmp_path, json.dumps(asked.as_file())).as_file() == asked.as_file()


def test_options_overrule_the_file_under_every_image_type(tmp_path):
    asked = read(
        tmp_path, "setting: {binCount: 8}\nimageType: {LoG: {sigma: [1], binCount: 4}}", bin_width=3, wavelet=True
    )
    assert [(each.bin_width, each.bin_count) for each in map(asked.settings_of, ("LoG", "Wavelet"))] == [(3, None)] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setting: {binwidth: 5}", "binwidth: PyRadiomics has no such key"),
        ("setting: {binWdith: }", "binWdith: PyRadiomics has no such key"),
        ("settings: {binWidth: 5}", "settings: PyRadiomics has no such key"),
        ("setting: {binWidth: -5}", "greater than 0"),
        ("setting: {binWidth: 5, binWidth: 9}", "duplicate key"),
        ("setting: {wavelet: coiff}", "discrete wavelet"),
        ("imageType: {LoG: {}}", "sigma"),
        ("imageType: {Original: {normalize: true}}", "normalize cannot differ"),
        ("featureClass: {shape2D: }", "force2D"),
        ("voxelSetting: {kernelRadius: 2}", "feature maps"),
        ("setting: [", "not plain YAML"),
        ("- a list", "dictionary"),
        ("# Nothing but a comment.", "it is empty"),
        ("setting: {resampledPixelSpacing: [1.0e+308, 1, 1]}", "resampledPixelSpacing"),
    ],
)
def test_what_would_be_ignored_is_refused(tmp_path, text, cause):
    with pytest.raises(NnsegError, match=rf"p\.yaml: .*{cause}"):
        read(tmp_path, text)


def test_a_file_runs_no_code(tmp_path):
    with pytest.raises(NnsegError, match="not plain YAML"):
        read(tmp_path, f"setting: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()


def test_every_setting_of_pyradiomics_is_known():
    from ruamel.yaml import YAML

    with open(pytest.importorskip("radiomics").getParameterValidationFiles()[0]) as file:  # noqa: PTH123
        schema = YAML(typ="safe").load(file)
    assert set(Settings().model_dump()) == set(schema["mapping"]["setting"]["mapping"])


BEYOND = [
    parameters({"weightingNorm": "euclidean", "binWidth": 10}),
    parameters({"symmetricalGLCM": False, "normalize": True, "binCount": 8}),
    parameters(imageType={"Original": {}, "Square": {"binCount": 8}, "Gradient": {}}),
    parameters(featureClass={"shape": ["Compactness2", "Sphericity"], "firstorder": ["StandardDeviation"]}),
]


@pytest.mark.parametrize("asked", BEYOND)
def test_pyradiomics_does_what_the_engine_lacks(asked):
    expected = pyradiomics(*lesion(), asked)
    assert_agrees(extract_features(*lesion(), asked), expected)


@pytest.mark.parametrize("asked", BEYOND)
def test_without_pyradiomics_the_message_says_how_to_install_it(asked, monkeypatch):
    monkeypatch.setitem(sys.modules, "radiomics.featureextractor", None)
    with pytest.raises(NnsegError, match="pip install --no-build-isolation pyradiomics"):
        require_pyradiomics(asked, "p.yaml")


def test_a_misspelt_feature_is_refused():
    pytest.importorskip("radiomics")
    with pytest.raises(NnsegError, match="no feature Contrats"):
        require_pyradiomics(parameters(featureClass={"glcm": ["Contrats"]}), "p.yaml")


def test_pyradiomics_arbitrary_numbers_are_blank_too():
    pytest.importorskip("radiomics")
    found = extract_features(
        *pair(np.full((3, 4, 5), 70), np.indices((3, 4, 5))[0] > 0), parameters(imageType={"Square": {}})
    )
    assert {"square_firstorder_Skewness", "square_ngtdm_Coarseness", "square_glcm_MCC"} <= set(found.undefined)
