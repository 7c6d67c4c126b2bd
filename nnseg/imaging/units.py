"""What sizes are called. A picture has no spacing, so it has areas in pixels where a scan has volumes in mm³."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Final

_WORDS: Final = {
    "mm³": "px",
    "mm": "px",
    "volume": "area",
    "Volume": "Area",
    "voxel": "pixel",
    "voxels": "pixels",
    "scan": "picture",
    "scans": "pictures",
    "Scans": "Pictures",
    "3D convex": "convex",
    "slice-by-slice convex": "convex",
}
_WORD: Final = re.compile(rf"\b({'|'.join(_WORDS)})(?!\w)")
_PARTS: Final = {"mm3": "px", "mm": "px", "volume": "area"}
_ACROSS_SLICES: Final = ("length_mm", "superior_mm", "slice_mm")
_PLACES: Final = {"right_mm": "column_px", "anterior_mm": "row_px"}  # See `Grid.of_picture`.


@dataclass(frozen=True, slots=True)
class Units:
    """Give it only nnseg's own words and columns, never a user's."""

    in_pixels: bool = False

    def say(self, text: str) -> str:
        """
        >>> Units(in_pixels=True).say("The volume is 7 mm³, and HD95 2 mm.")
        'The area is 7 px, and HD95 2 px.'
        """
        return _WORD.sub(lambda match: _WORDS[match[1]], text) if self.in_pixels else text

    def column(self, name: str) -> str:
        """
        >>> [Units(in_pixels=True).column(name) for name in ("hd95_mm_ci_low", "volume_2_mm3", "dice")]
        ['hd95_px_ci_low', 'area_2_px', 'dice']
        """
        if not self.in_pixels:
            return name
        return _PLACES.get(name) or "_".join(_PARTS.get(part, part) for part in name.split("_"))

    def columns(self, names: Iterable[str]) -> list[str]:
        return [self.column(name) for name in names if self.has(name)]

    def has(self, name: str) -> bool:
        """A picture has nothing across its one slice."""
        return not (self.in_pixels and name.endswith(_ACROSS_SLICES))

    def row(self, cells: Mapping[str, object]) -> dict[str, object]:
        return {
            self.column(name): 0 - cell if self.in_pixels and name in _PLACES and isinstance(cell, float) else cell
            for name, cell in cells.items()
            if self.has(name)
        }


MILLIMETRES: Final = Units()
