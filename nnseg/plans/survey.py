"""Reading each case once, and keeping the little that the fingerprint, the folds and the audit need."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import is_test
from nnseg.imaging.colours import without_repeats
from nnseg.imaging.grid import Grid, Shape, bounding_box
from nnseg.imaging.image import Image, Mask, count_labels
from nnseg.imaging.nonzero import fill_nonfinite, nonzero_box
from nnseg.imaging.orientation import AxisOrder
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.limits import require_labels_within_limit

_SAMPLED_VOXELS: Final = 30_000


@dataclass(frozen=True, slots=True)
class Spread:
    """The 0.5th, 50th and 99.5th percentiles of a whole channel."""

    low: float
    median: float
    high: float


@dataclass(frozen=True, slots=True, eq=False)
class Foreground:
    """One channel's intensities under the mask. Each of `quantiles` stands for an equal share of the voxels."""

    mean: float
    variance: float
    min: float
    max: float
    quantiles: NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Survey:
    """Shapes and spacings are in RAS order. A test case has no `foreground`."""

    case: Case
    shape: Shape
    cropped_shape: Shape
    spacing_mm: tuple[float, ...]
    voxel_hash: str  # Equal for equal voxels, in any format, number type and axis order.
    spreads: tuple[Spread, ...]
    label_voxels: Mapping[int, int] = field(default_factory=dict)
    label_names: Mapping[int, str] = field(default_factory=dict)
    foreground: tuple[Foreground | None, ...] = ()
    share_on_zeros: float = 0.0  # Of the labelled voxels, those where every channel is 0.
    notes: tuple[str, ...] = ()
    is_picture: bool = False
    is_colour: bool = False

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def is_positive(self) -> bool:
        return bool(self.label_voxels) or self.case.status == "positive"


def survey_case(case: Case, *, quantile_count: int, ignore_label: int | None) -> Survey:
    raw = without_repeats(case.read_image())
    image = fill_nonfinite(raw, case.channels[0].path)
    _require_single_precision(image, case)
    order = AxisOrder.to_ras(image.grid)
    upright = order.apply(image.voxels)
    mask = None if is_test(case.cohort) and case.mask is None else read_labelled(case, image.grid, ignore_label)
    label_voxels = _checked_labels(case, mask) if mask else {}
    labelled = _labelled_voxels(raw, mask) if mask and not is_test(case.cohort) else np.empty((0, 0))
    cropped_shape = nonzero_box(image.voxels).shape
    return Survey(
        case=case,
        shape=upright.shape[1:],
        cropped_shape=tuple(cropped_shape[axis] for axis in order.source),
        spacing_mm=tuple(image.grid.spacing_mm[axis] for axis in order.source),
        voxel_hash=_voxel_hash(upright),
        spreads=tuple(map(_spread, upright)),
        label_voxels=label_voxels,
        label_names=mask.names if mask else {},
        foreground=tuple(_foreground(values, quantile_count) for values in labelled),
        share_on_zeros=1 - float(labelled.any(axis=0).mean()) if labelled.size else 0.0,
        notes=image.notes + (mask.notes if mask else ()),
        is_picture=raw.grid.is_picture,
        is_colour=raw.is_colour,
    )


def read_labelled(case: Case, onto: Grid, ignore_label: int | None) -> Mask:
    """Return the case's mask, with the voxels that nobody labelled as background."""
    mask = case.read_mask(onto)
    if ignore_label is None:
        return mask
    known = mask.labels != ignore_label
    if case.mask and not known.any():
        raise NnsegError(f"{case.mask.path}: every voxel has the ignore label. Label some, or remove the case.")
    return replace(mask, labels=mask.labels * known)


def _require_single_precision(image: Image, case: Case) -> None:
    if image.voxels.dtype == np.float64 and max(-image.voxels.min(), image.voxels.max()) > np.finfo(np.float32).max:
        raise NnsegError(
            f"{case.channels[0].path}: it holds values past 1e38, which no scanner gives. Export it again."
        )


def _checked_labels(case: Case, mask: Mask) -> dict[int, int]:
    counts = count_labels(mask.labels)
    what = case.mask.path if case.mask else case.name
    require_labels_within_limit(len(counts), what)
    if case.status and bool(counts) != (case.status == "positive"):
        found = f"marks {sum(counts.values()):,} voxels" if counts else "is empty"
        raise NnsegError(f"{what}: the table calls this case {case.status}, but its mask {found}. Correct one of them.")
    return counts


def _labelled_voxels(image: Image, mask: Mask) -> NDArray:
    box = bounding_box(mask.labels)
    if box is None:
        return np.empty((len(image.voxels), 0))
    inside = mask.labels[box.slices] != 0
    return np.stack([channel[box.slices][inside] for channel in image.voxels])


def _foreground(values: NDArray, quantile_count: int) -> Foreground | None:
    # Sorted first, so that even the rounding of the sums is the same in every axis order.
    values = values[np.isfinite(values)].astype(np.float32, copy=False)
    values.sort()
    if not values.size:
        return None
    mean = values.mean(dtype=np.float64)
    squares = sum(np.square(part - mean).sum() for part in np.array_split(values, 1 + (values.size >> 20)))
    ranks = ((np.arange(quantile_count) + 0.5) * values.size / quantile_count).astype(int)
    return Foreground(float(mean), float(squares / values.size), float(values[0]), float(values[-1]), values[ranks])


def _spread(channel: NDArray) -> Spread:
    step = max(1, math.floor((channel.size / _SAMPLED_VOXELS) ** (1 / 3)))
    sample = np.sort(channel[::step, ::step, ::step].astype(np.float32), axis=None)
    return Spread(*(float(sample[int(share * sample.size)]) for share in (0.005, 0.5, 0.995)))


def _voxel_hash(upright: NDArray) -> str:
    slabs = (slab for channel in upright for slab in np.array_split(channel, max(4, channel.size >> 18)))
    # Adding 0 turns -0.0 into 0.0.
    checksums = [crc32(np.add(slab, 0, dtype=np.float32, order="C").reshape(-1).data) for slab in slabs]
    return hash_text(str(upright.shape), str(checksums))
