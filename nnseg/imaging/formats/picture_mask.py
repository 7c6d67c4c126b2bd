"""Pictures as masks: flat colours, each of which stands for a label."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.formats.decoded import Pixels
from nnseg.imaging.formats.picture import decode, encode
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask, as_labels
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.palette import BLACK, WHITE, Colour, Palette, Storage, Swatches, choose_palette, is_grey, spell
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import MAX_MASK_COLOURS

_HIGHEST_PLAIN_NUMBER: Final = 32  # A mask whose greys all lie below this is a label map: no eye could tell them apart.
_SAMPLED_PIXELS: Final = 10_000
_LEAST_FLAT_SHARE: Final = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class _Runs:
    """A mask as runs of one colour, row after row. Masks have few, so all that follows is cheap."""

    grid: Grid
    swatches: Swatches
    places: NDArray[np.intp]  # Of each run's colour, in the order of the swatches.
    lengths: NDArray[np.intp]


def read_swatches(path: Path, options: ReadOptions) -> Swatches:
    return _read_runs(path, options).swatches


def read(path: Path, options: ReadOptions, palette: Palette | None) -> Mask:
    """With no `palette`, the file's own colours make one."""
    runs = _read_runs(path, options)
    palette = palette or choose_palette([runs.swatches])
    known = dict(palette.entries)
    if unknown := [spell(colour) for colour in runs.swatches.counts if colour not in known]:
        raise NnsegError(f"{path}: it holds {list_some(unknown)}, which it did not hold before. Run the command again.")
    own = {colour: known[colour] for colour in runs.swatches.counts}
    numbers = np.array(list(own.values()), np.min_scalar_type(max(own.values())))
    labels = np.repeat(numbers[runs.places], runs.lengths).reshape(runs.grid.shape)
    return Mask(labels, runs.grid, palette=replace(palette, entries=tuple((own | known).items())))


def write(mask: Mask, path: Path) -> None:
    if len(mask.labels) > 1 or path.suffix.lower() in (".jpg", ".jpeg"):
        raise NnsegError(f"{path}: this format cannot hold the mask unchanged. Use .png, or .nii.gz for a volume.")
    palette, labels = mask.palette or Palette(), mask.labels[0]
    colours = np.array([palette.colour_of(label) for label in range(min(int(labels.max()), 65536) + 1)])
    is_plain = (colours == colours[:, :1]).all()
    if colours.max() > (65535 if is_plain else 255):
        raise NnsegError(f"{path}: its labels do not fit in a picture. Number them from 1.")
    colours = colours.astype(np.min_scalar_type(colours.max()))
    if palette.storage == "indexed" and colours.dtype == np.uint8:
        encode(labels.astype(np.uint8, copy=False), path, colours)
    elif is_plain and (palette.storage == "grey" or colours.dtype != np.uint8):
        encode(colours[:, 0][labels], path)
    else:
        encode(colours[labels], path)


