"""The stored numbers of a DICOM file's frames, in every transfer syntax that scanners and archives write."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames

from nnseg.imaging.dicom.elements import UNDEFINED_LENGTH, Encoding, Stop, end_of_items
from nnseg.imaging.dicom.tags import Body, damaged, open_body
from nnseg.runtime.errors import NnsegError

_INTEGER_PIXELS: Final = 0x7FE00010
_NATIVE: Final = frozenset(map(str, uid.UncompressedTransferSyntaxes))
_CODECS: Final[dict[str, str]] = {
    **dict.fromkeys(map(str, uid.JPEGTransferSyntaxes), "jpeg_decode"),
    **dict.fromkeys(map(str, uid.JPEGLSTransferSyntaxes), "jpegls_decode"),
    **dict.fromkeys(map(str, uid.JPEG2000TransferSyntaxes), "jpeg2k_decode"),
    **dict.fromkeys((f"1.2.840.10008.1.2.4.{number}" for number in (110, 111, 112)), "jpegxl_decode"),
}


@dataclass(frozen=True, slots=True)
class Pixels:
    """Where one file's frames lie, and how they are stored."""

    path: Path
    syntax: str
    offset: int
    length: int
    frame_count: int
    shape: tuple[int, int]
    kind: str  # As in NumPy: "u", "i" or "f".
    bits_allocated: int
    bits_stored: int

    @classmethod
    def at(cls, body: Body, element: Stop | None, path: Path) -> Self:
        """Describe the pixel `element` that ends the header of `body`."""
        tags = body.tags
        shape = (int(tags.number("Rows")), int(tags.number("Columns")))
        bits = int(tags.number("BitsAllocated"))
        if not element or element.tag >> 16 != 0x7FE0 or min(shape) < 1 or bits not in (1, 8, 16, 32, 64):
            raise EOFError("It has no pixels.")
        kind = "f" if element.tag != _INTEGER_PIXELS else "i" if tags.number("PixelRepresentation") else "u"
        stored, count = min(bits, int(tags.number("BitsStored")) or bits), max(1, int(tags.number("NumberOfFrames")))
        return cls(path, body.syntax, element.value_start, element.length, count, shape, kind, bits, stored)

    @property
    def is_compressed(self) -> bool:
        return self.syntax not in _NATIVE

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{self.kind}{max(1, self.bits_allocated // 8)}")

    def read(self, frames: Sequence[int]) -> Iterator[bytes]:
        """Yield the bytes of each of `frames`, for `decode`."""
        if self.is_compressed and self.syntax not in _CODECS and self.syntax != uid.RLELossless:
            raise NnsegError(
                f"{self.path}: nnseg cannot decode its transfer syntax, {uid.UID(self.syntax).name}. "
                "Export the series uncompressed."
            )
        with open_body(self.path) as body:
            body.stream.seek(self.offset)
            yield from self._read_compressed(body, frames) if self.is_compressed else self._read_native(body, frames)

    def decode(self, data: bytes) -> NDArray:
        try:
            stored = self._decompress(data).reshape(self.shape).astype(self.dtype, copy=False)
        except (RuntimeError, ValueError):
            raise damaged(self.path) from None
        # Unused bits may hold an overlay, and some codecs know no sign (DICOM PS3.5, 8.1.1).
        unused = self.bits_allocated - self.bits_stored
        return (stored << unused) >> unused if unused and self.kind != "f" else stored

    def _read_compressed(self, body: Body, frames: Sequence[int]) -> Iterator[bytes]:
        data = body.stream.read()
        end = end_of_items(data, 0, Encoding())  # This finds a cut that a JPEG decoder would pad.
        encoded = list(generate_frames(data[:end], number_of_frames=self.frame_count))
        return iter([encoded[frame] for frame in frames])

    def _read_native(self, body: Body, frames: Sequence[int]) -> Iterator[bytes]:
        count = math.prod(self.shape)
        frame_bits = count * self.bits_allocated
        start = self.offset
        if self.length == UNDEFINED_LENGTH or not (
            frame_bits * self.frame_count <= 8 * self.length <= 8 * (body.stream.seek(0, 2) - start)
        ):
            raise EOFError("It has too few pixels.")
        for frame in frames:
            first_byte, first_bit = divmod(frame * frame_bits, 8)
            body.stream.seek(start + first_byte)
            data = body.stream.read((first_bit + frame_bits + 7) // 8)
            if self.bits_allocated == 1:
                data = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[first_bit:][:count].tobytes()
            yield data

    def _decompress(self, data: bytes) -> NDArray:
        if not self.is_compressed:
            return np.frombuffer(data, self.dtype.newbyteorder(">" if self.syntax == uid.ExplicitVRBigEndian else "<"))
        if self.syntax == uid.RLELossless:
            # A row of bytes may be padded to an even length.
            return np.frombuffer(imagecodecs.dicomrle_decode(data, self.dtype), self.dtype)[: math.prod(self.shape)]
        return getattr(imagecodecs, _CODECS[self.syntax])(data)
