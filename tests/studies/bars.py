"""Masks of bars, for studies whose results are known."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_mask
from nnseg.runtime.tables import write_csv

GRID = Grid.from_spacing((4, 4, 50), spacing_mm=(5, 1, 1))

# The lengths of bars of 20 mm³ for each voxel of length: (cohort, reference, "good", "poor", "other").
BARS = [
    ("train", 30, None, None, None),
    ("train", 0, None, None, None),
    *[("validation", length, length, length - 10, length - 2) for length in (20, 30, 40)],
    ("validation", 0, 4, 25, 6),
    ("validation", 0, 0, 15, 0),
    *[("test", length, length, length, length - 3) for length in (24, 28, 36, 44)],
    ("test", 18, 18, 18, 10),
    ("test", 10, 10, 10, 10),
    ("test", 0, 8, 8, 8),
    ("test", 0, 14, 0, 0),
    ("test", 0, 0, 0, 0),
]
MASKS = "".join(
    f'[[masks]]\nname = "{name}"\npath = "{name}"\nfamily = "{family}"\n'
    for name, family in (("poor", "U-Net"), ("good", "U-Net"), ("other", "U-Mamba"))
)


def write_bar(path, length):
    labels = np.zeros(GRID.shape, np.uint8)
    labels[1:3, 1:3, 1 : 1 + length] = 1
    write_mask(Mask(labels, GRID), path)


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@dataclass
class Finished:
    """A study from finished masks, whose every figure can be worked out by hand."""

    folder: Path
    rows: list

    @property
    def output(self):
        return self.folder / "out"

    def write(self, top="", data="", rest=MASKS):
        write_csv(self.folder / "cases.csv", self.rows)
        path = self.folder / "study.toml"
        path.write_text(f'{top}\n[data]\ndataset = "cases.csv"\n{data}\n{rest}', encoding="utf-8")
        return path

    def page(self):
        return (self.output / "report.html").read_text(encoding="utf-8")


def make_finished(folder):
    rows = []
    for number, (cohort, *lengths) in enumerate(BARS):
        name = f"c{number:02}"
        for masks, length in zip(("truth", "good", "poor", "other"), lengths, strict=True):
            if length is not None:
                write_bar(folder / masks / f"{name}.nii.gz", length)
        row = {"case": name, "mask": f"truth/{name}.nii.gz", "cohort": cohort, "patient": f"p{number}"}
        rows.append(row | {"age": 50 + number, "radiologist": "yes" if number % 2 else "no"})
    return Finished(folder, rows)
