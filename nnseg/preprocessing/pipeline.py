"""The steps from a scan to the network's input, in nnU-Net's order: turn, crop, normalise, resample."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.colours import as_colour, as_grey
from nnseg.imaging.grid import Box, Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.nonzero import fill_nonfinite, nonzero_box, nonzero_region
from nnseg.imaging.orientation import AxisOrder
from nnseg.plans.plan import Channel, Configuration, DataPlan
from nnseg.preprocessing.normalising import Scaling, find_scaling
from nnseg.preprocessing.resampling import Resampling, find_coarse_axis
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_voxels_within_limit


@dataclass(frozen=True, slots=True)
class Placement:
    """How the network's voxels lie in the scan: the record that carries labels there and logits back."""

    grid: Grid
    order: AxisOrder
    box: Box  # In the axes after `order`.
    forward: Resampling
    backward: Resampling

    def view(self, voxels: NDArray) -> NDArray:
        """Return the turned and cropped part of an array on `grid`. Writing to it fills that array."""
        return self.order.apply(voxels)[(slice(None),) * (voxels.ndim - 3) + self.box.slices]


@dataclass(frozen=True, slots=True, eq=False)
class Prepared:
    voxels: NDArray[np.float32]  # (channel, z, y, x), for 2D networks too.
    placement: Placement
    notes: tuple[str, ...]
    source: object  # What to name in a message.
    partner: "Prepared | None" = None  # The same scan, for the other model of an ensemble.


def prepare(image: Image, data: DataPlan, configuration: Configuration, what: object = "the image") -> Prepared:
    if data.pictures and (data.pictures.is_colour or len(data.channels) == 1):
        image = as_colour(image) if data.pictures.is_colour else as_grey(image)
    _require_channels(image, data, what)
    filled = fill_nonfinite(image, what)
    finite = None if filled is image else np.isfinite(image.voxels)
    is_masked = any(_is_masked(channel) for channel in data.channels)
    # Some tools put NaN around a stripped brain where others put 0.
    outline = np.where(finite, image.voxels, 0) if is_masked and finite is not None else filled.voxels
    placement = _place(outline, image.grid, data, configuration, what)
    region = nonzero_region(placement.view(outline)) if is_masked else None

    def prepared_channel(index: int, channel: Channel) -> NDArray[np.float32]:
        voxels = placement.view(filled.voxels[index])
        counted = None if finite is None else placement.view(finite[index])
        if region is not None and _is_masked(channel):
            scaling = find_scaling(voxels, channel, region if counted is None else region & counted, what)
            voxels, scaling = np.where(region, scaling.apply(voxels), np.float32(0)), Scaling()
        else:
            scaling = find_scaling(voxels, channel, counted, what)
        return placement.forward.cubic(voxels, scaling.apply)

    if len(data.channels) == 1:
        stacked = prepared_channel(0, data.channels[0])[None]
    else:  # Filled a channel at a time, as stacking would hold all of them twice.
        stacked = np.empty((len(data.channels), *placement.forward.new_shape), np.float32)
        for index, channel in enumerate(data.channels):
            stacked[index] = prepared_channel(index, channel)
    return Prepared(np.ascontiguousarray(stacked), placement, filled.notes, what)


def prepare_labels(mask: Mask, prepared: Prepared, data: DataPlan | None = None) -> NDArray:
    """Return `mask`, which lies on the scan's grid, on the voxels of `prepared`. Its label numbers are kept."""
    forward = prepared.placement.forward
    labels = np.array(prepared.placement.view(mask.labels), order="C")
    if forward.old_shape == forward.new_shape:
        return labels
    from nnseg.preprocessing.label_kernels import resize_labels  # numba is slow to import.

    resized = np.empty(forward.new_shape, labels.dtype)
    planes, rows, columns = forward.taps()
    resize_labels(labels, planes, rows, columns, resized)
    return resized


def axis_order(grid: Grid, data: DataPlan) -> AxisOrder:
    """Return the order that takes a scan's axes to the network's."""
    return (AxisOrder.to_ras(grid) if data.orientation == "ras" else AxisOrder()).then(AxisOrder(data.transpose))


def _is_masked(channel: Channel) -> bool:
    return channel.masked and channel.normalisation == "zscore"


def _require_channels(image: Image, data: DataPlan, what: object) -> None:
    if len(image.voxels) != len(data.channels):
        names = ", ".join(f"_{index:04} {channel.name}" for index, channel in enumerate(data.channels))
        raise NnsegError(
            f"{what}: it holds {len(image.voxels)} volume(s), but the model takes {len(data.channels)} ({names}). "
            "Give one volume for each channel, in files whose names end so."
        )


def _place(voxels: NDArray, grid: Grid, data: DataPlan, configuration: Configuration, what: object) -> Placement:
    order = axis_order(grid, data)
    box = nonzero_box(order.apply(voxels))
    old_mm = [grid.spacing_mm[axis] for axis in order.source]
    new_mm = [old_mm[0], *configuration.spacing_mm][-3:]  # A 2D network takes the slices as they are.
    sizes = [old / new * size for old, new, size in zip(old_mm, new_mm, box.shape, strict=True)]
    shape = tuple(max(1, round(min(size, 2**62))) for size in sizes)
    resampled = f"{what} at the model's spacing"
    require_voxels_within_limit(math.prod(shape), resampled)
    require_memory(4 * (len(voxels) * shape[0] + max(box.shape[0], shape[0])) * shape[1] * shape[2], resampled)
    forward = Resampling(box.shape, shape, find_coarse_axis(old_mm, new_mm), averages=grid.is_picture)
    return Placement(grid, order, box, forward, Resampling(shape, box.shape, find_coarse_axis(new_mm, old_mm)))
