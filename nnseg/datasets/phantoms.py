"""A synthetic CT cohort: the middle of a chest in Hounsfield units, with an esophagus that may bear a tumour.

Most negative scans hold a short thickening of the wall, as peristalsis makes. It looks just like the small skip
lesions that are labelled in positive scans, so a network segments it and only its volume gives it away.
"""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import write_image, write_mask
from nnseg.runtime.parallel import map_ahead
from nnseg.runtime.tables import Row, write_csv

SITES: Final = ("Hospital 1", "Hospital 2", "Hospital 3")
READERS: Final = ("synthetic_reader_1", "synthetic_reader_2")

_WIDTH_MM: Final = 96.0
_LENGTH_MM: Final = 120.0
_FIRST_DAY: Final = datetime.date(2017, 1, 1)
_DAYS: Final = 4 * 365
_WALL_RADIUS_MM: Final = 6.0
_HU: Final = {
    "air": -1000,
    "lung": -830,
    "fat": -90,
    "wall": 30,
    "tumour": 90,
    "heart": 170,
    "aorta": 210,
    "marrow": 260,
    "cortex": 700,
}


@dataclass(frozen=True, slots=True)
class _Thickening:
    """A spindle around the esophagus, `offset_mm` (anterior, right) off its axis."""

    height_mm: float
    length_mm: float
    radius_mm: float
    offset_mm: tuple[float, float]
    is_tumour: bool


def write_cohort(folder: str | Path, *, count: int, seed: int, pixel_mm: float = 2.0) -> Path:
    """Write `count` synthetic patients to `images/`, `masks/` and `cases.csv`, and return the table's path.

    Three in five are positive, one in five comes from the last of `SITES`, and one in four has 1 mm slices where the
    others have 5 mm. Dates run from 2017 to 2020. Negative cases have an empty mask. `READERS` hold made-up calls.
    """
    folder = Path(folder)
    rows = list(map_ahead(lambda index: _write_case(folder, index, count, seed, pixel_mm), range(count)))
    write_csv(folder / "cases.csv", rows)
    return folder / "cases.csv"


