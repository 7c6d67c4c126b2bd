"""`predict` and `export`. Random weights give masks of noise: the slowest case for nnseg, and full of near ties."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measuring import DATA
from benchmarks.races.masks import lowest_dice
from benchmarks.racing import OURS, THEIRS, Call, Race, Size

_FLAT = (32, 64, 128, 256, 512, 512, 512, 512)
_NARROW = (8, 16)  # To finish on a CPU.
_AT_3_MM = (16, (3.0,) * 3, (96,) * 3)
_TRAINED_SCANS = 30


def write_scans(model: tuple, count: int, shape: tuple[int, int, int], folder: Path) -> None:
    from benchmarks import random_models

    random_models.write_scans(random_models.Job(*model), count, shape, folder)


def write_pictures(model: tuple, count: int, side: int, folder: Path) -> None:
    from benchmarks import random_models

    random_models.write_pictures(random_models.Job(*model), count, side, folder)


def link_trained(folder: Path) -> None:
    (folder / "scans").mkdir()
    for path in sorted((DATA / "hippocampus" / "imagesTr").glob("h*"))[:_TRAINED_SCANS]:
        (folder / "scans" / path.name.replace(".nii", "_0000.nii")).symlink_to(path.resolve())
    (folder / "model").symlink_to((DATA / "nnunet_model").resolve())


def predicting(device: str) -> Iterator[Race]:
    def race(name: str, size: Size, work: str, make: Any, precision: str = "auto") -> Race:
        # At ten times the size, nnU-Net's logits alone would take more memory than most machines have.
        peers = {"nnU-Net": Call("benchmarks.peers.nnunet_prediction:main", ("model", "scans", THEIRS, device))}
        options = {"device": device, "precision": precision}
        return Race(
            name=f"predict-{name}",
            size=size,
            work=work,
            make=make,
            line=f"predict model scans -o {OURS} --device {device} --precision {precision}",
            function=Call("nnseg.workflows.predict:predict", ("model", "scans", OURS), options),
            peers={} if size == "tenfold" else peers,
            agreement=lowest_dice,
        )

    crops = (2, (1.0, 0.8, 0.8), (40,) * 3, (32, 64, 128, 256), (0, 1, 2))
    yield race("small", "small", "2 crops of 40³, mirrored", partial(write_scans, crops, 2, (40,) * 3))
    if DATA.is_dir():
        yield race("trained", "large", f"{_TRAINED_SCANS} MR crops, a trained model, mirrored", link_trained)
    whole = partial(write_scans, _AT_3_MM, 1, (275, 512, 512))
    yield race("3mm", "large", "512 × 512 × 275, 16 labels at 3 mm", whole)
    yield race("fp32", "large", "the same with `--precision fp32`", whole, "fp32")
    fine = partial(write_scans, (16, (1.5,) * 3, (96,) * 3), 1, (140, 512, 512))
    yield race("1.5mm", "large", "512 × 512 × 140, 16 labels at 1.5 mm", fine)
    flat = partial(write_scans, (16, (0.8,) * 2, (512,) * 2, _FLAT), 1, (40, 512, 512))
    yield race("2d", "large", "512 × 512 × 40, 16 labels in 2D", flat)
    pictures = partial(write_pictures, (1, (1.0,) * 2, (512,) * 2, _FLAT), 4, 1024)
    yield race("pictures", "large", "4 colour pictures of 1024²", pictures)
    long = partial(write_scans, (100, *_AT_3_MM[1:]), 1, (1000, 512, 512))
    yield race("long", "tenfold", "512 × 512 × 1,000, 100 labels at 3 mm", long)
    huge = partial(write_pictures, (2, (1.0,) * 2, (512,) * 2, _NARROW), 1, 10_000)
    yield race("huge", "tenfold", "1 colour picture of 10,000², a narrow U-Net", huge)


def write_own_model(folds: int, folder: Path) -> None:
    from benchmarks.random_models import Job, random_model
    from nnseg.inference.card import CARD_NAME, save_fold

    stored = random_model(Job(*_AT_3_MM))
    stored.card.save(folder / "model" / CARD_NAME)
    for fold in range(folds):
        save_fold(folder / "model", fold, stored.folds[0])


def exporting() -> Iterator[Race]:
    for size, folds in (("small", 1), ("large", 5)):
        yield Race(
            name=f"export-{size}",
            size=size,
            work=f"a 3D U-Net with {folds} fold{'s' * (folds > 1)}",
            make=partial(write_own_model, folds),
            line=f"export model --to nnunet -o {OURS}",
            function=Call("nnseg.workflows.export:export", ("model", OURS)),
        )
