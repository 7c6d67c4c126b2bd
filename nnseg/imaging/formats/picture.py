"""PNG, JPEG, TIFF and BMP files as arrays, turned as a viewer shows them and with every bit kept."""

from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Bitmap

from nnseg.imaging.formats.bitmap import OPENERS, decode_bitmap
from nnseg.imaging.formats.decoded import Pixels
from nnseg.imaging.formats.tiff import decode_tiff
from nnseg.imaging.image import Image
from nnseg.runtime.errors import NnsegError

_TIFF_STARTS: Final = (b"II", b"MM")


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
        if start not in (*OPENERS, *_TIFF_STARTS):
            raise ValueError("it is no PNG, JPEG, TIFF or BMP file")
        return decode_tiff(path, is_mask) if start in _TIFF_STARTS else decode_bitmap(path, start, least_px)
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
