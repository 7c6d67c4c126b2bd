"""Every command that writes, as two runs into the folder `out`: an earlier one, and one that replaces it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnseg.cli.app import run
from nnseg.imaging.io import read_mask, write_mask
from tests.imaging.dicom import making
from tests.imaging.formats.test_picture import saved
from tests.studies.bars import MASKS, make_finished

RELEASED = Path(__file__).parents[1] / "formats" / "version_1_runs"
MODELS = "scans_project/models"
CLASS_CASES = [f"{name}/{name[0]}{letter}" for name in ("cyst", "stone") for letter in "abcd"]


@dataclass(frozen=True)
class Command:
    """`seal` is the file that makes the results look whole. `out` starts as a copy of `start`, if that is given.

    The lines in `needs` make further inputs.
    """

    earlier: str
    line: str
    seal: str
    start: str = ""
    needs: tuple[str, ...] = ()
    locks: bool = True
    is_slow: bool = False


CLASSIFIER = (
    "plan classes -o classifier --folds 2",
    "train classifier --network tiny-scratch --fold 0 --steps 1",
)
COMMANDS = {
    "plan": Command("plan pictures -o out --folds 4", "plan regions -o out", "plan.json"),
    "train": Command(
        "train out --fold 0 --steps 1 --seed 1",
        "train out --fold 0 --steps 2 --overwrite",
        "models/*/validation.json",
        start="planned",
    ),
    "predict": Command(
        f"predict {MODELS}/2d-unet-default scans/images -o out --overlays",
        f"predict {MODELS}/3d_fullres-unet-default regions/images -o out --probabilities",
        "results.csv",
    ),
    "evaluate": Command("evaluate bars/poor bars/good -o out", "evaluate regions/masks regions -o out", "report.html"),
    "tune": Command(
        "tune bars/poor bars/good -o out/steps.json",
        "tune bars/other bars/good -o out/steps.json",
        "steps.json",
        locks=False,
    ),
    "postprocess": Command(
        "postprocess mixed -o out --min-volume 9999", "postprocess mixed/some -o out --convex-hull", "changes.csv"
    ),
    "compare": Command("compare calls.csv --truth a -o out", "compare calls.csv --truth b -o out", "report.html"),
    "radiomics": Command(
        "radiomics regions/images regions/masks -o out --perturb",
        "radiomics scans/images scans/masks -o out --bin-count 8",
        "features.csv",
    ),
    "convert": Command("convert dicom -o out", "convert dicom -o out --structures body gtv", "converted.csv"),
    "export": Command(
        f"export {MODELS}/2d-unet-default -o out", f"export {MODELS}/3d_fullres-unet-default -o out", "plans.json"
    ),
    "plan classes": Command("plan regions -o out", "plan classes -o out --folds 2", "plan.json"),
    "train classes": Command(
        "train out --network tiny-scratch --fold 0 --steps 1 --seed 1",
        "train out --network tiny-scratch --fold 0 --steps 2 --overwrite",
        "models/*/validation.json",
        start="planned_classes",
        needs=("plan classes -o planned_classes --folds 2",),
        is_slow=True,
    ),
    "predict classes": Command(
        "predict classifier classes -o out --heat-maps",
        "predict classifier classes/cyst -o out --heat-maps",
        "results.csv",
        needs=CLASSIFIER,
    ),
    "evaluate classes": Command(
        "evaluate regions/masks regions -o out", "evaluate called.csv classes -o out", "report.html"
    ),
    "study": Command("study bars/paper.toml -o out", "study bars/study.toml -o out", "report.html", is_slow=True),
    "study that trains": Command(
        "study trained.toml -o out --steps 1", "study trained.toml -o out --steps 2", "report.html", is_slow=True
    ),
    "cascade and ensemble": Command(
        "train out --fold 0 --config 2d --config 3d_cascade_fullres --ensemble --steps 1",
        "train out --fold 0 --config 2d --config 3d_cascade_fullres --ensemble --steps 2 --overwrite",
        "no single file",
        start="planned",
        is_slow=True,
    ),
}


def start_afresh(command, folder):
    for line in command.needs:
        assert run(line.split()) == 0
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(command.start, folder) if command.start else Path(folder).mkdir()


def make_inputs(folder):
    shutil.copytree(RELEASED, folder, dirs_exist_ok=True)
    shutil.copytree(folder / "scans_project", folder / "planned", ignore=shutil.ignore_patterns("models", "runs"))
    for case, name in enumerate(("a.nii", "some/b.nii.gz", "some/c.nrrd", "some/d.mha")):
        write_mask(read_mask(folder / f"scans/masks/c{case}.nii.gz"), folder / "mixed" / name)
    (folder / "calls.csv").write_text("case,a,b,c\n1,1,1,0\n2,0,1,0\n3,1,0,1\n4,0,0,0\n")
    (folder / "trained.toml").write_text(
        '[data]\ndataset = "scans/cases.csv"\ntest_sites = ["B"]\n'
        '[training]\nnetworks = ["unet"]\nfolds = 2\ntrained_folds = [0]\nsteps = 1\n[radiomics]\nrun = false\n'
    )
    for number, name in enumerate(CLASS_CASES):
        saved(folder / "classes" / f"{name}.png", np.random.default_rng(number).integers(0, 255, (32, 32), np.uint8))
    (folder / "called.csv").write_text("case,predicted\n" + "".join(f"{name},cyst\n" for name in CLASS_CASES))
    bars = make_finished(folder / "bars")
    bars.write(top='protocol = "paper"', rest=MASKS).rename(bars.folder / "paper.toml")
    bars.write(rest='[[masks]]\nname = "good"\npath = "good"\n')
    series = making.slices()
    making.save_all(series, folder / "dicom/p/ct")
    overlapping = {(1, "Body"): [(1, making.square(1, 6))], (2, "GTV"): [(1, making.square(2, 3))]}
    making.save(making.structure_set(series, overlapping), folder / "dicom/p/RS.dcm")
