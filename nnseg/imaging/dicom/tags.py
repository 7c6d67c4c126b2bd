"""A DICOM file's elements, kept as bytes until asked for.

pydicom splits the file into elements. Its `Dataset` would then build and validate an object for every value, which
takes longer than reading a slice's pixels and puts patients' values into its warnings.
"""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Final

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.errors import BytesLengthException
from pydicom.filereader import data_element_generator
from pydicom.values import convert_SQ

from nnseg.runtime.errors import NnsegError

DAMAGE: Final = (EOFError, ValueError, LookupError, NotImplementedError, struct.error, zlib.error, BytesLengthException)

_BINARY_CODES: Final = {"US": "H", "SS": "h", "UL": "L", "SL": "l", "FL": "f", "FD": "d"}
_MOST_INFLATED_BYTES: Final = 2**32


class NotDicomError(NnsegError):
    """The file is of another format altogether."""


@dataclass(frozen=True, slots=True)
class Tags:
    """Elements by keyword. An absent one reads as empty."""

    elements: Mapping[int, Any]

    def __or__(self, other: "Tags") -> "Tags":
        return Tags({**self.elements, **other.elements})

    def has(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self.elements

    def text(self, keyword: str) -> str:
        element = self.elements.get(keyword_dict[keyword])
        value = element.value if element else None
        return value.decode("latin-1").strip("\0 ") if isinstance(value, bytes) else ""

    def name(self, keyword: str, *, character_set: str) -> str:
        """Return text that a person typed, on one line."""
        encodings = convert_encodings(character_set.split("\\"))
        return " ".join(decode_bytes(self.text(keyword).encode("latin-1"), encodings, set()).split())

    def numbers(self, keyword: str) -> tuple[float, ...]:
        element = self.elements.get(keyword_dict[keyword])
        if not element or not element.value:
            return ()
        if code := _binary_code(keyword):
            order = "<" if element.is_little_endian else ">"
            return tuple(number for (number,) in struct.iter_unpack(order + code, element.value))
        digits = element.value.strip(b"\0 \\")
        return tuple(map(float, digits.split(b"\\"))) if digits else ()

    def number(self, keyword: str, default: float = 0) -> float:
        return next(iter(self.numbers(keyword)), default)

    def items(self, *keywords: str) -> list["Tags"]:
        """Return the items of a sequence, or those of the sequences nested in it along `keywords`."""
        found = _items(self.elements.get(keyword_dict[keywords[0]]))
        return [inner for item in found for inner in item.items(*keywords[1:])] if keywords[1:] else found

    def merged(self, keywords: Iterable[str]) -> "Tags":
        """Return these elements together with those in the first item of each sequence in `keywords`."""
        elements = dict(self.elements)
        for keyword in keywords:
            for item in self.items(keyword)[:1]:
                elements.update(item.elements)
        return Tags(elements)


@dataclass(frozen=True, slots=True)
class Body:
    """An open file, past its meta information."""

    stream: BinaryIO
    meta: Tags
    syntax: str
    is_implicit: bool
    has_preamble: bool

    def elements(self, stop: Callable[[int], bool], only: list[int] | None = None) -> Iterator[Any]:
        """Yield elements until `stop` is true of one's tag, and stay before that one."""
        is_little = self.syntax != uid.ExplicitVRBigEndian
        return data_element_generator(
            self.stream, self.is_implicit, is_little, lambda tag, *_: stop(tag), specific_tags=only
        )

    def read_header(self) -> Tags:
        """Return every element that lies between here and the pixels."""
        return tags_of(self.elements(is_pixels))


def is_pixels(tag: int) -> bool:
    """Whether `tag` is that of the pixels, as floats, doubles or integers, or lies past them."""
    return int(tag) >= 0x7FE00008


def tags_of(elements: Iterable[Any]) -> Tags:
    found = {}
    for element in elements:
        if element.is_raw and element.value and len(element.value) < element.length < 0xFFFFFFFF:
            raise EOFError("it ends inside an element")
        found[int(element.tag)] = element
    return Tags(found)


@contextmanager
def open_body(path: Path) -> Iterator[Body]:
    """Open a DICOM file, with or without its preamble. Damage that is met inside the block names the file."""
    with path.open("rb") as file:
        start = file.read(132)
        if start[128:] != b"DICM":
            if start[:2] not in (b"\x02\0", b"\x08\0") or start[3:4] != b"\0":
                raise not_dicom(path)
            file.seek(0)
        try:
            yield _body(file)
        except (*DAMAGE, RecursionError) as error:
            raise damaged(path) from error
        except OSError as error:
            # pydicom reports a sequence that is cut short as an OSError with no number.
            raise (error if error.errno else damaged(path)) from None


def not_dicom(path: Path) -> NotDicomError:
    return NotDicomError(f"{path}: it is not a DICOM file, or is cut short. Check the path, or copy the file again.")


def damaged(path: Path) -> NnsegError:
    return NnsegError(f"{path}: the file is cut short or damaged. Copy or export it again.")


def _body(file: BinaryIO) -> Body:
    has_preamble = file.tell() > 0
    meta = tags_of(data_element_generator(file, False, True, lambda tag, *_: tag >> 16 != 2))
    syntax = meta.text("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        file = io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), _MOST_INFLATED_BYTES))
    first = file.read(6)
    file.seek(-len(first), io.SEEK_CUR)
    # The first element shows the truth where an anonymiser has changed the encoding but not the syntax.
    return Body(
        file, meta, syntax, is_implicit=not (first[4:].isalpha() and first[4:].isupper()), has_preamble=has_preamble
    )


@cache
def _binary_code(keyword: str) -> str | None:
    return _BINARY_CODES.get(dictionary_VR(keyword)[:2])


def _items(element: Any) -> list[Tags]:
    if not element or not element.value:
        return []
    items = element.value
    if element.is_raw:
        items = convert_SQ(items, element.is_implicit_VR or element.VR == "UN", element.is_little_endian)
    return [tags_of(item.values()) for item in items]
