from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nnseg.studies.renal import classifiers
from nnseg.studies.renal.classifiers import CLASSIFIERS, Folding, cross_validate
from nnseg.studies.renal.threshold import find_threshold, histogram, without_artefacts


def folding_of(class_count, count=45):
    rows = np.arange(count)
    return Folding(
        classes="abc"[:class_count],
        positive=1 if class_count == 2 else None,
        truth=rows % class_count,
        folds=rows * 3 // count,
        units=rows,
        ranks_inside=True,
        seed=0,
    )


@pytest.mark.parametrize(("name", "class_count"), [*((name, 2) for name in CLASSIFIERS), ("svm", 3)])
def test_each_classifier_matches_scikit_learns_own_cross_validation(name, class_count):
    folding = folding_of(class_count)
    features = np.random.default_rng(0).normal(folding.truth[:, None] * 0.7, size=(45, 6)) * [1, 2, 4, 8, 16, 32]
    found = cross_validate([features], CLASSIFIERS[name], folding)
    model = CLASSIFIERS[name].build(0, 30)
    pipeline = make_pipeline(StandardScaler(), model.set_params(break_ties=True) if name == "svm" else model)
    arguments = {"X": features, "y": folding.truth, "cv": PredefinedSplit(folding.folds)}
    assert found.calls.predicted.tolist() == cross_val_predict(pipeline, **arguments).tolist()
    assert found.best["accuracy"] == pytest.approx(cross_val_score(pipeline, **arguments).max())


def test_only_the_papers_ranking_sees_the_held_out_pictures(monkeypatch):
    seen, fuse = [], classifiers.fuse
    monkeypatch.setattr(classifiers, "fuse", lambda sets, rows: seen.append(rows) or fuse(sets, rows))
    folding, sets = folding_of(2), list(np.random.default_rng(0).normal(size=(2, 45, 8)))
    cross_validate(sets, CLASSIFIERS["knn"], folding)
    cross_validate(sets, CLASSIFIERS["knn"], replace(folding, ranks_inside=False))
    assert np.array_equal(seen[:3], ~np.array(folding.held_out)) and np.all(seen[3:])


@pytest.mark.parametrize("bone", [215, 300])  # Within the window, and past its white.
def test_the_threshold_takes_the_bone_and_spares_tissue_that_holds_contrast(bone):
    random = np.random.default_rng(0)
    parts = [np.zeros(6000), *(random.normal(mean, 8, count) for mean, count in ((60, 4000), (110, 4000)))]
    parts += [random.normal(140, 14, 1500), random.normal(bone, 6, 900)]
    squares = np.concatenate(parts).clip(0, 255).astype(np.uint8).reshape(1, 1, 1, -1)
    kept = without_artefacts(squares, find_threshold(histogram(squares))).ravel()
    assert not kept[-900:].any() and np.mean(kept[:-900] == squares.ravel()[:-900]) > 0.999


@pytest.mark.parametrize("spread", [0, 15])
@pytest.mark.parametrize("level", [0, 100, 255])
def test_pictures_with_nothing_bright_keep_every_pixel(level, spread):
    squares = np.random.default_rng(0).normal(level, spread, (4, 1, 64, 64)).clip(0, 255).astype(np.uint8)
    assert np.array_equal(without_artefacts(squares, find_threshold(histogram(squares))), squares)
