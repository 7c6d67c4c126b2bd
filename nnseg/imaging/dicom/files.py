"""Opening a DICOM file (PS3.10), of which no more is read or inflated than is asked for."""

import io
import os
import struct
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Final

from nnseg.imaging.dicom.dictionary import BIG_ENDIAN, DEFLATED, IMPLICIT
from nnseg.imaging.dicom.elements import Encoding, Stop, split
from nnseg.imaging.dicom.tags import Tags
from nnseg.runtime.errors import NnsegError

FIRST_PIXEL_TAG: Final = 0x7FE00008  # Floats; doubles and integers follow.
MAX_HEADER_BYTES: Final = 1 << 29  # Of all but the pixels. Contours of a whole body take a fifth of it.

_DAMAGE: Final = (EOFError, ValueError, LookupError, OverflowError, RecursionError, struct.error, zlib.error)
_FIRST_READ_BYTES: Final = 1 << 14
_MOST_INFLATION: Final = 1032  # Of deflate.


class NotDicomError(NnsegError):
    """The file is of another format altogether."""


class Body:
    """An open file."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.stream, self._data, self._path = file, file.read(_FIRST_READ_BYTES), path
        self.has_preamble = self._data[128:132] == b"DICM"
        if not self.has_preamble and (self._data[:2] not in (b"\x02\0", b"\x08\0") or self._data[3:4] != b"\0"):
            raise not_dicom(path)
        self.most_bytes = os.fstat(file.fileno()).st_size  # That `stream` can hold.
        self._start = 132 * self.has_preamble
        self._elements: dict[int, bytes] = {}
        self.tags = Tags(self._elements, Encoding().at(self._data, self._start))  # All that has been read so far.
        self.read_until(0x00030000)
        self.syntax = self.tags.text("TransferSyntaxUID") or IMPLICIT
        if self.syntax == DEFLATED:
            self._inflate()
        order = ">" if self.syntax == BIG_ENDIAN else "<"
        self.tags = Tags(self._elements, Encoding(order).at(self._data, self._start))

    def read_until(self, tag: int, only: Container[int] | None = None) -> Stop | None:
        """Add the elements before `tag` to `tags`. Return the one that follows, or None if the file ends there."""
        while True:
            try:
                if stop := split(self._data, self._start, self.tags.encoding, self._elements, stop=tag, only=only):
                    self._start = stop.start
                    return stop
                if not self._read_more():
                    self._start = len(self._data)
                    return None
            except (EOFError, struct.error):
                if not self._read_more():
                    raise

    def _read_more(self) -> bool:
        if len(self._data) >= MAX_HEADER_BYTES:
            raise NnsegError(
                f"{self._path}: it is damaged, or its tags are past the limit of {MAX_HEADER_BYTES >> 20} MB. "
                "Export it again, with fewer structures or frames in one file."
            )
        more = self.stream.read(7 * len(self._data))
        self._data += more
        return bool(more)

    def _inflate(self) -> None:
        # The meta information states its length. Deflated bytes could pass for more of its elements.
        self.stream.seek(132 * self.has_preamble + 12 + int(self.tags.number("FileMetaInformationGroupLength")))
        self.stream, self.most_bytes = _Inflating(self.stream), _MOST_INFLATION * self.most_bytes
        self._data, self._start = self.stream.read(_FIRST_READ_BYTES), 0


class _Inflating(io.BytesIO):
    """The inflated bytes of a file, as far as they have been read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._inflater = file, zlib.decompressobj(-zlib.MAX_WBITS)

    def read(self, size: int | None = 0, /) -> bytes:
        start = self.tell()
        while self.seek(0, os.SEEK_END) < start + (size or 0) and not self._inflater.eof:
            if not (deflated := self._file.read(_FIRST_READ_BYTES)):
                raise EOFError("Its deflated bytes break off.")
            self.write(self._inflater.decompress(deflated))
        self.seek(start)
        return super().read(size)


@contextmanager
def open_body(path: Path) -> Iterator[Body]:
    """Open a DICOM file, with or without its preamble. Damage that is met inside the block names the file."""
    with path.open("rb") as file:
        try:
            yield Body(file, path)
        except _DAMAGE as error:
            raise damaged(path) from error


def not_dicom(path: Path) -> NotDicomError:
    return NotDicomError(f"{path}: it is not a DICOM file, or is cut short. Check the path, or copy the file again.")


def damaged(path: Path) -> NnsegError:
    return NnsegError(f"{path}: the file is cut short or damaged. Copy or export it again.")
