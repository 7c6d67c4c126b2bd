"""`plan`, `train`, `study` and `demo`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.racing import OURS, THEIRS, Call, Race, run_call
from nnseg.datasets.phantoms import write_cohort
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import write_image, write_mask
from nnseg.runtime.files import write_json

RAW = "raw/Dataset001_Benchmark"
_CROP, _SCAN = (32, 40, 40), (200, 512, 512)
_DISTINCT_SCANS = 6
_NNUNET_PLANS = Call("benchmarks.peers.nnunet_planning:main", ())
_STUDY = """
[data]
dataset = "cases.csv"
synthetic = true
modality = "CT"
test_sites = ["Hospital 3"]
[training]
networks = ["unet"]
folds = 2
trained_folds = [0]
"""


def write_dataset(count: int, shape: tuple[int, ...], folder: Path) -> None:
    """An nnU-Net data set of synthetic scans: a noisy body in air, and one large organ."""
    raw, grid = folder / RAW, Grid.from_spacing(shape, spacing_mm=(1.5, 0.8, 0.8))
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[tuple(slice(-1, 1, size * 1j) for size in shape)])
    body = np.where(y**2 + x**2 < 0.6, 40, -1000).astype(np.int16)
    organ = (z**2 + y**2 + x**2 < 0.14).view(np.uint8)
    for number in range(count):
        write_mask(Mask(organ, grid), raw / "labelsTr" / f"ct{number}.nii.gz")
        path = raw / "imagesTr" / f"ct{number}_0000.nii.gz"
        if shape == _SCAN and number >= _DISTINCT_SCANS:
            path.hardlink_to(path.with_name(f"ct{number % _DISTINCT_SCANS}_0000.nii.gz"))
        else:
            noise = np.random.default_rng(number).integers(-20, 20, shape, np.int16)
            write_image(Image((noise + body + 60 * organ)[None], grid), path)
    labels = {"background": 0, "organ": 1}
    content = {"channel_names": {"0": "CT"}, "labels": labels, "numTraining": count, "file_ending": ".nii.gz"}
    write_json(raw / "dataset.json", content)


def planning() -> Iterator[Race]:
    for size, count, shape in (("small", 10, _CROP), ("large", 6, _SCAN), ("tenfold", 60, _SCAN)):
        yield Race(
            name=f"plan-{size}",
            size=size,
            work=f"{count} CTs of {' × '.join(map(str, shape[::-1]))}",
            make=partial(write_dataset, count, shape),
            line=f"plan {RAW} -o {OURS}",
            function=Call("nnseg.workflows.plan:plan", (RAW, OURS)),
            peers={"nnU-Net": _NNUNET_PLANS},
        )


def write_project(count: int, folder: Path) -> None:
    from nnseg.workflows.plan import plan

    write_dataset(count, _CROP, folder)
    plan(folder / RAW, folder / "project")
    run_call(_NNUNET_PLANS, folder)
    (folder / THEIRS / "preprocessed").rename(folder / "planned")


def training(device: str) -> Iterator[Race]:
    for size, count, steps in (("small", 10, 10), ("large", 100, 100), ("tenfold", 1000, 1000)):
        options = {"folds": ["all"], "steps": steps, "as_planned": True, "device": device}
        yield Race(
            name=f"train-{size}",
            size=size,
            work=f"{steps:,} steps of the planned network, on {count:,} crops",
            make=partial(write_project, count),
            start="project",
            line=f"train {OURS} --fold all --steps {steps} --as-planned --device {device}",
            function=Call("nnseg.workflows.train:train", (OURS,), options),
            peers={"nnU-Net": Call("benchmarks.peers.nnunet_training:main", (steps, device))},
        )


def write_study(count: int, folder: Path) -> None:
    write_cohort(folder, count=count, seed=2)
    (folder / "study.toml").write_text(_STUDY, encoding="utf-8")


def studies(device: str) -> Iterator[Race]:
    for size, count in (("small", 20), ("large", 100), ("tenfold", 1000)):
        yield Race(
            name=f"study-{size}",
            size=size,
            work=f"{count:,} CTs, one U-Net, {count // 2} steps",
            make=partial(write_study, count),
            line=f"study study.toml -o {OURS} --steps {count // 2} --device {device}",
            function=Call("nnseg.studies.study:study", ("study.toml", OURS), {"steps": count // 2, "device": device}),
        )
    yield Race(
        name="demo",
        size="large",
        work="`nnseg demo`",
        line=f"demo -o {OURS} --device {device}",
        function=Call("nnseg.studies.demo:demo", (OURS,), {"device": device}),
    )
