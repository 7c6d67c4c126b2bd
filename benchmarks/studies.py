"""The six-model detection study on two cohorts, and the two classification studies under both protocols.

python -m benchmarks.studies [synthetic] [nodules] [renal] [brain] [--output FOLDER] [--budget 3m]
"""

import argparse
import csv
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measuring import DATA, NNSEG, run_measured
from nnseg.datasets.phantoms import READERS, write_cohort
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.tables import write_csv
from nnseg.studies.study import example_text

_NODULE_PATIENTS = {"train": 70, "validation": 20, "test": 30}
_NODULE_NEGATIVES = 30
_NODULE_STUDY = """
title = "U-Net and U-Mamba on lung nodule crops"
notice = '''Crops from LIDC-IDRI (Armato et al. 2011; CC BY 3.0), outlined by its thoracic radiologists. Credit also \
the National Cancer Institute and the Foundation for the NIH. The reference is the union of their outlines. This is a \
subset drawn by patient. Crops do not test detection in a whole scan.'''
[data]
dataset = "cases.csv"
modality = "CT"
[training]
configs = ["2d", "3d_fullres"]
networks = ["unet", "umamba-bot", "umamba-enc"]
"""


def synthetic(folder: Path, budget: str) -> None:
    """The shipped esophageal protocol, with only the readers' names changed and the data called synthetic."""
    write_cohort(folder, count=120, seed=1)
    text = example_text().replace("[data]\n", "[data]\nsynthetic = true\n")
    for number, reader in enumerate(READERS, start=1):
        text = text.replace(f"radiologist_{number}", reader)
    _study(folder, text, budget)


def nodules(folder: Path, budget: str) -> None:
    """One patient gives every negative, so they can lie in one cohort only. Validation needs them, for its cut."""
    source = DATA / "lung_nodules"
    with (source / "cases.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    negatives = [row for row in rows if row["status"] == "negative"][:_NODULE_NEGATIVES]
    patients = sorted({row["patient"] for row in rows} - {negatives[0]["patient"]}, key=hash_text)
    places = [cohort for cohort, count in _NODULE_PATIENTS.items() for _ in range(count)]
    cohorts = dict(zip(patients, places, strict=False)) | {negatives[0]["patient"]: "validation"}
    chosen = [row for row in rows if row["status"] == "positive" and row["patient"] in cohorts] + negatives
    for row in chosen:
        row |= {name: os.fspath(source / row[name]) for name in ("image", "mask") if row[name]}
        row["cohort"] = cohorts[row["patient"]]
    write_csv(folder / "cases.csv", chosen)
    _study(folder, _NODULE_STUDY, budget)


def renal(folder: Path, budget: str) -> None:
    credit = "Slices of the CT KIDNEY DATASET, gathered and labelled by Islam et al. 2022 (CC BY 4.0)."
    _example(folder, "renal", DATA / "kidney_slices" / "images", credit, budget, ["flaws", "leakage", "training"])


def brain(folder: Path, budget: str) -> None:
    credit = "Slices of Jun Cheng's brain tumour data set on figshare (CC BY 4.0)."
    _example(folder, "brain", DATA / "brain_slices", credit, budget, ["class_metrics", "ssim", "splits", "training"])


def _example(folder: Path, paper: str, dataset: Path, credit: str, budget: str, tables: Sequence[str]) -> None:
    """The shipped example under each protocol, with only its data and their credit filled in."""
    text = example_text(paper).replace('dataset = "slices"', f"dataset = {json.dumps(str(dataset))}")
    for protocol in ("paper", "sound"):
        settings = f'notice = "{credit}"\nprotocol = "{protocol}"'
        _study(folder / protocol, text.replace('protocol = "paper"', settings), budget, tables)


def _study(
    folder: Path, text: str, budget: str, tables: Sequence[str] = ("validation", "summary", "radiomics")
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.toml").write_text(text, encoding="utf-8")
    cost = run_measured([*NNSEG, "study", folder / "study.toml", "-o", folder / "out", "--budget", budget])
    print(f"{folder.name}, --budget {budget}: {cost}")
    for name in tables:
        print((folder / "out" / "tables" / f"{name}.csv").read_text(encoding="utf-8"))


def main() -> None:
    parts = {part.__name__: part for part in (synthetic, nodules, renal, brain)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--output", type=Path, help="keep the results here")
    parser.add_argument("--budget", default="3m")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or parts:
            parts[name]((arguments.output or Path(scratch)) / name, arguments.budget)


if __name__ == "__main__":
    main()
