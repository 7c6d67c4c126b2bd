"""TIFF, through tifffile."""

import math
import operator
import re
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.formats.decoded import Pixels, as_shown, require_one_page, require_room
from nnseg.runtime.errors import NnsegError

_HUGE_OME_COUNT: Final = re.compile(r'(Size[CZT]|PlaneCount|NumPlanes)="[0-9]{7}')  # tifffile lists each plane.


def decode_tiff(path: Path, is_mask: bool) -> Pixels:
    from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

    # A microscope's header may name any other file.
    with TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False) as file:
        values = _tiff_values(file, path)
        page, channels = file.series[0].keyframe, values.shape[-1]
        is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        is_colour = page.photometric == PHOTOMETRIC.RGB or (is_jpeg and page.photometric == PHOTOMETRIC.YCBCR)
        if values.dtype.kind == "c" or (not is_colour and page.photometric > PHOTOMETRIC.PALETTE):
            raise NnsegError(f"{path}: its colours are neither grey nor RGB. Export it as RGB.")
        # tifffile and ImageJ store a mask's own numbers, and merely have them shown black on white.
        is_as_stored = is_mask and (file.is_shaped or file.is_imagej)
        if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u" and not is_as_stored:
            values = (255 if page.bitspersample == 1 else 2**page.bitspersample - 1) - values
        has_alpha = any(page.extrasamples) or (is_colour and channels == 4)
        table = None
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            rows = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            table = np.pad(rows, ((0, 0), (0, 1)), constant_values=255).astype(np.uint8)
            if values.dtype.kind != "u" or values.max() >= len(table):
                raise ValueError("its pixels do not fit its colour table")
    return Pixels(
        values=values[..., :-1] if has_alpha else values,
        alpha=values[..., -1] if has_alpha else None,
        table=table,
        is_colour=(is_colour and channels - has_alpha == 3) or table is not None,
        is_lossy=is_jpeg,
    )


def _tiff_values(file: Any, path: Path) -> NDArray:
    """Return (row, column, channel). tifffile would pass over missing pages, and fill missing pixels with zeros."""
    file.filehandle.seek(file.pages.next_page_offset)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise EOFError("its last page is missing")
    if _HUGE_OME_COUNT.search(file.ome_metadata or ""):
        raise ValueError("it claims a million planes")
    series = file.series[0]
    page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
    plane, channels = (page.imagelength, page.imagewidth), sizes.get("S", 1) * sizes.get("C", 1)
    repeats = sum(other.shape == series.shape for other in file.series)
    require_one_page(repeats * series.size // (channels * math.prod(plane)), path)
    require_room(plane, channels * series.dtype.itemsize, path)
    require_room((page.tilelength, page.tilewidth), page.samplesperpixel * series.dtype.itemsize, path)
    for each in series:
        ends = [] if each is None else list(map(operator.add, each.dataoffsets, each.databytecounts))
        if len(ends) < math.prod(page.chunked) or max(ends) > file.filehandle.size:
            raise EOFError("some of its pixels are missing")
    values = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
    return as_shown(values.reshape(*plane, channels), page.tags.valueof("Orientation", 1))