def _write_case(folder: Path, index: int, count: int, seed: int, pixel_mm: float) -> Row:
    random = np.random.default_rng([seed, index])
    is_positive = index % 5 in (0, 2, 3)
    # Sites take turns in a way that never falls into step with the statuses.
    site = (0, 1, 0, 1, 2)[(index + index // 5) % 5]
    thickness_mm = 1.0 if index % 4 == 3 else 5.0
    side = round(_WIDTH_MM / pixel_mm)
    grid = Grid.from_spacing((round(_LENGTH_MM / thickness_mm), side, side), spacing_mm=(thickness_mm, *[pixel_mm] * 2))
    thickenings = _draw_thickenings(random, is_positive)
    hu, labels = _render(random, grid, thickenings)
    hu += random.normal(4 * (site - 1), 13 if thickness_mm < 2 else 8, grid.shape)

    name = f"synthetic_{index:03}"
    image_path, mask_path = f"images/{name}.nii.gz", f"masks/{name}.nii.gz"
    write_image(Image(np.rint(hu).clip(-1024).astype(np.int16)[None], grid), folder / image_path)
    write_mask(Mask(labels, grid), folder / mask_path)
    longest_mm = max((each.length_mm for each in thickenings), default=0.0)
    return {
        "case": name,
        "image": image_path,
        "mask": mask_path,
        "status": "positive" if is_positive else "negative",
        "patient": f"synthetic_patient_{index:03}",
        "site": SITES[site],
        "date": (_FIRST_DAY + datetime.timedelta(_DAYS * index // count)).isoformat(),
        "age": round(np.clip(random.normal(68 if is_positive else 62, 9), 30, 92)),
        "sex": "male" if random.random() < 0.65 else "female",
        # A reader calls a thickening by its length, which it misjudges.
        **{reader: "yes" if longest_mm + random.normal(0, 9) > 24 else "no" for reader in READERS},
    }


def _draw_thickenings(random: np.random.Generator, is_positive: bool) -> list[_Thickening]:
    def spindle(height_mm: float, length_mm: tuple[float, float], radius_mm: tuple[float, float]) -> _Thickening:
        anterior_mm, right_mm = random.uniform(-2.5, 2.5, 2)
        sizes = random.uniform(*length_mm), random.uniform(*radius_mm)
        return _Thickening(height_mm, *sizes, (anterior_mm, right_mm), is_positive)

    half = random.choice([-1, 1])
    small = [spindle(-half * random.uniform(30, 46), (13, 20), (7.5, 10))] if random.random() < 0.75 else []
    if not is_positive:
        return small
    if random.random() < 0.06:  # An early tumour, which a volume filter may cost.
        return [spindle(half * random.uniform(0, 30), (18, 26), (8.5, 11))]
    return [spindle(half * random.uniform(12, 26), (32, 62), (10.5, 16)), *small]


def _render(random: np.random.Generator, grid: Grid, thickenings: list[_Thickening]) -> tuple[NDArray, NDArray]:
    """Return Hounsfield units and labels. `up`, `front` and `right` are millimetres from the middle of the chest."""
    shifts_mm = (0.0, *random.uniform(-4, 4, 2))
    up, front, right = np.ix_(
        *(
            ((np.arange(size) - (size - 1) / 2) * step_mm + shift_mm).astype(np.float32)
            for size, step_mm, shift_mm in zip(grid.shape, grid.spacing_mm, shifts_mm, strict=True)
        )
    )
    hu = np.full(grid.shape, _HU["fat"], np.float32)

    def paint(value: float | NDArray, depth_mm: NDArray) -> NDArray:
        """Lay `value` where `depth_mm` is positive, with a partial-volume edge, and return that region."""
        share = np.clip(depth_mm / grid.spacing_mm[-1] + 0.5, 0, 1)
        hu[:] += share * (value - hu)
        return np.broadcast_to(share >= 0.5, grid.shape)

    def rod(front_mm: float | NDArray, right_mm: float | NDArray, radius_mm: float | NDArray) -> NDArray:
        return radius_mm - np.hypot(front - front_mm, right - right_mm)

    paint(_HU["lung"], np.maximum(rod(-8, 68, 42), rod(-8, -76, 42)))
    paint(_HU["heart"], 36 - np.sqrt((0.7 * (up + 38)) ** 2 + (front - 52) ** 2 + (0.8 * (right + 6)) ** 2))
    paint(_HU["air"], np.minimum(rod(27, 3, 7.5), up - 12))
    paint(_HU["aorta"], rod(-12, -25, random.uniform(9.5, 12)))
    paint(_HU["cortex"], rod(-36, 2, 16))
    paint(_HU["marrow"], rod(-36, 2, 13.5))

    sway = random.uniform(0, 2 * np.pi, 2)
    axis_front, axis_right = 2 + 2 * np.sin(up / 30 + sway[0]), 4 + 3 * np.sin(up / 24 + sway[1])
    paint(_HU["wall"], rod(axis_front, axis_right, _WALL_RADIUS_MM))
    labels = np.zeros(grid.shape, np.uint8)
    for each in thickenings:
        towards_front, towards_right = front - axis_front - each.offset_mm[0], right - axis_right - each.offset_mm[1]
        lobes = 1 + 0.1 * np.sin(3 * np.arctan2(towards_front, towards_right) + up / 9 + random.uniform(0, 6))
        along = 2 * (up - each.height_mm) / each.length_mm
        reach = np.hypot(np.hypot(towards_front, towards_right) / (each.radius_mm * lobes), along)
        texture = np.sin(towards_front / 2.5 + up / 6) * np.sin(towards_right / random.uniform(2, 5))
        region = paint(random.normal(_HU["tumour"], 6) + random.uniform(3, 14) * texture, (1 - reach) * each.radius_mm)
        labels[region] = each.is_tumour
    # The lumen is open in places, and squeezed shut where the wall is thick.
    open_mm = np.where(np.sin(up / 11 + sway[0]) > 0.3, 2.2, -3.0)
    for each in thickenings:
        open_mm[np.abs(up - each.height_mm) < each.length_mm / 2 + 4] = -3.0
    paint(_HU["air"], rod(axis_front, axis_right, open_mm))
    return hu, labels
