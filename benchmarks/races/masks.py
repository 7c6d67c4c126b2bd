"""`tune`, `postprocess` and `evaluate`."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.racing import OURS, THEIRS, Call, Race
from benchmarks.synthetic import as_mask, blobs, organ_masks, tumour_masks
from nnseg.imaging.image import Mask
from nnseg.imaging.io import read_mask, write_mask

SIDES = ("predicted", "true")
_DISTINCT_CASES = 10


def write_pairs(make: Callable[[int], Sequence[Mask]], count: int, folder: Path) -> None:
    """Ten pairs differ, and the others are copies of them."""
    for number in range(min(count, _DISTINCT_CASES)):
        for mask, side in zip(make(number), SIDES, strict=True):
            write_mask(mask, folder / side / f"{number}.nii.gz")
            for copy in range(number + _DISTINCT_CASES, count, _DISTINCT_CASES):
                (folder / side / f"{copy}.nii.gz").write_bytes((folder / side / f"{number}.nii.gz").read_bytes())


def crops(seed: int) -> list[Mask]:
    return [as_mask(blobs((40, 56, 56), [9, 7, *specks], seed=seed)) for specks in ([2, 1], [])]


def tumours(seed: int) -> list[Mask]:
    return tumour_masks(seed, is_positive=seed % 5 < 3)


def cohorts(usual: int) -> Iterator[dict]:
    yield {"size": "small", "work": "1 mask of 56 × 56 × 40", "make": partial(write_pairs, crops, 1)}
    for size, count in (("large", usual), ("tenfold", 10 * usual)):
        work = f"{count:,} tumour masks of 512 × 512 × 300"
        yield {"size": size, "work": work, "make": partial(write_pairs, tumours, count)}


def tuning() -> Iterator[Race]:
    for cohort in cohorts(10):
        yield Race(
            name=f"tune-{cohort['size']}",
            **cohort,
            line=f"tune predicted true -o {OURS}/steps.json",
            function=Call("nnseg.workflows.tune:tune", (*SIDES, f"{OURS}/steps.json")),
            peers={"nnU-Net": Call("benchmarks.peers.nnunet_tuning:main", (*SIDES, THEIRS))},
        )


def postprocessing() -> Iterator[Race]:
    steps = {"min_volume_mm3": 50, "per": "lesion", "convex_hull": True}
    for cohort in cohorts(10):
        yield Race(
            name=f"postprocess-{cohort['size']}",
            **cohort,
            line=f"postprocess predicted -o {OURS} --min-volume 50 --per lesion --convex-hull",
            function=Call("nnseg.workflows.postprocess:postprocess", ("predicted", OURS), steps),
            peers={"cc3d": Call("benchmarks.peers.cc3d_hulls:main", ("predicted", THEIRS, 50))},
            agreement=lowest_dice,
        )


def evaluating() -> Iterator[Race]:
    peers = {
        name: Call(f"benchmarks.peers.{name.lower()}_scores:main", (*SIDES, THEIRS)) for name in ("MONAI", "SciPy")
    }
    scoring = partial(
        Race,
        line=f"evaluate predicted true -o {OURS}",
        function=Call("nnseg.workflows.evaluate:evaluate", (*SIDES, OURS)),
        agreement=largest_difference,
    )
    for cohort in cohorts(100):
        yield scoring(name=f"evaluate-{cohort['size']}", **cohort, peers={"SciPy": peers["SciPy"]})
    for size, shape in (("small", (30, 101, 122)), ("large", (90, 303, 366)), ("tenfold", (380, 512, 512))):
        yield scoring(
            name=f"evaluate-organs-{size}",
            size=size,
            work=f"40 labels in {' × '.join(map(str, shape[::-1]))}",
            make=partial(write_pairs, lambda _, shape=shape: organ_masks(shape), 1),
            peers=peers,
        )


def lowest_dice(folder: Path) -> str:
    """Of the case that agrees least, with the labels pooled."""
    scores = []
    for path in (path for ending in ("nii.gz", "png") for path in (folder / THEIRS).glob(f"*.{ending}")):
        ours, theirs = read_mask(folder / OURS / path.name).labels, read_mask(path).labels
        total = np.count_nonzero(ours) + np.count_nonzero(theirs)
        scores.append(2 * np.count_nonzero((ours == theirs) & (ours > 0)) / total if total else 1)
    return f"Dice {min(scores):.4f}"


def largest_difference(folder: Path) -> str:
    with (folder / OURS / "cases.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["case"], int(row["label"])): row for row in csv.DictReader(file)}
    differences = [
        abs(float(rows[case, label][column]) - value)
        for case, label, *values in json.loads((folder / THEIRS / "scores.json").read_text())
        for column, value in zip(("dice", "hd95_mm"), values, strict=True)
    ]
    return f"Within {max(differences):.0e}" if any(differences) else "Equal scores"
