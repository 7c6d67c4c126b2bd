"""PNG, JPEG, TIFF and BMP files as arrays, turned as a viewer shows them and with every bit kept."""

import math
import operator
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, JpegImagePlugin, PngImagePlugin
from PIL import Image as Bitmap

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_pixels_within_limit

# Opened by class, because Pillow's own `open` has a limit on pixels, below ours and global to the process.
_OPENERS: Final[Any] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_TIFF_STARTS: Final = (b"II", b"MM")
_HUGE_OME_COUNT: Final = re.compile(r'(Size[CZT]|PlaneCount|NumPlanes)="[0-9]{7}')  # tifffile lists each plane.
_COPIES_WHILE_DECODING: Final = 3
_MOST_PIXELS_PER_JPEG_BYTE: Final = 512  # A block of 8 x 8 takes at least one bit.


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Pixels:
    """`values` is (row, column, channel). With a `table` of RGBA rows, its one channel holds indices into that."""

    values: NDArray
    alpha: NDArray | None = None
    table: NDArray[np.uint8] | None = None
    is_colour: bool = False
    is_lossy: bool = False

    @property
    def grid(self) -> Grid:
        return Grid.of_picture(*self.values.shape[:2])


def read(path: Path, least_px: int | None = None) -> Image:
    """With `least_px`, a JPEG may come at down to an eighth of its size, with no side shorter than that."""
    pixels = decode(path, least_px)
    values = pixels.values if pixels.table is None else pixels.table[:, :3][pixels.values[..., 0]]
    is_opaque = pixels.alpha is None or pixels.alpha.min() == pixels.alpha.max()
    notes = () if is_opaque else ("Its transparency is ignored.",)
    return Image(np.moveaxis(values, -1, 0)[:, None], pixels.grid, notes, pixels.is_colour)


def decode(path: Path, least_px: int | None = None, *, is_mask: bool = False) -> Pixels:
    """The file's first bytes decide its format, since pictures are often renamed."""
    with path.open("rb") as file:
        start = file.read(2)
    try:
        if start not in (*_OPENERS, *_TIFF_STARTS):
            raise ValueError("it is no PNG, JPEG, TIFF or BMP file")
        return _decode_tiff(path, is_mask) if start in _TIFF_STARTS else _decode_bitmap(path, start, least_px)
    except (NnsegError, MemoryError):
        raise
    except Bitmap.DecompressionBombError:
        raise NnsegError(
            f"{path}: it has more pixels than a JPEG may have. Save it as TIFF, or cut it into tiles."
        ) from None
    except Exception as error:  # Each decoder has errors of its own.
        raise NnsegError(f"{path}: it is damaged or cut short ({error}). Copy or export it again.") from None


def encode(values: NDArray, path: Path, table: NDArray[np.uint8] | None = None) -> None:
    """Write (row, column) or (row, column, 3) `values`, which are indices if there is a `table` of RGB rows."""
    bitmap = Bitmap.fromarray(values)
    if table is not None:
        bitmap.putpalette(table.tobytes())
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    bitmap.save(path, compress_level=1, **({"compression": "tiff_lzw"} if is_tiff else {}))


def _decode_bitmap(path: Path, start: bytes, least_px: int | None) -> Pixels:
    with _OPENERS[start](path) as bitmap:
        _require_room((bitmap.height, bitmap.width), 4, path)
        _require_one_page(getattr(bitmap, "n_frames", 1), path)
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
        values = _as_shown(np.atleast_3d(values), bitmap.getexif().get(ExifTags.Base.Orientation, 1))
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


def _decode_tiff(path: Path, is_mask: bool) -> Pixels:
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
    _require_one_page(repeats * series.size // (channels * math.prod(plane)), path)
    _require_room(plane, channels * series.dtype.itemsize, path)
    _require_room((page.tilelength, page.tilewidth), page.samplesperpixel * series.dtype.itemsize, path)
    for each in series:
        ends = [] if each is None else list(map(operator.add, each.dataoffsets, each.databytecounts))
        if len(ends) < math.prod(page.chunked) or max(ends) > file.filehandle.size:
            raise EOFError("some of its pixels are missing")
    values = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
    return _as_shown(values.reshape(*plane, channels), page.tags.valueof("Orientation", 1))


def _as_shown(values: NDArray, orientation: int) -> NDArray:
    """Apply the Orientation tag of EXIF and TIFF, and show a set bit as white."""
    if values.dtype == bool:
        values = np.where(values, np.uint8(255), np.uint8(0))
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    values = values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    dtype = values.dtype.newbyteorder("=")
    return np.ascontiguousarray(values, np.float32 if dtype == np.float16 else dtype)


def _require_room(shape: tuple[int, int], pixel_bytes: int, path: Path) -> None:
    require_pixels_within_limit(math.prod(shape), path)
    require_memory(_COPIES_WHILE_DECODING * pixel_bytes * math.prod(shape), path)


def _require_one_page(count: int, path: Path) -> None:
    if count > 1:
        raise NnsegError(
            f"{path}: it holds {count:,} pages or frames, but a picture is one. "
            "Save each as a file, or the stack as NIfTI with its spacing."
        )
