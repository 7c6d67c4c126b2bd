import numpy as np
import pytest

from nnseg.datasets.finding import find_images, find_masks
from nnseg.datasets.layouts import open_dataset
from nnseg.imaging import walking
from nnseg.imaging.image import Mask, count_labels
from nnseg.imaging.io import write_mask
from nnseg.imaging.opening import open_images
from nnseg.runtime.errors import NnsegError
from tests.imaging.dicom.making import save, save_all, sibling, slices, square, structure_set


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def names(found):
    return [case.name for case in found.cases]


def test_cases_are_named_by_their_files_and_litter_is_no_case(tmp_path):
    litter = ["._a.nii.gz", ".DS_Store", "Thumbs.db", "__MACOSX/c.nii.gz", "notes.txt"]
    found = find_images(touch(tmp_path, "a.nii.gz", "p.1.2_0000.nii.gz", "B.NII", "my ä/肝 1.nrrd", *litter))
    assert names(found) == ["B", "a", "p.1.2", "肝 1"] and not found.failures and not found.notes


def test_a_folder_with_no_image_is_refused_and_an_archive_is_pointed_out(tmp_path):
    with pytest.raises(NnsegError, match=r"holds no image.*unpack.*scans\.zip"):
        find_images(touch(tmp_path, "notes.txt", "scans.zip"))


def test_a_clash_and_a_missing_channel_fail_their_own_cases(tmp_path):
    numbered = ["b_0000.nii", "b_0001.nii", "c_0000.nii", "c_0001.nii", "d_0000.nii", "e_0001.nii"]
    found = find_images(touch(tmp_path, "a.nii", "a.nii.gz", *numbered))
    assert [(case.name, len(case.channels)) for case in found.cases] == [("b", 2), ("c", 2)]
    messages = {failure.case: failure.message for failure in found.failures}
    assert "a.nii.gz" in messages["a"] and "d_0001 is missing" in messages["d"] and "e_0000 is missing" in messages["e"]


@pytest.mark.parametrize("numbers", [range(1, 4), range(30)])
def test_numbered_cases_are_no_channels(tmp_path, numbers):
    expected = [f"scan_{number:04}" for number in numbers]
    touch(tmp_path, *(f"{name}.nii" for name in expected))
    assert names(find_images(tmp_path)) == names(find_masks(tmp_path)) == expected


def test_equal_names_in_different_folders_take_their_folders(tmp_path):
    assert names(find_images(touch(tmp_path, "p1/ct.nii", "p2/ct.nii", "p2/mr.nii"))) == ["mr", "p1_ct", "p2_ct"]


def test_a_predictions_folder_gives_only_its_masks(tmp_path):
    assert names(find_masks(touch(tmp_path, "a.nii.gz", "results.csv", "raw/a.nii.gz", "probabilities/a.nii.gz"))) == [
        "a"
    ]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.nii", "in/b.nii")
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert names(find_images(tmp_path / "in")) == ["a", "b"]


def test_trees_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(NnsegError, match="more than 32 deep"):
        find_images(touch(tmp_path / "deep", "d/" * 33 + "a.nii"))
    monkeypatch.setattr(walking, "MAX_FILES", 2)
    with pytest.raises(NnsegError, match="more than 2 files"):
        find_images(touch(tmp_path / "wide", "a.nii", "b.nii", "c.nii"))


def test_folders_named_by_uids_still_give_distinct_file_names(tmp_path):
    for last in "12":
        save_all(slices(), tmp_path.joinpath(*["1.2.840." * 8] * 4, last))
    found = names(find_images(tmp_path))
    assert len(set(found)) == 2 and max(map(len, found)) <= 200


def outlined(series, *structures):
    """The n-th of `structures` lies on slice n, and that of a tumour is the only one with four pixels."""
    sizes = {structure: square(1, 2 if "tumour" in structure[1].lower() else 3) for structure in structures}
    return structure_set(
        series, {structure: [(index, outline)] for index, (structure, outline) in enumerate(sizes.items())}
    )


def label_counts(found):
    return {case.name: count_labels(case.read_mask(case.read_image().grid).labels) for case in found.cases}


@pytest.mark.parametrize("layout", ["folders", "table"])
def test_one_structure_has_one_number_in_every_case(tmp_path, layout):
    for name, structures in {
        "a": [(1, "Tumour"), (2, "liver")],
        "b": [(3, "Liver"), (7, "tumour")],
        "c": [(1, "Liver")],
    }.items():
        series = slices()
        save_all(series, tmp_path / "images" / name)
        save(outlined(series, *structures), tmp_path / "masks" / f"{name}.dcm")
    (tmp_path / "t.csv").write_text("case,image,mask\n" + "".join(f"{n},images/{n},masks/{n}.dcm\n" for n in "abc"))
    found = open_dataset(tmp_path / "t.csv" if layout == "table" else tmp_path).found
    assert label_counts(found) == {"a": {1: 9, 2: 4}, "b": {1: 9, 2: 4}, "c": {1: 9}}
    assert "1 is Liver, 2 is tumour" in found.notes[0]


def test_masks_find_series_that_lie_deeper(tmp_path):
    first = slices()
    save_all(first, tmp_path / "images/a/study/ct")
    save(outlined(first, (1, "tumour")), tmp_path / "masks/a/rt/RS.dcm")
    grid = open_images(save_all(slices(), tmp_path / "images/b/study/ct"))[0].grid
    write_mask(Mask(np.ones(grid.shape, np.uint8), grid), tmp_path / "masks/b.nii.gz")
    assert label_counts(open_dataset(tmp_path).found) == {"a_study_ct": {1: 4}, "b_study_ct": {1: 720}}


def test_a_row_may_name_a_whole_study_whose_mask_picks_the_series(tmp_path):
    series = slices()
    save_all(series + sibling(series, None, same_series=False, SeriesNumber=1), tmp_path / "p")
    save(outlined(series, (1, "tumour")), tmp_path / "p/RS")
    (tmp_path / "t.csv").write_text("case,image,mask\np,p,p\n")
    (case,) = open_dataset(tmp_path / "t.csv").found.cases
    assert case.channels[0].number == 2 and case.mask.read_mask().labels.sum() == 4
