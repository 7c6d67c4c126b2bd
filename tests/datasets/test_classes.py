import numpy as np
import pytest
from PIL import Image

from nnseg.datasets.classes import holds_classes, open_classes, open_pictures
from nnseg.datasets.folds import Member, split_by_shares
from nnseg.datasets.squares import Look, read_slice, read_squares
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image as Volume
from nnseg.imaging.io import write_image
from nnseg.runtime.errors import NnsegError
from tests.datasets.pictures import save, textured
from tests.imaging.dicom import making

PICTURE = textured("dots", 0)
LOOK = Look(size_px=48)


def tree(folder, *names):
    for name in names:
        save(PICTURE, folder / name)
    return folder


def described(folder):
    return {case.name: (case.class_name, case.patient, case.cohort) for case in open_classes(folder).found.cases}


def squares(folder, look=LOOK):
    cases = open_pictures(folder).cases
    return dict(zip((case.name for case in cases), read_squares(cases, look).astype(int), strict=True))


def test_wrapping_folders_and_litter_are_no_classes(tmp_path):
    tree(tmp_path, "set/images/Normal/a (1).jpg", "set/images/Tumor/p.1.2.PNG", "figure.png", "__MACOSX/Tumor/x.png")
    (tmp_path / "set/series.csv").write_text("image,series\n")
    (tmp_path / "set/images/Tumor/notes.txt").write_text("")
    assert holds_classes(tmp_path)
    assert described(tmp_path) == {"Normal/a (1)": ("Normal", None, None), "Tumor/p.1.2": ("Tumor", None, None)}
    assert "figure.png" in open_classes(tmp_path).found.notes[0]


def test_folders_named_for_a_split_are_cohorts_above_or_below_the_classes(tmp_path):
    tree(tmp_path / "above", "Training/Cyst/1.png", "Training/stone/2.png", "Testing/cyst/1.png", "val/stone/3.png")
    assert described(tmp_path / "above") == {
        "Testing/cyst/1": ("cyst", None, "test"),
        "Training/Cyst/1": ("cyst", None, "train"),
        "stone/2": ("stone", None, "train"),
        "stone/3": ("stone", None, "validation"),
    }
    tree(tmp_path / "below", "a/train/1.png", "b/test/2.png")
    assert described(tmp_path / "below") == {"a/1": ("a", None, "train"), "b/2": ("b", None, "test")}


def test_folders_inside_a_class_are_patients_unless_every_class_repeats_the_same_few(tmp_path):
    tree(tmp_path / "patients", "a/p1/ct/1.png", "a/p2/1.png", "b/p3/1.png")
    assert [row[1] for row in described(tmp_path / "patients").values()] == ["p1", "p2", "p3"]
    tree(tmp_path / "views", *(f"{kind}/{view}/1.png" for kind in "ab" for view in ("axial", "coronal")))
    assert {row[1] for row in described(tmp_path / "views").values()} == {None}


def test_masks_are_no_pictures_and_no_class(tmp_path):
    tree(tmp_path / "beside", "a/1.png", "a/1_mask.png", "a/1_mask_1.png", "b/images/2.png", "b/masks/2.png")
    assert list(described(tmp_path / "beside")) == ["a/1", "b/images/2"]
    assert not holds_classes(tree(tmp_path / "pairs", "images/1.png", "masks/1.png"))
    assert not holds_classes(tree(tmp_path / "renamed", "train/img/1.png", "train/gt/1.png", "test/img/2.png"))
    assert not holds_classes(tree(tmp_path / "one", "a/1.png", "a/2.png"))


def test_two_files_of_one_name_fail_together(tmp_path):
    found = open_classes(tree(tmp_path, "a/1.png", "a/1.jpg", "a/2.png", "b/1.png")).found
    assert [case.name for case in found.cases] == ["a/2", "b/1"]
    assert [failure.case for failure in found.failures] == ["a/1"]


def test_a_table_gives_classes_as_text_and_a_blank_is_none(tmp_path):
    tree(tmp_path, "x.png")
    rows = ["007,x.png,1,", "a/b,x.png,1.0,", "c,x.png,=1+1,", "d,x.png,NA,", "e,x.png,,test", "../f,x.png,1,"]
    rows.append("g,x.png,1.000,Train.")
    (tmp_path / "t.csv").write_text("\n".join(["Case,Image,Class,cohort", *rows]))
    found = open_classes(tmp_path / "t.csv").found
    assert {case.name: case.class_name for case in found.cases} == {
        "007": "1",
        "a/b": "1",
        "c": "=1+1",
        "e": None,
        "g": "1.000",
    }
    assert found.cases[-1].cohort == "train"
    assert {failure.case for failure in found.failures} == {"d", "../f"}


