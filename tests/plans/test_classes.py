import csv
import json
import shutil

import numpy as np
import pytest

from nnseg.plans.classes.plan import ClassProject
from nnseg.plans.project import DatasetChangedError
from nnseg.runtime.errors import NnsegError
from nnseg.workflows.plan import plan
from tests.datasets.pictures import save, scan_slices, textured, write_classes


def write_scans(folder, count=10, place=lambda scan, index: ""):
    for scan in range(count):
        for index, plane in enumerate(scan_slices(scan, 4)):
            save(plane, folder / place(scan, index) / "ab"[scan % 2] / f"{scan}-{index}.png")
    return folder


def scans_of(names):
    return {name.rpartition("-")[0] for name in names}


def test_folds_keep_scans_whole_and_classes_even_and_the_page_says_how(tmp_path):
    project = plan(write_scans(tmp_path / "data"), tmp_path / "project").project
    assert (project.plan.classes, project.plan.look.shape, project.plan.mirror_axes) == (("a", "b"), (1, 64, 64), (1,))
    assert project == ClassProject.open(project.folder)
    for split in project.splits:
        assert scans_of(split.train).isdisjoint(scans_of(split.val))
        assert sorted(name[0] for name in split.val) == [*"aaaabbbb"]
    assert "40 pictures form 10 groups" in (project.folder / "report.html").read_text()
    at_random = plan(tmp_path / "data", tmp_path / "random", group_by="none")
    assert scans_of(at_random.project.splits[0].val) & scans_of(at_random.project.splits[0].train)
    assert "scores will be too high" in at_random.notes[0]


def test_the_kidney_slices_do_not_leak(shared_data, tmp_path):
    with (shared_data / "kidney_slices/estimated_series.csv").open() as file:
        series = {row["image"].removesuffix(".jpg"): row["series"] for row in csv.DictReader(file)}
    splits = plan(shared_data / "kidney_slices", tmp_path).project.splits
    leaks = [series[name] in {series[other] for other in split.train} for split in splits for name in split.val]
    assert len(leaks) == 180 and np.mean(leaks) <= 0.1


def test_untidy_folders_are_planned_around(tmp_path):
    data = write_classes(tmp_path / "data", {"10": 12, "9": 12, "=1+1": 2, "<i>": 1})
    (data / "9/broken.png").write_bytes((data / "9/0.png").read_bytes()[:200])
    shutil.copy(data / "9/1.png", data / "10/copy.png")
    planned = plan(data, data / "project")
    project = planned.project
    assert project.plan.classes == ("9", "10", "<i>", "=1+1") and project.plan.balances
    assert [failure.case for failure in planned.failures] == ["9/broken"]
    assert ("One picture in several classes", ("10/copy", "9/1")) in {
        (each.kind, each.cases) for each in planned.findings
    }
    for split in project.splits:
        assert ("9/1" in split.val) == ("10/copy" in split.val)
        assert {name.split("/")[0] for name in split.train} == set(project.plan.classes)
    assert "<i>" not in (project.folder / "report.html").read_text()
    assert len(project.read_cases()) == 28


def test_a_given_split_is_obeyed_less_its_copies_and_its_leaks_are_counted(tmp_path):
    data = write_scans(tmp_path / "data", place=lambda scan, index: ("train", "train", "val", "test")[index])
    shutil.copy(data / "test/a/0-3.png", data / "train/a/copy.png")
    planned = plan(data, tmp_path / "project")
    (split,) = planned.project.splits
    assert (len(split.train), len(split.val), planned.failures) == (20, 10, ())
    notes = " ".join(planned.notes)
    assert "a/copy" in notes and "10 of the 10 test" in notes and "10 of the 10 validation" in notes
    assert sum(planned.project.fingerprint.pictures_by_class.values()) == len(planned.project.read_cases()) == 30


def test_a_tables_patients_outrank_the_pixels_and_never_cross_cohorts(tmp_path):
    data = write_scans(tmp_path / "data", count=6)
    rows = [f"{path.stem},{path.relative_to(data)},{path.parent.name},p{path.stem[-1]}," for path in data.glob("*/*")]
    (data / "t.csv").write_text("\n".join(["case,image,class,patient,cohort", *rows]))
    splits = plan(data / "t.csv", tmp_path / "project").project.splits
    assert sorted("".join({name[-1] for name in split.val}) for split in splits) == [*"0123"]
    (data / "t.csv").write_text("\n".join(["case,image,class,patient,cohort", *rows]) + "test")
    with pytest.raises(NnsegError, match="different cohorts"):
        plan(data / "t.csv", tmp_path / "project")


def test_a_picture_that_changes_its_class_asks_for_a_new_plan(tmp_path):
    data = write_classes(tmp_path / "data", {"dots": 3, "plain": 3})
    rows = [f"{path.parent.name}/{path.stem},{path},{path.parent.name}" for path in sorted(data.glob("*/*"))]
    (tmp_path / "t.csv").write_text("\n".join(["case,image,class", *rows]))
    project = plan(tmp_path / "t.csv", tmp_path / "project").project
    (tmp_path / "t.csv").write_text("\n".join(["case,image,class", *rows]).removesuffix("plain") + "dots")
    with pytest.raises(DatasetChangedError, match="edited: plain/2"):
        project.read_cases()


def test_classes_that_differ_by_their_side_are_never_mirrored(tmp_path):
    for index in range(24):
        picture = textured("plain", index)
        picture[16 + index % 5 : 30, 6:18] = 230
        save(picture[:, ::-1] if index % 2 else picture, tmp_path / "data" / "ab"[index % 2] / f"{index}.png")
    assert plan(tmp_path / "data", tmp_path / "project").project.plan.mirror_axes == ()


def test_a_format_that_gives_the_class_away_is_noted(tmp_path):
    for index in range(12):
        picture = np.dstack([textured("plain", index), *[textured("dots", index)] * 2])
        save(picture, tmp_path / "data" / ("a/{}.png", "b/{}.jpg")[index % 2].format(index))
    planned = plan(tmp_path / "data", tmp_path / "project", size_px=96)
    assert planned.project.plan.look.shape == (3, 96, 96) and planned.project.plan.method == "frozen"
    assert [each.detail[:36] for each in planned.findings if each.kind == "A giveaway"] == [
        "A picture's file format tells its cl"
    ]


def test_a_users_own_split_is_kept(tmp_path):
    own = json.dumps([{"train": ["dots/0", "plain/0"], "val": ["dots/1", "plain/1"]}])
    (tmp_path / "project").mkdir()
    (tmp_path / "project/splits.json").write_text(own)
    planned = plan(write_classes(tmp_path / "data", {"dots": 2, "plain": 2}), tmp_path / "project")
    assert (tmp_path / "project/splits.json").read_text() == own and len(planned.project.splits) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modality": "CT"}, "no use for --modality"),
        ({"size_px": 8}, "--size is 8"),
        ({"task": "segmentation"}, "no data set"),
    ],
)
def test_wrong_options_are_named(plan, tmp_path, options, message):
    with pytest.raises(NnsegError, match=message):
        plan(write_classes(tmp_path / "data", {"dots": 2, "plain": 2}), **options)
