"""From a data set to a project, and back to the cases that training reads."""

import json
import shutil
import subprocess
import sys

import pytest

from nnseg.cli.app import run
from nnseg.imaging.options import ReadOptions
from nnseg.plans.project import DatasetChangedError, Project
from nnseg.runtime.errors import NnsegError
from tests.plans.making import add_case, make_folder, make_table, save, scan


def names(project):
    return [case.name for case in Project.open(project).read_cases()]


def test_the_command_leaves_a_bad_case_out_and_never_loads_torch(tmp_path):
    data, project = make_folder(tmp_path / "data", 4), tmp_path / "project"
    add_case(data, "empty", *scan(5, label=0))
    (data / "images/c1.nii.gz").write_bytes(b"")
    script = "import sys; from nnseg.cli.app import plan; print(plan(), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, data, "-o", project], capture_output=True, text=True)
    assert done.stdout.endswith("1 False\n")
    assert "failed: c1" in done.stderr
    assert "3 folds instead of 5" in done.stderr
    assert [set(split) for split in json.loads((project / "splits.json").read_text())] == [{"train", "val"}] * 3
    cases = Project.open(project).read_cases()
    assert {case.name: case.label_voxels for case in cases} == {
        "c0": {1: 96},
        "c2": {1: 144},
        "c3": {1: 168},
        "empty": {},
    }
    assert "c1.nii.gz" in (project / "report.html").read_text(encoding="utf-8")


def test_a_data_set_that_cannot_be_planned_exits_2_and_writes_nothing(plan, tmp_path):
    assert run(["plan", str(make_folder(tmp_path / "data", 2, label=0)), "-o", str(tmp_path / "project")]) == 2
    assert not (tmp_path / "project").exists()


def test_one_case_has_no_folds_and_is_offered_fold_all(plan, tmp_path):
    planned = plan(make_folder(tmp_path / "data", 1))
    assert Project.open(tmp_path / "project").splits == ()
    assert "--fold all" in planned.notes[0]


@pytest.mark.parametrize(("shape", "first_axis"), [((20, 18, 1), 0), ((20, 1, 18), 1)])
def test_single_slices_are_planned_in_2d_in_their_own_plane(shape, first_axis, plan, tmp_path):
    for number in range(2):
        voxels, mask = (each.reshape(shape) for each in scan(number, shape=(20, 18, 1)))
        add_case(tmp_path / "data", f"c{number}", voxels, mask, spacing=(1, 1, 1) if number else (1, 1, 0.9))
    made = plan(tmp_path / "data").project.plan
    assert (list(made.configurations), made.data.transpose[0]) == (["2d"], first_axis)
    assert min(made.configurations["2d"].patch_size) >= 18


def test_patients_are_joined_through_the_table_and_equal_voxels(plan, tmp_path):
    table = make_table(tmp_path / "data", patient=["a", "A", "b", "c", "d", "<i>e"])
    add_case(table.parent, "c2", *scan(1))
    planned = plan(table)
    assert sorted(split.val for split in planned.project.splits) == [("c0", "c1", "c2"), ("c3",), ("c4",), ("c5",)]
    page = planned.report.read_text(encoding="utf-8")
    assert "grouped into 4 patients" in page
    assert "equal voxels" in page
    assert "<i>" not in page


def test_test_cohorts_reach_neither_the_plan_nor_training(plan, tmp_path):
    dates = ["01/02/2019", "31/05/2019", "03/03/2018", "01/06/2019", "01/01/2018", ""]
    table = make_table(tmp_path / "data", site=["A", "B", "A", "A", "Far Away", "A"], date=dates)
    for name in ("c3", "c4"):
        voxels, mask = scan(9, label=5)
        add_case(table.parent, name, voxels * 9, mask, spacing=(3, 3, 3))
    planned = plan(table, test_sites=["far away"], test_from="2019-06-01")
    cohorts = {name: record.cohort for name, record in planned.project.inventory.cases.items()}
    assert cohorts == {"c0": "train", "c1": "train", "c2": "train", "c3": "internal", "c4": "external"}
    assert "date is blank" in planned.failures[0].message
    assert names(tmp_path / "project") == ["c0", "c1", "c2"]
    alone = plan(make_folder(tmp_path / "alone", 3), tmp_path / "other").project
    assert (planned.project.fingerprint, planned.project.plan) == (alone.fingerprint, alone.plan)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"site": "AB"}, {"test_sites": ["C"]}, "The sites are A, B"),
        ({"site": "AA"}, {"test_sites": ["A"]}, "No case is left to train on"),
        ({"date": ["01/02/2019", "03/04/2019"]}, {"test_from": "2019-03-01"}, "line 2, column 'date'.*ambiguous"),
        ({"patient": "aa", "site": "AB"}, {"test_sites": ["B"]}, r"c0 \(train\) and c1 \(external\)"),
        ({"patient": "aa", "cohort": ["train", "validation"]}, {}, "leak"),
        ({"site": "AB"}, {"modality": "CTT"}, "Did you mean CT"),
    ],
)
def test_a_request_that_cannot_be_sound_is_refused(columns, options, message, plan, tmp_path):
    with pytest.raises(NnsegError, match=message):
        plan(make_table(tmp_path / "data", **columns), **options)