def _read_runs(path: Path, options: ReadOptions) -> _Runs:
    pixels = decode(path, is_mask=True)
    if pixels.values.shape[-1] > 1 and not pixels.is_colour:
        raise NnsegError(
            f"{path}: it holds {pixels.values.shape[-1]} channels, but a mask is one. Export one label map."
        )
    if options.mask_threshold is not None:
        pixels = _thresholded(pixels, options.mask_threshold)
    codes, storage = _codes(pixels, path)
    flat = codes.ravel()
    # A photograph has nearly as many runs as pixels, so it is refused before they are listed.
    if (count := len(np.unique(flat[:: 1 + flat.size // _SAMPLED_PIXELS]))) > MAX_MASK_COLOURS:
        raise _smoothed(path, count)
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    values, places = np.unique(flat[starts], return_inverse=True)
    if len(values) > MAX_MASK_COLOURS:
        raise _smoothed(path, len(values))
    colours = [_colour(value, storage, pixels) for value in values.tolist()]
    if len(set(colours)) < len(colours):  # A table that shows two labels alike.
        colours, storage = [(value,) * 3 for value in values.tolist()], "grey"
    lengths = np.diff(starts, append=flat.size)
    counts = dict(zip(colours, np.bincount(places, lengths).astype(int).tolist(), strict=True))
    if (pixels.is_lossy and counts.keys() - {BLACK, WHITE}) or _has_soft_edges(codes, values, counts):
        raise _smoothed(path, len(values))
    indices = dict(zip(colours, values.tolist(), strict=True)) if storage == "indexed" else {}
    return _Runs(pixels.grid, Swatches(counts, storage, indices), places, lengths)


def _codes(pixels: Pixels, path: Path) -> tuple[NDArray, Storage]:
    """Return one number for each pixel: its grey, its place in the table, or its packed colour."""
    values = pixels.values
    if pixels.table is not None:
        return values[..., 0], "indexed"
    if pixels.alpha is not None and not pixels.alpha.all():
        # What is transparent is background. A mask may also be drawn in nothing but its opacity.
        values = values * (pixels.alpha != 0)[..., None]
        if not values.any():
            return pixels.alpha, "grey"
    if not pixels.is_colour or (values.dtype != np.uint8 and (values == values[..., :1]).all()):
        return as_labels(values[None, ..., 0], path)[0], "grey"
    if values.dtype != np.uint8:
        raise NnsegError(f"{path}: it has over 8 bits for each colour. Export the mask as an 8-bit PNG.")
    codes = values[..., 0].astype(np.uint32)
    for channel in (1, 2):
        codes <<= 8
        codes |= values[..., channel]
    return codes, "rgb"


def _colour(value: int, storage: Storage, pixels: Pixels) -> Colour:
    if pixels.table is not None:
        red, green, blue, alpha = pixels.table[value].tolist()
        return (red, green, blue) if alpha else BLACK
    return (value >> 16, value >> 8 & 255, value & 255) if storage == "rgb" else (value, value, value)


def _thresholded(pixels: Pixels, threshold: float) -> Pixels:
    if pixels.table is not None:
        levels = (pixels.table[:, :3].max(axis=1) * (pixels.table[:, 3] != 0))[pixels.values[..., 0]]
    else:
        levels = np.maximum.reduce(list(np.moveaxis(pixels.values, -1, 0)))
        if pixels.alpha is not None and not pixels.alpha.all():
            shown = levels * (pixels.alpha != 0)
            levels = np.minimum(shown, pixels.alpha) if shown.any() else pixels.alpha
    # A clean mask of 0 and 1, read beside smoothed ones, must not come out empty.
    is_binary = not pixels.is_lossy and levels.dtype.kind != "f" and levels.max() == 1
    return Pixels(values=((levels >= (1 if is_binary else threshold)) * np.uint8(255))[..., None])


def _has_soft_edges(codes: NDArray, values: NDArray, counts: dict[Colour, int]) -> bool:
    """Smoothing leaves shades that fill no area: they lie only in thin lines along the edges."""
    shades = [colour for colour in counts if not set(colour) <= {0, 255}]
    if len(shades) < 2 or all(is_grey(colour) and colour[0] <= _HIGHEST_PLAIN_NUMBER for colour in counts):
        return False
    inner = codes[:-1, :-1]
    is_flat = (inner == codes[1:, :-1]) & (inner == codes[:-1, 1:]) & (inner != 0)
    flat = dict(zip(counts, np.bincount(np.searchsorted(values, inner[is_flat]), minlength=len(values)), strict=True))
    thin = sum(flat[colour] < _LEAST_FLAT_SHARE * counts[colour] for colour in shades)
    return thin >= max(2, (len(counts) - 1) / 2)


def _smoothed(path: Path, count: int) -> NnsegError:
    return NnsegError(
        f"{path}: it holds {count:,} or more greys or colours, as after JPEG compression or smoothing, which are no "
        "labels. Export it as a PNG of flat colours, or pass --mask-threshold 128 to make its bright pixels label 1."
    )
