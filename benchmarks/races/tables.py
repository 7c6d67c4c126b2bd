"""`compare` and `radiomics`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.racing import OURS, Call, Race
from benchmarks.synthetic import lesion
from nnseg.imaging.io import write_image, write_mask
from nnseg.runtime.tables import write_csv

_DISTINCT_LESIONS = 24


def write_calls(cases: int, readers: int, folder: Path) -> None:
    random = np.random.default_rng(0)
    truth = random.integers(2, size=cases)
    calls = {f"reader_{number}": truth ^ (random.random(cases) < 0.1) for number in range(readers)}
    columns = {"case": range(cases), "truth": truth} | calls
    write_csv(folder / "calls.csv", ({name: column[at] for name, column in columns.items()} for at in range(cases)))


def comparing() -> Iterator[Race]:
    for size, cases, readers in (("small", 900, 4), ("large", 20_000, 20), ("tenfold", 200_000, 20)):
        yield Race(
            name=f"compare-{size}",
            size=size,
            work=f"{cases:,} cases, {readers} readers",
            make=partial(write_calls, cases, readers),
            line=f"compare calls.csv --truth truth -o {OURS}",
            function=Call("nnseg.workflows.compare:compare", ("calls.csv", OURS), {"truth": "truth"}),
            peers={"statsmodels": Call("benchmarks.peers.statsmodels_tests:main", ("calls.csv",))},
        )


def write_lesions(count: int, voxels: int, sets: list[str], folder: Path) -> None:
    distinct = min(count, _DISTINCT_LESIONS)
    for seed, size in enumerate(np.linspace(0.8, 1.2, distinct + 2)[1:-1] * voxels):
        for outline_seed, masks in enumerate(sets):
            image, mask = lesion(size, seed, outline_seed=outline_seed)
            write_mask(mask, folder / masks / f"{seed}.nii.gz")
        write_image(image, folder / "images" / f"{seed}.nii.gz")
    for copy in range(distinct, count):
        for part in ("images", *sets):
            (folder / part / f"{copy}.nii.gz").write_bytes((folder / part / f"{copy % distinct}.nii.gz").read_bytes())


def radiomics() -> Iterator[Race]:
    two = ["first", "second"]
    for size, count, voxels, sets in (
        ("small", 1, 4_000, two[:1]),
        ("large", 24, 200_000, two),
        ("tenfold", 240, 200_000, two),
    ):
        yield Race(
            name=f"radiomics-{size}",
            size=size,
            work=f"{count} lesion{'s' * (count > 1)} of {voxels:,} voxels{', 2 mask sets' * (sets == two)}",
            make=partial(write_lesions, count, voxels, sets),
            line=f"radiomics images {' '.join(sets)} -o {OURS}",
            function=Call("nnseg.workflows.radiomics:radiomics", ("images", sets, OURS)),
            peers={"PyRadiomics": Call("benchmarks.peers.pyradiomics_features:main", ("images", sets))},
        )
