"""Classification: how much its folds leak, how fast it extracts features, what it learns, and how planning scales."""

import argparse
import csv
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import DATA, NNSEG, best_seconds, run_measured
from nnseg.datasets.classes import open_classes
from nnseg.datasets.squares import Look, read_squares
from nnseg.imaging.io import read_image
from nnseg.plans.classes.plan import ClassProject
from nnseg.workflows.plan import plan
from tests.datasets.pictures import scan_slices

FEATURE_COUNTS = {"resnet18": 192, "resnet50": 96, "densenet121": 96}
SCAN_COUNT, SCAN_LENGTH = 240, 50


def leaking_share(project: ClassProject, series: Mapping[str, str]) -> float:
    """Return the share of validation slices whose series is also trained on."""
    leaks = []
    for split in project.splits:
        trained = {series[name] for name in split.train}
        leaks += [series[name] in trained for name in split.val]
    return float(np.mean(leaks))


def kidney_series(folder: Path) -> dict[str, str]:
    shutil.copytree(DATA / "kidney_slices/images", folder)
    with (DATA / "kidney_slices/estimated_series.csv").open() as file:
        return {row["image"].removesuffix(".jpg"): row["series"] for row in csv.DictReader(file)}


def sliced_volumes(source: Path, folder: Path, every: int) -> dict[str, str]:
    """Save the middle six slices of some volumes, under two arbitrary classes. Here the true series are known."""
    series = {}
    for number, path in enumerate(sorted(source.glob("*.nii*"))[::every]):
        voxels = read_image(path).voxels[0].astype(np.float32)
        for plane in voxels[max(0, len(voxels) // 2 - 3) :][:6]:
            name = f"{'ab'[number % 2]}/{len(series)}"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 * (plane - plane.min()) / np.ptp(plane)).astype(np.uint8)).save(folder / f"{name}.png")
            series[name] = path.name
    return series


def measure_leakage(folder: Path) -> None:
    sets = {
        "kidney": kidney_series(folder / "kidney"),
        "lung": sliced_volumes(DATA / "lung_nodules/images", folder / "lung", every=5),
        "hippocampus": sliced_volumes(DATA / "hippocampus/imagesTr", folder / "hippocampus", every=2),
    }
    for name, series in sets.items():
        ours, random = (plan(folder / name, folder / f"{name}-{by}", group_by=by).project for by in ("auto", "none"))
        groups = len({record.group_number for record in ours.inventory.cases.values()})
        print(
            f"{name}: {len(series)} slices of {len(set(series.values()))} series in {groups} groups; leaking "
            f"{leaking_share(ours, series):.1%}, at random {leaking_share(random, series):.1%}"
        )


def time_features(folder: Path) -> None:
    """From JPEG files to pooled features at 224 pixels. Loading the weights counts for neither side."""
    import timm
    import torch

    from nnseg.inference.classes.features import extract_features
    from nnseg.networks.classifiers import BACKBONES, build_classifier, locate_backbone
    from nnseg.networks.compute import choose_compute

    all_cases = open_classes(DATA / "brain_slices").found.cases
    transform = timm.data.create_transform(224, crop_pct=1, interpolation="bilinear")

    @torch.no_grad()
    def plain(model, cases) -> np.ndarray:
        batches = (cases[first : first + 32] for first in range(0, len(cases), 32))
        read = ([transform(Image.open(case.channels[0].path).convert("RGB")) for case in each] for each in batches)
        return torch.cat([model(torch.stack(pictures)) for pictures in read]).numpy()

    def ours(network, cases) -> np.ndarray:
        return extract_features(network, read_squares(cases, Look(size_px=224)), choose_compute()).pooled

    def timed(work, model, cases) -> tuple[float, np.ndarray]:
        work(model, cases[:8])
        results = []
        return len(cases) / best_seconds(lambda: results.append(work(model, cases)), repeats=1), results[0]

    # The plain loops go first, as nnseg changes how the whole process allocates memory.
    theirs = {
        name: timed(plain, BACKBONES[name].read(locate_backbone(name), num_classes=0).eval(), all_cases[:count])
        for name, count in FEATURE_COUNTS.items()
    }
    for name, (plain_rate, expected) in theirs.items():
        rate, features = timed(
            ours, build_classifier(name, 2, weights=locate_backbone(name)), all_cases[: len(expected)]
        )
        cosine = torch.cosine_similarity(torch.tensor(features), torch.tensor(expected)).min()
        print(f"{name}: {rate:.0f} pictures/s, timm {plain_rate:.0f}: {rate / plain_rate:.1f}x; cosine {cosine:.4f}")


def measure_accuracy(folder: Path) -> None:
    from nnseg.tasks.classification.records import ClassifierFolder

    project = plan(DATA / "brain_slices", folder / "brain").project.folder
    for recipe, budget in (("frozen", "1m"), ("default", "5m")):
        cost = run_measured([*NNSEG, "train", project, "--fold", 0, "--recipe", recipe, "--budget", budget])
        model = ClassifierFolder(project / f"models/2d-resnet18-{recipe}")
        record = model.finished_folds()[0]
        print(f"{recipe}: {cost}, {record.standing.step} steps, {record.setup.look.size_px} pixels")
        print(*model.summary().headlines, sep="\n")


def time_planning(folder: Path) -> None:
    """Plan synthetic JPEG slices of 512 x 512, as many as the largest public kidney set has."""
    series = {}
    for scan in range(SCAN_COUNT):
        names = [f"{'abcd'[scan % 4]}/{scan}-{index}" for index in range(SCAN_LENGTH)]
        series |= dict.fromkeys(names, str(scan))
        if not (folder / "many" / f"{names[-1]}.jpg").exists():
            (folder / "many" / names[0]).parent.mkdir(parents=True, exist_ok=True)
            for name, plane in zip(names, scan_slices(scan, SCAN_LENGTH), strict=True):
                Image.fromarray(plane).resize((512, 512), Image.Resampling.BILINEAR).save(
                    folder / "many" / f"{name}.jpg"
                )
    cost = run_measured([*NNSEG, "plan", folder / "many", "-o", folder / "many-project"])
    leaking = leaking_share(ClassProject.open(folder / "many-project"), series)
    print(f"{len(series):,} slices: {cost}; leaking {leaking:.1%}")


PARTS = {"leakage": measure_leakage, "features": time_features, "accuracy": measure_accuracy, "planning": time_planning}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            PARTS[part](arguments.keep or Path(scratch))


if __name__ == "__main__":
    main()
