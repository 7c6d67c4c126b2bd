"""The fingerprint, the modality and the audit: all that comes before the planner."""

import itertools
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from nnseg.datasets.cohorts import CohortRule, assign_cohorts
from nnseg.datasets.layouts import open_dataset
from nnseg.plans.planning import examine
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.progress import ignore_progress
from tests.plans.making import add_case, make_folder, make_nnunet, make_table, save, scan


def examined(path, modalities=()):
    dataset = open_dataset(path)
    dataset = replace(dataset, found=assign_cohorts(dataset.found, CohortRule()))
    return examine(dataset, modalities=modalities, on_progress=ignore_progress)


def failures(result):
    return {failure.case: failure.message for failure in result.failures}


def test_the_fingerprint_equals_nnunets_up_to_sampling(tmp_path):
    from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
    from nnunetv2.imageio.nibabel_reader_writer import NibabelIOWithReorient

    expected = []
    for number in range(4):
        voxels, mask = scan(number, shape=(40, 36, 30), label=int(number > 0))
        mask[10 : 10 + 8 * number, 4:30, 4:26] = 2
        padding = [(number, 3), (0, 2 * number), (1, 0)]
        voxels, mask = np.pad(voxels * (1 + number / 3), padding), np.pad(mask, padding)
        add_case(tmp_path, f"c{number}", voxels, mask, spacing=(-0.7, 0.8 + number / 10, 2.5))
        image, label = (str(tmp_path / folder / f"c{number}.nii.gz") for folder in ("images", "masks"))
        expected.append(DatasetFingerprintExtractor.analyze_case([image], label, NibabelIOWithReorient, 300_000))
    shapes, spacings, samples, _, kept = zip(*expected, strict=True)
    fingerprint = examined(tmp_path).fingerprint
    assert fingerprint.shapes_after_crop == shapes
    np.testing.assert_allclose(fingerprint.spacings, spacings)
    assert fingerprint.median_relative_size_after_cropping == np.median(kept)
    pooled = np.concatenate([sample[0] for sample in samples])
    low, median, high = np.percentile(pooled, [0.5, 50, 99.5])
    statistics = {"mean": pooled.mean(), "std": pooled.std(), "min": pooled.min(), "max": pooled.max()}
    statistics |= {"percentile_00_5": low, "median": median, "percentile_99_5": high}
    own = fingerprint.foreground_intensity_properties_per_channel["0"].model_dump()
    assert own == pytest.approx(statistics, rel=0.01)


def test_all_48_axis_layouts_are_one_scan_with_one_fingerprint(tmp_path):
    voxels, mask = (np.pad(each, [(2, 0), (0, 1), (0, 0)]) for each in scan(0))
    layouts = itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
    for number, (axes, flips) in enumerate(layouts):
        for folder, array in (("images", voxels.astype("f4" if number % 2 else "i2")), ("masks", mask)):
            (tmp_path / folder).mkdir(exist_ok=True)
            turned = nib.Nifti1Image(array, np.diag([0.7, 0.9, 2.5, 1])).as_reoriented(np.transpose([axes, flips]))
            nib.save(turned, tmp_path / folder / f"c{number}.nii")
    result = examined(tmp_path)
    assert (len(result.surveys), set(result.patients.numbers.values())) == (48, {1})
    assert set(result.fingerprint.shapes_after_crop) == {(12, 18, 20)}
    assert len(set(result.fingerprint.spacings)) == len({each.foreground[0].variance for each in result.surveys}) == 1


def test_nan_voxels_stay_out_of_the_statistics_and_only_nan_fails(tmp_path):
    voxels, mask = scan(0)
    spoiled = voxels.astype(np.float32)
    spoiled[6, 5, 4:7] = np.nan, np.inf, -np.inf
    add_case(tmp_path, "some", spoiled, mask)
    add_case(tmp_path, "all", spoiled * np.nan, mask)
    result = examined(tmp_path)
    inside = result.fingerprint.foreground_intensity_properties_per_channel["0"]
    finite = spoiled[(mask > 0) & np.isfinite(spoiled)]
    assert (inside.min, inside.mean) == (finite.min(), pytest.approx(finite.mean()))
    assert "every voxel is NaN" in failures(result)["all"]
    assert any("3 NaN" in finding.detail for finding in result.findings)


