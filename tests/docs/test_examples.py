"""The manual's examples run on a few tiny synthetic scans, and the pages that they write are sound in a browser."""

import contextlib
import csv
import logging
import re
import shutil
from pathlib import Path

import pytest
import torch

from nnseg.cli.app import run
from nnseg.datasets import phantoms
from nnseg.networks import catalogue
from nnseg.runtime.files import write_json
from nnseg.runtime.tables import write_csv
from nnseg.workflows import plan as planning
from nnseg.workflows import train as training
from tests.datasets.pictures import write_classes
from tests.docs.manual import NAMED, PAGES, commands_in, parse
from tests.reports.browser import chromium, faults_of

# What the examples' names for inputs stand for, among the files of the first steps.
_INPUTS = {
    **{name: name for name in ("new", "cases.csv", "steps.json", "predictions")},
    **dict.fromkeys(("scans", "new_scans"), "positives/images"),
    **dict.fromkeys(("masks", "references"), "positives/masks"),
    **dict.fromkeys(("predicted", "validation_masks", "test_masks"), "new/masks"),
    **dict.fromkeys(("scores-unet", "scores-umamba"), "scores"),
    "dataset": "scans",
    "calls.csv": "cases.csv",
    "scan.nii.gz": "new/images/synthetic_000.nii.gz",
    "case.nii.gz": "new/masks/synthetic_000.nii.gz",
}
_MUST_RUN = {
    "README.md": {"plan", "train", "predict", "evaluate"},
    "docs/comparison.md": {"compare"},
    "docs/evaluation.md": {"evaluate"},
    "docs/nnunet.md": {"export"},
    "docs/postprocessing.md": {"tune", "postprocess"},
    "docs/prediction.md": {"predict"},
    "docs/radiomics.md": {"radiomics"},
}
_TUTORIALS = ("docs/first-steps.md", "docs/classification.md")
_TRAINING_PAGES = ("README.md", *_TUTORIALS)
_TESTED_ELSEWHERE = ("demo", "study", "doctor")
_OWN_CODE = {"MyNet": lambda channels, outputs: torch.nn.Conv3d(channels, outputs, 1)}


@pytest.fixture(scope="module", autouse=True)
def shortened(planner):
    write_cohort, train = phantoms.write_cohort, training.train

    def write_few(folder, *, count, seed):
        return write_cohort(folder, count=7, seed=seed, pixel_mm=4)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "start_planner", lambda: contextlib.nullcontext(planner))
        patch.setattr(phantoms, "write_cohort", write_few)
        patch.setattr(training, "train", lambda *at, **own: train(*at, **own | {"budget_s": None, "steps": 6}))
        patch.setattr(logging, "basicConfig", lambda **_: None)
        registered = set(catalogue.NETWORKS)
        yield
        for name in set(catalogue.NETWORKS) - registered:
            del catalogue.NETWORKS[name]


def follow(page, *, source=None):
    """Run the page's Python and commands in order, and return the commands' names.

    Where there is a `source`, it supplies the inputs, and a command whose inputs it lacks is passed over.
    """
    names, done = dict(_OWN_CODE), []
    for language, text in page.blocks:
        if language == "python":
            supply(re.findall(r'"([\w.]+)["/]', text), source)
            exec(compile(text, page.name, "exec"), names)
            continue
        for words in commands_in(text):
            if words[0] in _TESTED_ELSEWHERE or (words[0] in ("plan", "train") and page.name not in _TRAINING_PAGES):
                continue
            if "--perturb" in words:  # Slow, and the first steps already have an ICC.
                continue
            inputs = inputs_of(words)
            if source and not all(path.exists() or str(path) in _INPUTS for path in inputs):
                continue
            supply(map(str, inputs), source)
            # A model of a few steps may miss a case, which leaves no region to measure.
            assert run(words) <= (words[0] == "radiomics" and "predictions/" in words), words
            done.append(words[0])
    return done


def inputs_of(words):
    values = [value for name, value in parse(words).items() if name != "output"]
    flat = [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
    return [each for each in flat if isinstance(each, Path)]


def supply(names, source):
    for name in names:
        if source and name in _INPUTS and not Path(name).exists():
            original = source / _INPUTS[name]
            (shutil.copytree if original.is_dir() else shutil.copy)(original, name)


@pytest.fixture(scope="module")
def first_steps(tmp_path_factory):
    """What a reader has after the first steps, with a case table that any folder can use and a file of steps."""
    folder = tmp_path_factory.mktemp("first-steps")
    with contextlib.chdir(folder):
        assert follow(NAMED["docs/first-steps.md"])[:4] == ["plan", "train", "predict", "evaluate"]
    with (folder / "new/cases.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for at, row in enumerate(rows):
        row |= {name: folder / "new" / row[name] for name in ("image", "mask")}
        row |= {"cohort": "external" if at > 4 else "train", "pathology": row["status"]}
    write_csv(folder / "cases.csv", rows)
    negatives = [f"{row['case']}.*" for row in rows if row["status"] == "negative"]
    shutil.copytree(folder / "new", folder / "positives", ignore=shutil.ignore_patterns(*negatives))
    write_json(folder / "steps.json", {"min_volume_mm3": 500})
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if page.blocks and page.name not in _TUTORIALS], ids=str)
def test_each_pages_examples_run(page, first_steps, tmp_path, monkeypatch):
    # Out of the way of the page's own `scans`, and copied, since an example may train in it.
    for name in ("scans", "project"):
        shutil.copytree(first_steps / name, tmp_path / "earlier" / name)
    (tmp_path / "project").symlink_to(tmp_path / "earlier/project")
    monkeypatch.chdir(tmp_path)
    assert set(follow(page, source=first_steps)) >= _MUST_RUN.get(page.name, set())


@pytest.fixture(scope="module")
def classified(tmp_path_factory):
    folder, train = tmp_path_factory.mktemp("classification"), training.train
    write_classes(folder / "slices", {"dots": 10, "stripes": 10})
    write_classes(folder / "new_slices", {"dots": 3, "stripes": 3}, seed=100)
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        undownloaded = {"networks": ["tiny-scratch"], "folds": [0]}
        patch.setattr(training, "train", lambda *at, **own: train(*at, **own | undownloaded))
        assert follow(NAMED["docs/classification.md"])[:4] == ["plan", "train", "predict", "evaluate"]
    return folder


def test_the_tutorials_pages_are_sound_offline_wide_narrow_and_printed(first_steps, classified):
    pages = [*first_steps.rglob("report.html"), *classified.rglob("report.html")]
    assert len(pages) == 9
    with chromium() as browser:
        assert {path: faults for path in pages if (faults := faults_of(browser, path))} == {}
