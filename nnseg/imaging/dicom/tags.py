"""A DICOM file's elements, kept as bytes until asked for."""

import io
import struct
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, Final

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict

from nnseg.imaging.dicom.elements import Encoding, Stop, split, split_items
from nnseg.runtime.errors import NnsegError

FIRST_PIXEL_TAG: Final = 0x7FE00008  # Floats; doubles and integers follow.

_DAMAGE: Final = (EOFError, ValueError, LookupError, OverflowError, RecursionError, struct.error, zlib.error)
_BINARY_CODES: Final = {"US": "H", "SS": "h", "UL": "L", "SL": "l", "FL": "f", "FD": "d"}
_FIRST_READ_BYTES: Final = 1 << 14
_MOST_INFLATED_BYTES: Final = 2**32


class NotDicomError(NnsegError):
    """The file is of another format altogether."""


@dataclass(frozen=True, slots=True)
class Tags:
    """Elements by keyword. An absent one reads as empty."""

    elements: Mapping[int, bytes]
    encoding: Encoding = Encoding()  # noqa: RUF009 - it is frozen.

    def __or__(self, other: "Tags") -> "Tags":
        return Tags({**self.elements, **other.elements}, self.encoding)

    def has(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self.elements

    def text(self, keyword: str) -> str:
        return self.elements.get(keyword_dict[keyword], b"").decode("latin-1").strip("\0 ")

    def name(self, keyword: str, *, character_set: str) -> str:
        """Return text that a person typed, on one line."""
        encodings = convert_encodings(character_set.split("\\"))
        return " ".join(decode_bytes(self.text(keyword).encode("latin-1"), encodings, set()).split())

    def numbers(self, keyword: str) -> tuple[float, ...]:
        value = self.elements.get(keyword_dict[keyword])
        if value and (code := _binary_code(keyword)):
            return struct.unpack(f"{self.encoding.order}{len(value) // struct.calcsize('<' + code)}{code}", value)
        digits = value and value.strip(b"\0 \\")
        return tuple(map(float, digits.split(b"\\"))) if digits else ()

    def number(self, keyword: str, default: float = 0) -> float:
        numbers = self.numbers(keyword)
        return numbers[0] if numbers else default

    def items(self, *keywords: str) -> list["Tags"]:
        """Return the items of a sequence, or those of the sequences nested in it along `keywords`."""
        found = [Tags(*item) for item in split_items(self.elements.get(keyword_dict[keywords[0]], b""), self.encoding)]
        return [inner for item in found for inner in item.items(*keywords[1:])] if keywords[1:] else found

    def merged(self, keywords: Iterable[str]) -> "Tags":
        """Return these elements together with those in the first item of each sequence in `keywords`."""
        elements = dict(self.elements)
        for keyword in filter(self.has, keywords):
            for item in self.items(keyword)[:1]:
                elements.update(item.elements)
        return Tags(elements, self.encoding)


class Body:
    """An open file, of which no more is read than is asked for."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.stream, self._data = file, file.read(_FIRST_READ_BYTES)
        self.has_preamble = self._data[128:132] == b"DICM"
        if not self.has_preamble and (self._data[:2] not in (b"\x02\0", b"\x08\0") or self._data[3:4] != b"\0"):
            raise not_dicom(path)
        self._start = 132 * self.has_preamble
        self._elements: dict[int, bytes] = {}
        self.tags = Tags(self._elements, Encoding().at(self._data, self._start))  # All that has been read so far.
        self.read_until(0x00030000)
        self.syntax = self.tags.text("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            self._inflate()
        order = ">" if self.syntax == uid.ExplicitVRBigEndian else "<"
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
        more = self.stream.read(7 * len(self._data))
        self._data += more
        return bool(more)

    def _inflate(self) -> None:
        # The meta information states its length. Deflated bytes could pass for more of its elements.
        self.stream.seek(132 * self.has_preamble + 12 + int(self.tags.number("FileMetaInformationGroupLength")))
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(self.stream.read(), _MOST_INFLATED_BYTES)
        self.stream = io.BytesIO(inflated)
        self._data, self._start = self.stream.read(_FIRST_READ_BYTES), 0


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


@cache
def _binary_code(keyword: str) -> str | None:
    return _BINARY_CODES.get(dictionary_VR(keyword)[:2])
