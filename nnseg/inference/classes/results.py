"""The rows of a classifier's `results.csv`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def result_columns(classes: Sequence[str]) -> list[str]:
    return ["case", "status", "message", "predicted", *(f"probability_{name}" for name in classes)]


def result_row(case: str, classes: Sequence[str], probabilities: NDArray, message: str = "") -> dict[str, object]:
    cells = [case, "ok", message, classes[int(np.argmax(probabilities))], *(float(f"{p:.9g}") for p in probabilities)]
    return dict(zip(result_columns(classes), cells, strict=True))
