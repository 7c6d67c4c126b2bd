import csv
import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from nnseg.cli.app import run
from nnseg.networks import classifiers
from nnseg.networks.pretrained import WeightsUnavailableError
from nnseg.runtime.errors import NnsegError
from nnseg.studies.classes import backbones
from nnseg.studies.design import Brain
from nnseg.studies.study import study


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Synthetic series of 4 nearly equal slices, 6 for each class. Nothing in them tells the class."""
    random = np.random.default_rng(0)
    for series in range(12):
        place = tmp_path / "slices" / ("Normal", "Tumor")[series % 2]
        place.mkdir(parents=True, exist_ok=True)
        body = 100 + 180 * gaussian_filter(random.normal(size=(64, 64)), 2)
        body[:8, :8] = 300
        for number in range(4):
            pixels = (body + random.normal(size=body.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(place / f"s{series}_{number}.png")
    # Every name gives the tiny network and the name "vgg..." has no weights, so that nothing is downloaded.
    tiny = classifiers._backbone
    monkeypatch.setattr(classifiers, "_backbone", lambda name, _, options: tiny(classifiers.TINY, None, options))
    monkeypatch.setattr(classifiers, "_DENSE_WIDTH", 16)
    monkeypatch.setattr(backbones, "locate_backbone", located)
    return tmp_path


def located(name, given):
    if name.startswith("vgg"):
        raise WeightsUnavailableError(f"The weights of {name} cannot be downloaded.")


def write(folder, kind, protocol="sound", training="", own=""):
    text = f'protocol = "{protocol}"\n[data]\ndataset = "slices"\nsynthetic = true\n[training]\n{training}\n'
    (folder / "study.toml").write_text(f"{text}[{kind}]\nsize_px = 32\n{own}")
    return folder / "study.toml"


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def straddling(rows, column):
    """Count the series that lie in more than one of the column's parts."""
    places = {(row["case"].rpartition("_")[0], row[column]) for row in rows}
    return len(places) - len({series for series, _ in places})


@pytest.mark.parametrize("protocol", ["paper", "sound"])
def test_the_renal_study_shows_its_leakage_and_names_its_substitute(folder, protocol, monkeypatch):
    monkeypatch.setattr("nnseg.studies.renal.classifiers.RandomForestClassifier", few_trees)
    training = 'networks = ["vgg19", "tiny-scratch"]\nfolds = 3'
    own = 'fused = ["vgg19", "tiny-scratch"]\nclassifier = "svm"\nsubstitutes.vgg19 = "resnet18-scratch"'
    done = study(write(folder, "renal", protocol, training, own), folder / "out", steps=2)
    assert not done.failures and any("ResNet18 from scratch for VGG19" in caveat for caveat in done.caveats)
    pictures = rows_of(folder / "out" / "scores" / "pictures.csv")
    assert straddling(pictures, "random_fold") > 6 and not straddling(pictures, "grouped_fold")
    assert bool(straddling(pictures, "set")) == (protocol == "paper")
    random, grouped = (
        np.mean([row["class"] == row[f"{way}_predicted"] for row in pictures]) for way in ("random", "grouped")
    )
    leakage = {row["Classifier"]: row for row in rows_of(folder / "out" / "tables" / "leakage.csv")}
    assert random - grouped > 0.2 and leakage["SVM"]["Leakage"].startswith(f"{random - grouped:.3f}")
    assert leakage["Nearest thumbnail"]["Random folds"].startswith("1.000")
    wanted = {"split": "grouped" if protocol == "sound" else "random", "pictures": "raw", "classifier": "naive-bayes"}
    folds = [row for row in rows_of(folder / "out" / "scores" / "folds.csv") if wanted.items() <= row.items()]
    accuracies = [float(row["accuracy"]) for row in folds if "+" in row["features"]]
    (row,) = [
        row
        for row in rows_of(folder / "out" / "tables" / "classifiers.csv")
        if (row["Pictures"], row["Classifier"], "+" in row["Features"]) == ("raw", "Naive Bayes", True)
    ]
    expected = np.mean(accuracies) if protocol == "sound" else max(accuracies)
    assert float(row["Accuracy"].split()[0]) == pytest.approx(expected, abs=5e-4)
    drawn = {path.stem for path in (folder / "out" / "figures").iterdir()}
    assert drawn >= {"threshold_filter", "glyphs", "spiders", "convergence", "activations", "confusion", "roc"}
    assert not np.array(Image.open(folder / "out/splits/filtered/pictures/Tumor/s1_0.png"))[:3, :3].any()


def few_trees(**options):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(3, **options)