def test_bad_cases_are_all_named_and_left_out(tmp_path):
    make_folder(tmp_path, 4)
    voxels, mask = scan(9)
    add_case(tmp_path, "extra_axis", voxels[..., None], mask)
    add_case(tmp_path, "five", np.stack([voxels] * 5, axis=-1), mask)
    add_case(tmp_path, "swapped", mask, np.abs(voxels))
    add_case(tmp_path, "huge", voxels * 1e300, mask)
    add_case(tmp_path, "moved", voxels, mask)
    save(tmp_path / "masks/moved.nii.gz", mask, origin=(10, 0, 0))
    (tmp_path / "images/c0.nii.gz").write_bytes((tmp_path / "images/c0.nii.gz").read_bytes()[:500])
    result = examined(tmp_path)
    assert [survey.name for survey in result.surveys] == ["c1", "c2", "c3", "extra_axis"]
    expected = {
        "c0": "cut short",
        "five": "5 channel",
        "huge": "1e38",
        "moved": "10 mm off",
        "swapped": "no other mask",
    }
    assert all(text in failures(result)[name] for name, text in expected.items())


def test_label_numbers_with_gaps_are_kept(tmp_path):
    for number, label in enumerate((850, 205, 420)):
        add_case(tmp_path, f"c{number}", *scan(number, label=label))
    assert [label.value for label in examined(tmp_path).labels] == [205, 420, 850]


def test_a_label_that_the_data_set_does_not_list_fails(tmp_path):
    save(make_nnunet(tmp_path) / "labelsTr/c1.nii.gz", scan(1, label=7)[1])
    assert "label 7, but dataset.json lists only 1" in failures(examined(tmp_path))["c1"]


def test_a_status_that_contradicts_its_mask_fails(tmp_path):
    table = make_table(tmp_path, status=["positive", "negative", "positive", ""])
    for name in ("c2", "c3"):
        save(tmp_path / f"masks/{name}.nii.gz", scan(0, label=0)[1])
    result = examined(table)
    assert {survey.name: survey.is_positive for survey in result.surveys} == {"c0": True, "c3": False}
    assert "negative, but its mask marks" in failures(result)["c1"]
    assert "positive, but its mask is empty" in failures(result)["c2"]


def test_all_empty_masks_are_refused_together_with_every_other_problem(tmp_path):
    table = make_table(tmp_path, patient=["a", "a", "b"], cohort=["train", "test", "train"])
    make_folder(tmp_path, 3, label=0)
    (tmp_path / "masks/c2.nii.gz").unlink()
    with pytest.raises(NnsegError, match=r"(?s)c0 \(train\) and c1 \(test\).*mask is empty.*c2: .*does not exist"):
        examined(table)


@pytest.mark.parametrize(
    ("change", "is_ct"),
    [
        (lambda voxels, _: voxels, True),
        (lambda voxels, _: np.where(voxels < -900, -100, voxels), True),  # A crop with fat and no air.
        (lambda voxels, number: voxels + 1024 * (number == 0), True),
        (lambda voxels, number: voxels + 1024 * (number % 2), False),
        (lambda voxels, _: voxels + 1024, False),
        (lambda voxels, _: voxels.clip(0, 255), False),
        (lambda voxels, _: (voxels - voxels.mean()) / voxels.std(), False),
    ],
)
def test_ct_is_told_from_its_intensities(change, is_ct, tmp_path):
    for number in range(6):
        voxels, mask = scan(number)
        add_case(tmp_path, f"c{number}", change(voxels, number).astype(np.float32), mask)
    assert examined(tmp_path).modalities[0].is_ct == is_ct


def test_the_option_outranks_the_declared_modality_which_outranks_intensities(tmp_path):
    make_nnunet(tmp_path, channels=("T2", "CT"))
    assert [each.is_ct for each in examined(tmp_path).modalities] == [False, True]
    assert [each.is_ct for each in examined(tmp_path, ("CT", "PET")).modalities] == [True, False]
    with pytest.raises(NnsegError, match="names 3 channels"):
        examined(tmp_path, ("CT",) * 3)


def test_the_audit_finds_what_was_planted_and_nothing_else(tmp_path):
    assert examined(make_folder(tmp_path, 8)).findings == ()
    add_case(tmp_path, "copy", *scan(0))
    add_case(tmp_path, "thick", *scan(11), spacing=(1, 1, 12))
    add_case(tmp_path, "rare", *scan(12, label=2))
    voxels, mask = scan(13)
    add_case(tmp_path, "shifted", voxels + 1024, mask)
    add_case(tmp_path, "off", np.where(mask, 0, voxels), mask)
    result = examined(tmp_path)
    assert {(finding.kind, *finding.cases) for finding in result.findings} == {
        ("Duplicate scans", "c0", "copy"),
        ("Outlying spacing", "thick"),
        ("Rare label", "rare"),
        ("Outlying intensity", "shifted"),
        ("Unusual tissue under the mask", "shifted"),
        ("Mask off its image", "off"),
    }
    assert not result.failures
