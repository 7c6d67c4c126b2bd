"""PNG, JPEG and BMP, through Pillow."""

import math
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, JpegImagePlugin, PngImagePlugin
from PIL import Image as Bitmap

from nnseg.imaging.formats.decoded import Pixels, as_shown, require_one_page, require_room

# Opened by class, because Pillow's own `open` has a limit on pixels, below ours and global to the process.
OPENERS: Final[Any] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_MOST_PIXELS_PER_JPEG_BYTE: Final = 512  # A block of 8 x 8 takes at least one bit.


def decode_bitmap(path: Path, start: bytes, least_px: int | None) -> Pixels:
    with OPENERS[start](path) as bitmap:
        require_room((bitmap.height, bitmap.width), 4, path)
        require_one_page(getattr(bitmap, "n_frames", 1), path)
        _require_whole(bitmap, path)
        if least_px:
            bitmap.draft(None, (least_px, least_px))
        is_deep = bitmap.tile[0][3] in ("RGB;16B", "RGBA;16B", "LA;16B")
        table = _colour_table(bitmap) if bitmap.mode == "P" else None
        if is_deep:  # Pillow would keep only 8 of the 16 bits.
            from imagecodecs import png_decode

            values = png_decode(path.read_bytes())
        else:
            values = np.asarray(bitmap.convert("RGB") if bitmap.mode == "CMYK" else bitmap)
        values = as_shown(np.atleast_3d(values), bitmap.getexif().get(ExifTags.Base.Orientation, 1))
    has_alpha = values.shape[-1] in (2, 4)
    return Pixels(
        values=values[..., :-1] if has_alpha else values,
        alpha=values[..., -1] if has_alpha else None,
        table=table,
        is_colour=values.shape[-1] > 2 or table is not None,
        is_lossy=bitmap.format == "JPEG",
    )


def _require_whole(bitmap: Bitmap.Image, path: Path) -> None:
    """Decoding does not look at a PNG's checksums, and pads a JPEG whose header claims too many rows."""
    if bitmap.format == "PNG":
        with PngImagePlugin.PngImageFile(path) as again:
            again.verify()
    if bitmap.format == "JPEG" and math.prod(bitmap.size) > _MOST_PIXELS_PER_JPEG_BYTE * path.stat().st_size:
        raise EOFError("it is too short for its pixels")


def _colour_table(bitmap: Bitmap.Image) -> NDArray[np.uint8]:
    bitmap.load()
    bitmap.apply_transparency()
    assert bitmap.palette is not None
    channels = len(bitmap.palette.mode)
    rows = np.frombuffer(bitmap.palette.tobytes(), np.uint8).reshape(-1, channels)
    table = np.tile(np.array([0, 0, 0, 255], np.uint8), (256, 1))
    table[: len(rows), :channels] = rows
    return table