def test_the_brain_study_resumes_and_leaves_nothing_of_the_other_protocol(folder):
    for path in (folder / "slices" / "Tumor").iterdir():
        path.rename(path.with_name(f"12:30 {path.name}"))  # No case table would take this name.
    out, network = folder / "out", 'networks = ["tiny-scratch"]'
    command = ["study", str(write(folder, "brain", "sound", network)), "-o", str(out), "--steps", "2"]
    assert run(command) == 0
    pictures, scored = rows_of(out / "scores" / "pictures.csv"), rows_of(out / "scores" / "cases.csv")
    assert not straddling(pictures, "set") and (out / "tables" / "temperature.csv").exists()
    assert [row["case"] for row in scored] == [row["case"] for row in pictures if row["set"] == "test"]
    summary = json.loads((out / "scores" / "summary.json").read_text())
    assert summary["accuracy"] == np.mean([row["class"] == row["predicted"] for row in scored])
    assert all(float(row["ssim_nearest"]) < 0.6 for row in pictures if row["set"] == "test")
    made = {path: path.stat().st_mtime_ns for path in out.glob("splits/raw/project/models/**/*.safetensors")}
    assert run(command) == 0
    assert made and made == {path: path.stat().st_mtime_ns for path in made}

    write(folder, "brain", "paper", network)
    assert run(command) == 0
    pictures = rows_of(out / "scores" / "pictures.csv")
    assert [sum(row["set"] == part for row in pictures) for part in ("train", "validation", "test")] == pytest.approx(
        [33.6, 7.2, 7.2], abs=1.3
    )
    assert np.median([float(row["ssim_nearest"]) for row in pictures if row["set"] == "test"]) > 0.95
    assert "Flaws of this protocol" in (out / "report.html").read_text(encoding="utf-8")
    assert not (out / "tables" / "temperature.csv").exists() and list(out.glob("splits/raw/superseded/*"))


def test_the_datas_own_test_set_is_never_trained_on_and_a_broken_picture_stops_nothing(folder, monkeypatch):
    paths = sorted((folder / "slices").glob("*/*"))
    rows = [
        f"{path.stem},{path},{path.parent.name},{'test' if path.stem[:3] in ('s0_', 's1_') else 'train'}"
        for path in paths
    ]
    (folder / "cases.csv").write_text("\n".join(["case,image,class,cohort", *rows]))
    paths[-1].write_bytes(paths[-1].read_bytes()[:100])
    file = write(folder, "brain", "paper", 'networks = ["tiny-scratch"]')
    file.write_text(file.read_text().replace('"slices"', '"cases.csv"'))
    monkeypatch.setattr("nnseg.studies.page.write_page", lambda *page: None)
    done = study(file, folder / "out", steps=1)
    tested = {row["case"] for row in rows_of(folder / "out" / "scores" / "cases.csv")}
    assert tested == {f"s{series}_{number}" for series in (0, 1) for number in range(4)}
    assert tested.isdisjoint(row["case"] for row in rows_of(folder / "out" / "splits" / "raw" / "cases.csv"))
    assert [failure.case for failure in done.failures] == [paths[-1].stem]


@pytest.mark.parametrize(
    ("paper", "said"),
    [
        ("renal", "VGG16, VGG19, ResNet50, ResNet101, DenseNet121, DenseNet201, by the recipe 'renal'"),
        ("brain", "Split: 70/15/15, at random"),
    ],
)
def test_each_example_is_its_papers_design_and_a_dry_run_writes_nothing(folder, paper, said):
    assert run(["study", str(folder / "mine.toml"), "--example", "--paper", paper]) == 0
    assert said in " ".join(study(folder / "mine.toml", folder / "out", dry_run=True).headlines)
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("kind", "training", "own", "cause"),
    [
        ("renal", 'networks = ["vgg16", "vgg19"]', "", "must name two of training.networks"),
        ("renal", "", "threshold = 0.5", "renal.threshold"),
        ("renal", "", "treshold = 200", "perhaps renal.threshold"),
        ("renal", "", "[brain]", "does not use brain"),
        ("brain", "folds = 3", "", "does not use folds"),
        ("brain", 'networks = ["vgg17"]', "", "no classifier called 'vgg17'"),
        ("brain", "", 'positive = "cyst"', "Choose one of Normal, Tumor"),
    ],
)
def test_a_slip_is_named_before_any_work(folder, kind, training, own, cause):
    with pytest.raises(NnsegError, match=cause):
        study(write(folder, kind, "sound", training, own), folder / "out")
    assert not (folder / "out").exists()


def test_missing_weights_are_replaced_by_name_or_refused_and_never_left_random(folder):
    found = backbones.find_backbones(["vgg16", "vgg19", "resnet50"], Brain())
    assert [each.name for each in found.values()] == ["resnet18", "resnet50", "resnet50"]
    for options in (Brain(substitute=False), Brain(substitutes={"vgg16": "vgg19", "vgg19": "vgg16"})):
        with pytest.raises(NnsegError, match=r"weights of vgg16 cannot.*weights.vgg16"):
            backbones.find_backbones(["vgg16"], options)
