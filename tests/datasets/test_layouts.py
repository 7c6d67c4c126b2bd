import json

import numpy as np
import pytest

from nnseg.datasets.inputs import open_references, open_scans
from nnseg.datasets.layouts import open_dataset
from nnseg.runtime.errors import NnsegError
from tests.plans.making import make_folder, make_nnunet, make_table, save, scan


def names(found):
    return [case.name for case in found.cases]


def failures(found):
    return {failure.case: failure.message for failure in found.failures}


def test_files_pair_by_name_whatever_their_endings_and_neighbours(tmp_path):
    folder = tmp_path / "Müller 数据"
    voxels, mask = scan(0)
    for image, label in (("a.nii.gz", "a.nii"), ("p.1.2_0000.nii.gz", "p.1.2.nii.gz"), ("B.NII", "B.nii.gz")):
        save(folder / "Images" / image, voxels)
        save(folder / "labels" / label, mask)
    for junk in ("._a.nii.gz", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/x.nii.gz"):
        (folder / "Images" / junk).parent.mkdir(exist_ok=True)
        (folder / "Images" / junk).write_text("junk")
    found = open_dataset(folder).found
    assert {case.name: case.mask.path.name for case in found.cases} == {
        "B": "B.nii.gz",
        "a": "a.nii",
        "p.1.2": "p.1.2.nii.gz",
    }
    assert not found.failures


def test_clashes_and_missing_files_fail_by_name_all_at_once(tmp_path):
    make_nnunet(tmp_path, count=6, channels=("T1", "T2"))
    save(tmp_path / "labelsTr/c0.nii", scan(0)[1])
    for gone in ("imagesTr/c1_0001", "labelsTr/c2", "imagesTr/c3_0000", "imagesTr/c3_0001"):
        (tmp_path / f"{gone}.nii.gz").unlink()
    found = open_dataset(tmp_path).found
    assert names(found) == ["c4", "c5"]
    expected = {"c0": "c0.nii, ", "c1": "c1_0001", "c2": "no mask called c2", "c3": "no image called c3"}
    assert all(text in failures(found)[name] for name, text in expected.items())


def test_numbered_files_with_a_mask_each_are_cases_not_channels(tmp_path):
    for number in range(3):
        for folder, voxels in zip(("images", "masks"), scan(number), strict=True):
            save(tmp_path / folder / f"scan_{number:04}.nii.gz", voxels)
    found = open_dataset(tmp_path).found
    assert (names(found), found.failures) == (["scan_0000", "scan_0001", "scan_0002"], ())


@pytest.mark.parametrize("folders", [(), ("images", "masks")])
def test_a_folder_without_images_is_refused(folders, tmp_path):
    for name in folders:
        (tmp_path / name).mkdir()
    with pytest.raises(NnsegError, match=r"no data set|no image"):
        open_dataset(tmp_path)


def test_a_decathlon_list_is_followed_and_checked_against_its_folders(tmp_path):
    for number in range(3):
        voxels, mask = scan(number)
        save(tmp_path / f"imagesTr/img{number}.nii.gz", np.stack([voxels, voxels], axis=-1))
        save(tmp_path / f"labelsTr/label{number}.nii.gz", mask)
    listed = [{"image": f"./imagesTr/img{n}.nii.gz", "label": f"./labelsTr/label{n}.nii.gz"} for n in (0, 1, 7)]
    declared = {"modality": {"1": "ADC", "0": "T2"}, "labels": {"0": "background", "1": "PZ"}, "training": listed}
    (tmp_path / "dataset.json").write_text(json.dumps(declared))
    dataset = open_dataset(tmp_path)
    assert (dataset.channel_names, dataset.labels[0].name) == (("T2", "ADC"), "PZ")
    assert names(dataset.found) == ["img0", "img1"]
    assert "does not exist" in failures(dataset.found)["img7"]
    assert "does not list" in failures(dataset.found)["img2"]


def test_regions_keep_their_order_and_need_it(tmp_path):
    labels = {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumour": 2}
    regions = open_dataset(make_nnunet(tmp_path, labels=labels, regions_class_order=[1, 3, 2])).labels
    assert [(each.value, each.region) for each in regions] == [(1, (1, 2, 3)), (3, (2, 3)), (2, (2,))]
    with pytest.raises(NnsegError, match="regions_class_order"):
        open_dataset(make_nnunet(tmp_path, labels=labels))


def test_the_ignore_label_is_declared_but_is_no_label(tmp_path):
    dataset = open_dataset(make_nnunet(tmp_path, labels={"background": 0, "a": 1, "ignore": 2}))
    assert ([label.name for label in dataset.labels], dataset.ignore_label) == (["a"], 2)


def test_a_table_typed_on_windows_gives_channels_and_passes_other_columns_on(tmp_path):
    make_folder(tmp_path, 2)
    (tmp_path / "t.csv").write_text(
        "Case;Image CT;image_PET;Mask;Patient ID;Status;Cohort;image_date;Age\n"
        f"007;images\\c0.nii.gz;{tmp_path}/images/c1.nii.gz;.\\masks\\c0.nii.gz;P1;Positive;Training;01/02/2019;61\n"
        "NA;images\\c1.nii.gz;images\\c0.nii.gz;;P2;negative;Val;;70\n"
    )
    dataset = open_dataset(tmp_path / "t.csv")
    first, second = dataset.found.cases
    assert dataset.channel_names == ("CT", "PET")
    assert (first.name, first.patient, first.status, first.cohort) == ("007", "P1", "positive", "train")
    assert first.columns == {"image_date": "01/02/2019", "Age": "61"}
    assert len(first.read_image().voxels) == 2
    assert (second.name, second.mask, second.cohort) == ("NA", None, "validation")


def test_a_channel_whose_files_are_all_missing_is_not_dropped(tmp_path):
    found = open_dataset(make_table(tmp_path, image_T2=["t2/a.nii.gz", "t2/b.nii.gz"])).found
    assert (names(found), sorted(failures(found))) == ([], ["c0", "c1"])


def test_bad_rows_fail_only_where_their_files_are_needed(tmp_path):
    make_folder(tmp_path, 1)
    image, mask = "images/c0.nii.gz", "masks/c0.nii.gz"
    rows = [f"ok,{image},{mask}", f"../up,{image},{mask}", f"lost,gone.nii,{mask}", f"bare,{image},", f",{image},"]
    (tmp_path / "t.csv").write_text("\n".join(["case,image,mask", *rows, f"unmarked,{image},gone.nii"]))
    assert names(open_scans(tmp_path / "t.csv")) == ["ok", "bare", "unmarked"]
    references = open_references(tmp_path / "t.csv")
    assert names(references) == ["ok", "lost"]
    assert sorted(failures(references)) == ["../up", "bare", "line 6", "unmarked"]
    assert "line 7, column 'mask'" in failures(references)["unmarked"]


def test_a_data_set_folder_serves_as_scans_and_as_references(tmp_path):
    make_folder(tmp_path, 2)
    assert names(open_scans(tmp_path)) == names(open_references(tmp_path)) == ["c0", "c1"]


def test_a_case_table_beside_the_folders_names_their_patients(tmp_path):
    make_table(tmp_path, patient=["a", "a", "b"]).rename(tmp_path / "cases.csv")
    assert [case.patient for case in open_dataset(tmp_path).found.cases] == ["a", "a", "b"]
