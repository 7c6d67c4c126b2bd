"""The stored numbers of a DICOM file's frames, in every transfer syntax that scanners and archives write."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.codecs import DECODED_SYNTAXES, decompress
from nnseg.imaging.dicom.dictionary import BIG_ENDIAN, DEFLATED, EXPLICIT, IMPLICIT, name_of
from nnseg.imaging.dicom.elements import UNDEFINED_LENGTH, Encoding, Stop, end_of_items
from nnseg.imaging.dicom.files import Body, damaged, open_body
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_pixels_within_limit

# The bits that a pixel may take in each element: of floats, of doubles and of integers.
_PIXEL_BITS: Final = {0x7FE00008: (32,), 0x7FE00009: (64,), 0x7FE00010: (1, 8, 16, 32, 64)}
_INTEGER_PIXELS: Final = 0x7FE00010
_NATIVE: Final = frozenset({IMPLICIT, EXPLICIT, DEFLATED, BIG_ENDIAN})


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
    high_bit: int

    @classmethod
    def at(cls, body: Body, element: Stop | None, path: Path) -> Self:
        """Describe the pixel `element` that ends the header of `body`."""
        tags = body.tags
        shape = (int(tags.number("Rows")), int(tags.number("Columns")))
        bits = int(tags.number("BitsAllocated"))
        if not element or min(shape) < 1 or bits not in _PIXEL_BITS.get(element.tag, ()):
            raise EOFError("It has no pixels.")
        kind = "f" if element.tag != _INTEGER_PIXELS else "i" if tags.number("PixelRepresentation") else "u"
        stored, count = min(bits, int(tags.number("BitsStored")) or bits), max(1, int(tags.number("NumberOfFrames")))
        high_bit = int(tags.number("HighBit"))
        return cls(path, body.syntax, element.value_start, element.length, count, shape, kind, bits, stored, high_bit)

    @property
    def is_compressed(self) -> bool:
        return self.syntax not in _NATIVE

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{self.kind}{max(1, self.bits_allocated // 8)}")

    def read(self, frames: Sequence[int]) -> Iterator[bytes]:
        """Yield the bytes of each of `frames`, for `decode`."""
        if self.is_compressed and self.syntax not in DECODED_SYNTAXES:
            raise NnsegError(
                f"{self.path}: nnseg cannot decode its transfer syntax, {name_of(self.syntax) or self.syntax[:64]!r}. "
                "Export the series uncompressed."
            )
        require_pixels_within_limit(math.prod(self.shape), self.path)
        held_frames = max(frames) + 1 if self.syntax == DEFLATED else 1
        require_memory(held_frames * math.prod(self.shape) * self.dtype.itemsize, self.path)
        with open_body(self.path) as body:
            body.stream.seek(self.offset)
            yield from self._read_compressed(body, frames) if self.is_compressed else self._read_native(body, frames)

    def decode(self, data: bytes) -> NDArray:
        try:
            if self.is_compressed:
                stored = decompress(data, self.syntax, self.shape, self.dtype)
            else:
                stored = np.frombuffer(data, self.dtype.newbyteorder(">" if self.syntax == BIG_ENDIAN else "<"))
            return self._without_unused_bits(stored.reshape(self.shape).astype(self.dtype, copy=False))
        except (RuntimeError, ValueError):
            raise damaged(self.path) from None

    def _without_unused_bits(self, stored: NDArray) -> NDArray:
        """Unused bits may hold an overlay, and some codecs know no sign (PS3.5, 8.1.1)."""
        unused = self.bits_allocated - self.bits_stored
        if not unused or self.kind == "f":
            return stored
        # Old files keep their bits at the top. Scripts often state a High Bit of 15, and keep them at the bottom.
        below = self.high_bit + 1 - self.bits_stored
        if 0 < below <= unused and not (stored & ((1 << below) - 1)).any():
            return (stored << (unused - below)) >> unused
        return (stored << unused) >> unused

    def _read_compressed(self, body: Body, frames: Sequence[int]) -> Iterator[bytes]:
        from pydicom.encaps import generate_frames

        data = body.stream.read()
        end = end_of_items(data, 0, Encoding())  # This finds a cut that a JPEG decoder would pad.
        encoded = list(generate_frames(data[:end], number_of_frames=self.frame_count))
        return iter([encoded[frame] for frame in frames])

    def _read_native(self, body: Body, frames: Sequence[int]) -> Iterator[bytes]:
        count = math.prod(self.shape)
        frame_bits = count * self.bits_allocated
        spare_bits = 8 * self.length - frame_bits * self.frame_count
        if self.length == UNDEFINED_LENGTH or spare_bits < 0 or self.offset + self.length > body.most_bytes:
            raise EOFError("It has too few pixels.")
        if spare_bits >= 16 and (spare_bits >= frame_bits or (self.bits_allocated == 1 and self.shape[1] % 8)):
            raise NnsegError(
                f"{self.path}: it holds more pixels than its header describes, as when rows or frames are padded "
                "against the standard. Export it again, with another or a newer program."
            )
        for frame in frames:
            first_byte, first_bit = divmod(frame * frame_bits, 8)
            body.stream.seek(self.offset + first_byte)
            data = body.stream.read((first_bit + frame_bits + 7) // 8)
            if self.bits_allocated == 1:
                data = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[first_bit:][:count].tobytes()
            yield data
