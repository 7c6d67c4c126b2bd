"""Each folder here holds synthetic scans, and the project and model that one format version made of them.

They are never remade: a change that they do not survive needs a migration.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nnseg.imaging.io import read_mask
from nnseg.inference.model import Model
from nnseg.plans.project import Project
from nnseg.postprocessing.storing import read_steps
from nnseg.tasks.segmentation.records import ModelFolder
from nnseg.workflows.train import train

MODEL = "project/models/3d_fullres-unet-default"


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version_*")), ids=lambda path: path.name)
def released(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


def test_a_released_model_gives_the_masks_that_it_gave(released):
    model, masks = Model.load(released / "project", precision="fp32"), sorted((released / MODEL).glob("validation/*"))
    assert masks and model.card.postprocessing.min_volume_mm3 == read_steps(released / "steps.json").min_volume_mm3
    for mask in masks:
        predicted = model.predict(released / "data" / "images" / mask.name, raw=True)
        assert np.count_nonzero(predicted.labels != read_mask(mask).labels) <= 2


def test_a_released_project_opens_whole_and_trains(released):
    assert len(Project.open(released / "project").read_cases()) == 4
    folder = ModelFolder(released / MODEL)
    assert folder.finished_folds()[0].standing.curve and folder.summary().dice
    (trained,) = train(released / "project", networks=["resenc"], folds=[0], steps=1).models
    assert trained.validation_cases == 1
    assert Model.load(released / "project").card.network == "unet"
