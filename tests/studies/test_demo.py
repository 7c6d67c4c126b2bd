"""The one study that trains: the demo, with few patients and steps."""

import pytest

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.studies import demo as demo_module
from nnseg.studies.study import example_text, study
from tests.studies.bars import read_rows


def test_a_trained_study_reports_resumes_and_redoes_what_is_outdated(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo_module, "_PATIENTS", 15)
    monkeypatch.setattr(demo_module, "example_text", lambda name: example_text(name).replace(', "umamba-bot"', ""))
    assert run(["demo", "-o", str(tmp_path), "--steps", "25"]) == 0
    assert "synthetic" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "All data here is synthetic" in page
    assert "took 25 steps" in page
    assert read_rows(tmp_path / "tables" / "radiomics.csv")[0]["Features with an ICC"] != "0"
    calls = read_rows(next(tmp_path.glob("scores/*/calls.csv")))
    assert {row["cohort"] for row in calls} == {"internal", "external"}
    assert {row["case"] for row in calls} == {path.name[:-7] for path in tmp_path.glob("predictions/*/*.nii.gz")}

    def stamps():
        patterns = ("project/plan.json", "project/models/*/fold_0/weights.safetensors", "predictions/*/*.nii.gz")
        return [[path.stat().st_mtime_ns for path in sorted(tmp_path.glob(pattern))] for pattern in patterns]

    before, file = stamps(), tmp_path / "demo.toml"
    file.write_text(file.read_text() + "[radiomics]\nrun = false\n")
    study(file, tmp_path, steps=25)
    assert stamps() == before
    assert not (tmp_path / "radiomics").exists()

    study(file, tmp_path, steps=2)
    assert [now == then for now, then in zip(stamps(), before, strict=True)] == [True, False, False]
    assert len(list(tmp_path.glob("superseded/*/fold_0/weights.safetensors"))) == 1

    file.write_text(file.read_text().replace('"unet"', '"unett"'))
    with pytest.raises(NnsegError, match="no network called 'unett'"):
        study(file, tmp_path, dry_run=True)