def test_a_table_with_masks_is_for_segmentation(tmp_path):
    for mask, expected in (("m.png", False), ("", True)):
        (tmp_path / "t.csv").write_text(f"case,image,class,mask\na,x.png,1,{mask}\n")
        assert holds_classes(tmp_path / "t.csv") == expected


def test_a_table_beside_the_folders_names_their_patients(tmp_path):
    (tree(tmp_path, "a/1.png", "b/2.png") / "cases.csv").write_text("case,patient\na/1,p\n2,q\n")
    assert described(tmp_path) == {"a/1": ("a", "p", None), "b/2": ("b", "q", None)}


def test_one_picture_looks_the_same_however_it_is_saved(tmp_path):
    save(PICTURE, tmp_path / "grey.png")
    save(PICTURE, tmp_path / "tiff.tif")
    save(np.dstack([PICTURE] * 3), tmp_path / "rgb.png")
    save(np.dstack([*[PICTURE] * 3, np.full_like(PICTURE, 255)]), tmp_path / "rgba.png")
    save(PICTURE.astype(np.uint16) * 257, tmp_path / "widened.png")
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(PICTURE[::-1, ::-1]).save(tmp_path / "turned.png", exif=exif)
    for look in (LOOK, Look(size_px=48, is_colour=True)):
        for square in squares(tmp_path, look).values():
            np.testing.assert_array_equal(square, np.broadcast_to(PICTURE, look.shape))


def test_a_shared_range_keeps_the_brightness_of_deep_pictures(tmp_path):
    save(PICTURE.astype(np.uint16) * 16, tmp_path / "bright.png")
    save(PICTURE.astype(np.uint16) * 8, tmp_path / "dim.png")
    shared, own = squares(tmp_path, Look(size_px=48, deep_range=(0, 4080))), squares(tmp_path)
    np.testing.assert_allclose(shared["bright"][0], PICTURE)
    np.testing.assert_allclose(shared["dim"][0], PICTURE / 2, atol=0.5)
    np.testing.assert_allclose(own["dim"], own["bright"], atol=1)


def test_each_dicom_slice_is_a_case_and_ct_keeps_its_units(tmp_path):
    voxels = np.stack([np.full((32, 32), value, np.int16) for value in (-1000, 40)])
    for name, dataset in zip(("air.dcm", "tissue"), making.slices(voxels), strict=True):
        dataset.save_as(tmp_path / name, enforce_file_format=True)
    assert {name: square.mean() for name, square in squares(tmp_path).items()} == {"air": 0, "tissue": 136}
    assert len({case.channels[0].patient_key for case in open_pictures(tmp_path).cases}) == 1


def test_a_dicom_folder_for_each_patient_is_no_class(tmp_path):
    def write(folder, patient):
        (tmp_path / folder).mkdir(exist_ok=True)
        making.slices(PatientID=patient)[0].save_as(tmp_path / folder / patient, enforce_file_format=True)

    write("a", "p1")
    write("b", "p2")
    assert not holds_classes(tmp_path)
    write("b", "p3")
    assert holds_classes(tmp_path)


def test_a_volume_is_refused(tmp_path):
    write_image(
        Volume(np.ones((1, 3, 8, 8), np.uint8), Grid.from_spacing((3, 8, 8), spacing_mm=(1, 1, 1))),
        tmp_path / "v.nii.gz",
    )
    with pytest.raises(NnsegError, match="takes one slice"):
        read_slice(open_pictures(tmp_path).cases[0])


@pytest.mark.parametrize("sizes", [[1] * 100, [10] * 9, [30, 5, 5]])
def test_every_share_gets_every_class_in_whole_groups(sizes):
    members = [
        Member(name=f"{kind} {group} {index}", patient=1000 * kind + group, labels=(kind,))
        for kind in (0, 1)
        for group, size in enumerate(sizes)
        for index in range(size)
    ]
    parts = split_by_shares(members, (0.8, 0.1, 0.1), seed=0)
    assert [len(part) for part in parts] == {100: [160, 20, 20], 9: [140, 20, 20], 3: [60, 10, 10]}[len(sizes)]
    assert all({name[0] for name in part} == {"0", "1"} for part in parts)
    assert sum(len({name.rpartition(" ")[0] for name in part}) for part in parts) == 2 * len(sizes)
