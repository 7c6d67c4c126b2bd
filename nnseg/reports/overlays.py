"""One slice of a scan with its masks outlined, the radiological way up and in true proportion."""

import io
from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Bitmap
from PIL import ImageColor, ImageDraw

from nnseg.imaging.grid import Grid, bounding_box
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.orientation import AxisOrder
from nnseg.reports.page import Picture

# Okabe and Ito's colours, those that show best on a grey scan first.
OUTLINES: Final = {
    "blue": "#56B4E9",
    "orange": "#E69F00",
    "green": "#009E73",
    "pink": "#CC79A7",
    "yellow": "#F0E442",
    "red": "#D55E00",
}
_SIDE_PIXELS: Final = 384
_SMALLEST_VIEW_MM: Final = 100.0
# For a slice across each RAS array axis: the patient's side at the top and on the left of the picture.
_SIDES: Final = (("A", "R"), ("S", "R"), ("S", "A"))


def overlay(image: Image | None, *masks: Mask, caption: str, name: str = "") -> Picture:
    """Show the slice in which the masks differ most, or else hold most, enlarged around them.

    All must share one grid. One mask gets a colour of `OUTLINES` for each label; several get one for each mask, in
    order. With no image, the masks are drawn on black.
    """
    grid = masks[0].grid if image is None else image.grid
    order = AxisOrder.to_ras(grid)
    upright = order.apply_to_grid(grid)
    axis = _viewing_axis(upright)
    index = _telling_slice([mask.labels for mask in masks], order.source[axis], order.flipped[axis], grid.shape)

    def plane(voxels: NDArray) -> NDArray:
        one_slice = voxels[(slice(None),) * order.source[axis] + (slice(index, index + 1),)]
        return order.apply(one_slice).squeeze(axis)[::-1, ::-1]

    planes = [plane(mask.labels) for mask in masks]
    sizes, spacing_mm = np.delete(upright.shape, axis), np.delete(upright.spacing_mm, axis)
    pixels = _pixel_indices(planes, sizes, spacing_mm)
    if image is not None and grid.is_picture:
        shown = _as_shown(np.stack([plane(each)[pixels] for each in image.voxels[: 3 if image.is_colour else 1]], -1))
    else:
        grey = np.zeros(sizes, np.uint8) if image is None else _windowed(plane(image.voxels[0]), pixels, planes)
        shown = grey[pixels][..., None]
    canvas = np.repeat(shown, 3 // shown.shape[-1], axis=-1)
    _draw_outlines(canvas, [labels[pixels] for labels in planes])
    return Picture(caption, _encoded(canvas, () if grid.is_picture else _SIDES[axis]), "jpeg", name)


def _viewing_axis(upright: Grid) -> int:
    """Axial, unless the scan is one slice, or has thick slices, in another plane."""
    if 1 in upright.shape:
        return upright.shape.index(1)
    spacing_mm = upright.spacing_mm
    return int(np.argmax(spacing_mm)) if max(spacing_mm) > 1.5 * sorted(spacing_mm)[1] else 0


def _telling_slice(label_maps: Sequence[NDArray], axis: int, flipped: bool, shape: Sequence[int]) -> int:
    counts = np.zeros(shape[axis], int)
    if label_maps[1:]:
        counts = _counts_along(label_maps[0] != label_maps[1], axis)
    if label_maps and not counts.any():
        counts = _counts_along(label_maps[0], axis)
    best = np.flatnonzero(counts == counts.max())
    best = best[::-1] if flipped else best  # So that the middle of an even number is one slice in every layout.
    return int(best[len(best) // 2])


def _counts_along(voxels: NDArray, axis: int) -> NDArray[np.int64]:
    counts = np.zeros(voxels.shape[axis], int)
    if box := bounding_box(voxels):
        counts[box.slices[axis]] = np.count_nonzero(voxels[box.slices], axis=tuple({0, 1, 2} - {axis}))
    return counts


def _pixel_indices(planes: Sequence[NDArray], sizes: NDArray, spacing_mm: NDArray) -> tuple[NDArray, ...]:
    """Return the voxel under each pixel of a view that holds the masks and their surroundings."""
    whole_mm = sizes * spacing_mm
    view_mm, centre_mm = whole_mm, whole_mm / 2
    if planes and (box := bounding_box(np.any(planes, axis=0))):
        view_mm = np.minimum(max(1.6 * np.max(box.shape * spacing_mm), _SMALLEST_VIEW_MM), whole_mm)
        centre_mm = np.clip(np.add(box.start, box.stop) / 2 * spacing_mm, view_mm / 2, whole_mm - view_mm / 2)
    counts = np.maximum(np.rint(_SIDE_PIXELS * view_mm / view_mm.max()), 1).astype(int)
    return np.ix_(
        *(
            ((centre + ((np.arange(count) + 0.5) / count - 0.5) * view) / step).astype(int)
            for count, centre, view, step in zip(counts, centre_mm, view_mm, spacing_mm, strict=True)
        )
    )


def _as_shown(values: NDArray) -> NDArray[np.uint8]:
    """A picture of 8 bits is shown as it is. Any other is stretched, with one scale for all its colours."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    low, high = np.percentile(values, [0.5, 99.5])
    return (((values - low) / ((high - low) or 1)).clip(0, 1) * 255).astype(np.uint8)


def _windowed(plane: NDArray, pixels: tuple[NDArray, ...], label_planes: Sequence[NDArray]) -> NDArray[np.uint8]:
    """Spend the greys on values near those of the marked tissue: beside air and bone, it would all look alike."""
    is_finite = np.isfinite(plane)
    seen, marked = plane[pixels][is_finite[pixels]], plane[is_finite & np.any(label_planes, axis=0)]
    low, middle, bright, high = np.percentile(seen.astype(float) if seen.size else [0], [1, 50, 90, 99.5])
    if marked.size:
        darkest, brightest = np.percentile(marked.astype(float), [10, 90])
        margin = max(brightest - darkest, (high - low) / 8)
        # Most of the view stays readable, even around a mark in air or in bone.
        low = max(min(low, darkest), min(darkest, middle) - margin)
        high = min(max(high, brightest), max(brightest + margin, bright))
    scaled = np.nan_to_num((plane.astype(float) - low) / ((high - low) or 1))
    return (scaled.clip(0, 1) * 255).astype(np.uint8)


def _draw_outlines(canvas: NDArray[np.uint8], planes: Sequence[NDArray]) -> None:
    colours = np.array([ImageColor.getrgb(colour) for colour in OUTLINES.values()], np.uint8)
    for position, labels in enumerate(planes):
        # The first of several outlines is the widest, so that it still shows where another lies on it.
        width = 4 if position == 0 and len(planes) > 1 else 2
        padded = np.pad(labels, width)
        rows, columns = labels.shape
        shifts = [(width + step, width) for step in range(-width, width + 1)]
        edge = np.zeros(labels.shape, bool)
        for row, column in shifts + [shift[::-1] for shift in shifts]:
            edge |= padded[row : row + rows, column : column + columns] != labels
        edge &= labels != 0
        canvas[edge] = colours[(position if len(planes) > 1 else labels[edge] - 1) % len(colours)]


def _encoded(canvas: NDArray[np.uint8], sides: tuple[str, ...]) -> bytes:
    bitmap = Bitmap.fromarray(canvas)
    draw = ImageDraw.Draw(bitmap)
    for text, place in zip(sides, ((bitmap.width / 2, 12), (10, bitmap.height / 2)), strict=False):
        draw.text(place, text, fill="white", anchor="mm", font_size=16, stroke_width=2, stroke_fill="black")
    content = io.BytesIO()
    bitmap.save(content, "JPEG", quality=88, subsampling=0)
    return content.getvalue()
