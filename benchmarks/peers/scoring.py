"""What the scripts that score masks share: reading pairs with nibabel, and saving Dice and HD95."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import nibabel
import numpy as np

Score = Callable[[np.ndarray, np.ndarray, list[float]], Iterable[tuple[int, float, float]]]


def score_folders(score: Score, predictions: str, references: str, output: str) -> None:
    rows = []
    for path in Path(references).iterdir():
        files = nibabel.load(Path(predictions, path.name)), nibabel.load(path)
        masks, spacing_mm = [np.asarray(file.dataobj).T for file in files], files[1].header.get_zooms()[::-1]
        rows += [(path.name.removesuffix(".nii.gz"), *row) for row in score(*masks, list(map(float, spacing_mm)))]
    Path(output).mkdir()
    Path(output, "scores.json").write_text(json.dumps(rows))