def test_a_validation_cohort_gives_one_split(plan, tmp_path):
    [split] = plan(make_table(tmp_path / "data", cohort=["Train", "validation", "train", "2021"])).project.splits
    assert (split.train, split.val) == (("c0", "c2"), ("c1",))


def test_planning_again_gives_the_same_files(plan, tmp_path):
    data = make_folder(tmp_path / "data")
    first, second = (plan(data, tmp_path / name).project.folder for name in ("first", "second"))
    files = [path.relative_to(first) for path in first.rglob("*") if path.is_file()]
    assert len(files) >= 6
    assert all((first / path).read_bytes() == (second / path).read_bytes() for path in files)


def test_a_project_moves_with_its_data_or_without(plan, tmp_path):
    plan(make_folder(tmp_path / "old/data", 2), tmp_path / "old/data/project")
    shutil.copytree(tmp_path / "old/data/project", tmp_path / "alone")
    assert names(tmp_path / "alone") == ["c0", "c1"]
    (tmp_path / "old").rename(tmp_path / "new")
    assert names(tmp_path / "new/data/project") == ["c0", "c1"]
    with pytest.raises(DatasetChangedError, match="no longer here"):
        names(tmp_path / "alone")


def test_changes_after_planning_are_listed_and_planning_again_renews_the_folds(plan, tmp_path):
    data = make_folder(tmp_path / "data", 4)
    before = {case.name: case.content_hash for case in plan(data).project.read_cases()}
    add_case(data, "new", *scan(7))
    save(data / "masks/c1.nii.gz", scan(2)[1])
    for folder in ("images", "masks"):
        (data / folder / "c0.nii.gz").unlink()
    with pytest.raises(DatasetChangedError, match=r"added: new; removed: c0; edited: c1.*nnseg plan"):
        names(tmp_path / "project")
    project = plan(data).project
    assert sorted(name for split in project.splits for name in split.val) == ["c1", "c2", "c3", "new"]
    assert [case.name for case in project.read_cases() if case.content_hash == before.get(case.name)] == ["c2", "c3"]


def test_a_new_patient_or_a_mended_case_is_a_change(plan, tmp_path):
    table = make_table(tmp_path / "data", patient=["P1", "P2", "P3"])
    (table.parent / "masks/c2.nii.gz").unlink()
    plan(table)
    table.write_text(table.read_text().replace("P2", "P1"))
    save(table.parent / "masks/c2.nii.gz", scan(2)[1])
    with pytest.raises(DatasetChangedError, match="edited: c1, c2"):
        names(tmp_path / "project")


def test_a_hand_written_split_is_checked_and_never_overwritten(plan, tmp_path):
    table = make_table(tmp_path / "data", patient="aabcd", cohort=["train"] * 4 + ["test"])
    path = plan(table).project.folder / "splits.json"
    path.write_text(sound := '[{"train": ["c0", "c1"], "val": ["c2"]}]')
    assert "leaves out c3" in plan(table).notes[0]
    assert (path.read_text(), Project.open(path.parent).splits[0].val) == (sound, ("c2",))
    path.write_text(unsound := '[{"train": ["c0", "c2", "c4", "x"], "val": ["c1", "c2"]}]')
    for opening in (lambda: Project.open(path.parent), lambda: plan(table)):
        with pytest.raises(NnsegError, match=r"lacks: x.*test cases: c4.*both sides: c2.*leaks.*c1 and c0"):
            opening()
    assert path.read_text() == unsound


def test_dicom_folders_with_contours_are_one_patient_whose_tags_are_never_written(plan, shared_data, tmp_path):
    (tmp_path / "scans").symlink_to(shared_data / "dicom/rtstruct/STS_002")
    rows = [f"{name},scans/{name}/image,scans/{name}/mask/RS.dcm" for name in ("CT", "PET")]
    (tmp_path / "t.csv").write_text("\n".join(["case,image,mask", *rows]))
    planned = plan(tmp_path / "t.csv", options=ReadOptions(structures=("GTV*",)))
    cases = Project.open(tmp_path / "project").read_cases()
    assert [(case.patient_number, list(case.label_voxels)) for case in cases] == [(1, [1]), (1, [1])]
    assert "DICOM patient tags" in planned.report.read_text(encoding="utf-8")
    assert not any(b"STS_002" in path.read_bytes() for path in (tmp_path / "project").rglob("*.*"))


def test_scans_too_small_for_a_u_net_are_refused(plan, tmp_path):
    add_case(tmp_path / "data", "a", *(each[5:10, 4:9, 3:7] for each in scan(0)))
    with pytest.raises(NnsegError, match="too small"):
        plan(tmp_path / "data")


def test_the_ignore_label_is_neither_a_label_nor_foreground(plan, tmp_path):
    clean = plan(make_folder(tmp_path / "clean", 2), tmp_path / "other").project
    for number in range(3):
        voxels, mask = scan(number)
        mask[: 4 if number < 2 else None] = 300
        add_case(tmp_path / "data", f"c{number}", voxels, mask)
    planned = plan(tmp_path / "data", ignore_label=300)
    assert "every voxel has the ignore label" in planned.failures[0].message
    assert planned.project.plan.data == clean.plan.data.model_copy(update={"ignore_label": 300})
    assert [list(case.label_voxels) for case in Project.open(tmp_path / "project").read_cases()] == [[1], [1]]
