"""The planes that a SEG or RTSTRUCT is drawn onto, and the way from them to a grid."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.dicom.stack import Stack
from nnseg.imaging.grid import LPS_TO_RAS, Grid
from nnseg.imaging.orientation import AxisOrder
from nnseg.runtime.errors import NnsegError

_OFF_PLANE: Final = 0.25  # Of a slice. Planning systems round positions to a tenth of a millimetre.


def is_striped(indices: Collection[int]) -> bool:
    """Tell whether slices are skipped at a steady pace."""
    gaps = np.diff(sorted(set(indices)))
    return bool(((gaps[1:] == gaps[:-1]) & (gaps[1:] > 1) & (gaps[1:] <= 8)).any())


@dataclass(frozen=True, slots=True)
class Canvas:
    stack: Stack
    is_acquired: bool  # Whether these are a series' own planes, and not merely a grid's slices.
    path: Path  # Of the mask.
    part: str = ""  # The structure that is being placed, where the others may be sound.

    @classmethod
    def facing(cls, normal: NDArray | None, grid: Grid, series: DicomSeries | None, path: Path) -> Self:
        """Return the grid's planes that are most nearly square to `normal`, or with None its own slices."""
        directions = (LPS_TO_RAS @ grid.affine)[:3, :3] / grid.spacing_mm
        axis = 0 if normal is None else int(np.abs(normal @ directions).argmax())
        if series and axis == 0:
            return cls(series.stack, True, path)
        order = AxisOrder((axis, *(other for other in range(3) if other != axis)))
        return cls(Stack.of_grid(order.apply_to_grid(grid)), False, path)

    def locate(self, points: NDArray) -> tuple[int, NDArray[np.float64]]:
        """Return the plane that holds `points`, and their rows and columns in it."""
        places = self.stack.coordinates(points)
        index = int(np.abs(self.stack.places[:, 0] - places[:, 0].mean()).argmin())
        places -= self.stack.places[index]
        off_mm = np.abs(places[:, 0]).max()
        if not off_mm <= _OFF_PLANE * self.stack.gap_mm:
            raise self.mismatch(f"part of {self.part or 'it'} lies {off_mm:.3g} mm from the nearest slice")
        return index, places[:, 1:]

    def require_no_skipped_slices(self, indices: Collection[int]) -> None:
        """On a grid alone, a structure on every other slice was drawn on thicker slices, and would come out striped."""
        if not self.is_acquired and is_striped(indices):
            raise self.mismatch("it was drawn on slices that are further apart")

    def mismatch(self, how: str) -> NnsegError:
        cure = "Check that the series is whole, or export the mask again on it."
        return NnsegError(
            f"{self.path}: it does not lie on its image's grid ({self.stack.grid}): {how}. "
            + (cure if self.is_acquired else "Give the DICOM series that it was drawn on as its image.")
            + (" To leave a structure out, name the others with --structures." if self.part else "")
        )
