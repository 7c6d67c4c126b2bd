"""Splitting DICOM bytes into elements (PS3.5, 7.1 and 7.5).

pydicom does this too, but builds an object for each element and puts patients' values into its warnings. That takes
longer than reading a slice's pixels, and a tree of scans has millions of elements.
"""

import struct
from collections.abc import Container
from dataclasses import dataclass
from typing import Final

UNDEFINED_LENGTH: Final = 0xFFFFFFFF

_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
# The value representations whose lengths take two bytes, and four.
_SHORT: Final = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LONG: Final = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_HEADS: Final = {order: struct.Struct(f"{order}HH2sH").unpack_from for order in "<>"}
_LENGTHS: Final = {order: struct.Struct(f"{order}L").unpack_from for order in "<>"}


@dataclass(frozen=True, slots=True)
class Encoding:
    order: str = "<"  # As `struct` writes it.
    is_implicit: bool = False

    def at(self, data: bytes, start: int) -> "Encoding":
        """Return the encoding of the elements from `start`. Anonymisers leave implicit ones in explicit files."""
        vr = data[start + 4 : start + 6]
        return self if self.is_implicit or vr in _SHORT or vr in _LONG else Encoding(self.order, is_implicit=True)


@dataclass(frozen=True, slots=True)
class Stop:
    """The element before which a split ended."""

    tag: int
    start: int
    value_start: int
    length: int


def split(
    data: bytes,
    start: int,
    encoding: Encoding,
    into: dict[int, bytes],
    *,
    stop: int,
    only: Container[int] | None = None,
) -> Stop | None:
    """Put values `into` a dict until a tag reaches `stop`. Return None if the data end first, between two elements."""
    head, long_length, size = _HEADS[encoding.order], _LENGTHS[encoding.order], len(data)
    short, long = ((), ()) if encoding.is_implicit else (_SHORT, _LONG)
    while start < size:
        group, element, vr, length = head(data, start)
        value_start = start + 8
        if vr not in short:
            value_start += 4 * (vr in long)
            (length,) = long_length(data, value_start - 4)
        tag = group << 16 | element
        if tag >= stop or not (tag or length):  # Zeros pad a file, or stand for what a copy lost.
            return Stop(tag, start, value_start, length)
        start = end_of_items(data, value_start, encoding) if length == UNDEFINED_LENGTH else value_start + length
        if start > size:
            raise EOFError("It ends inside an element.")
        if only is None or tag in only:
            into[tag] = data[value_start:start]
    return None


def split_items(data: bytes, encoding: Encoding) -> list[tuple[dict[int, bytes], Encoding]]:
    """Return the elements of each item in a sequence's value."""
    items: list[tuple[dict[int, bytes], Encoding]] = []
    start = 0
    while start < len(data) and (span := _item(data, start, encoding)):
        content, start = data[start + 8 : span[0]], span[1]
        items.append(({}, encoding.at(content, 0)))
        if (end := split(content, 0, items[-1][1], items[-1][0], stop=_ITEM)) and end.tag != _ITEM_END:
            raise EOFError("An item breaks off.")
    return items


def end_of_items(data: bytes, start: int, encoding: Encoding) -> int:
    """Return where a value of undefined length ends."""
    while span := _item(data, start, encoding):
        start = span[1]
    return start + 8


def _item(data: bytes, start: int, encoding: Encoding) -> tuple[int, int] | None:
    """Return where an item's content ends and where the next item starts, or None at the sequence's end."""
    group, element, length = struct.unpack_from(f"{encoding.order}HHL", data, start)
    tag = group << 16 | element
    if tag == _SEQUENCE_END:
        return None
    if tag == _ITEM and length != UNDEFINED_LENGTH and start + 8 + length <= len(data):
        return start + 8 + length, start + 8 + length
    if tag == _ITEM and length == UNDEFINED_LENGTH:
        end = split(data, start + 8, encoding.at(data, start + 8), {}, stop=_ITEM, only=())
        if end and end.tag == _ITEM_END:
            return end.start, end.value_start
    raise EOFError("It ends inside a sequence.")
