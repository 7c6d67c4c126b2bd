"""Decoding one compressed frame (PS3.5, 8.2), and never one that is larger than its file's header says."""

import math
import struct
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.dictionary import RLE

_CODECS: Final = {
    f"1.2.840.10008.1.2.4.{number}": codec
    for codec, numbers in {
        "jpeg": (50, 51, 57, 70),
        "jpegls": (80, 81),
        "jpeg2k": (90, 91, 92, 93, 201, 202, 203),
        "jpegxl": (110, 111, 112),
    }.items()
    for number in numbers
}
DECODED_SYNTAXES: Final = frozenset({RLE, *_CODECS})

_JPEG_END: Final = b"\xff\xd9"
_JPEG_2000_START: Final = b"\xff\x4f\xff\x51"


def decompress(data: bytes, syntax: str, shape: tuple[int, int], dtype: np.dtype) -> NDArray:
    """Raise a ValueError or a RuntimeError if `data` are damaged."""
    import imagecodecs

    if syntax == RLE:  # A segment may be padded to an even length.
        return np.frombuffer(imagecodecs.dicomrle_decode(data, dtype), dtype)[: math.prod(shape)]
    codec = _CODECS[syntax]
    if codec != "jpegxl" and data.rfind(_JPEG_END) < 0:  # A decoder would pad it.
        raise ValueError("The frame has no end.")
    if codec == "jpeg2k" and _jpeg_2000_size(data) != (*shape, 1):  # This decoder allocates before it compares.
        raise ValueError("The frame is of another size.")
    frame = getattr(imagecodecs, f"{codec}_decode")(data, out=bytearray(math.prod(shape) * max(dtype.itemsize, 2)))
    if frame.shape != shape:
        raise ValueError("The frame is of another size.")
    return frame


def _jpeg_2000_size(data: bytes) -> tuple[int, int, int]:
    """Return the rows, columns and components of the SIZ marker (ISO 15444-1, A.5.1)."""
    size = data[data.index(_JPEG_2000_START) + 8 :][:34].ljust(34, b"\0")
    right, bottom, left, top, components = struct.unpack(">4L16xH", size)
    return bottom - top, right - left, components
