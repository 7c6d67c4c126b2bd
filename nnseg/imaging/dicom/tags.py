"""A DICOM file's elements, kept as bytes until asked for."""

import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from nnseg.imaging.dicom.dictionary import decode_text, tag_of, vr_of
from nnseg.imaging.dicom.elements import Encoding, split_items

_BINARY_CODES: Final = {"US": "H", "SS": "h", "UL": "L", "SL": "l", "FL": "f", "FD": "d"}


@dataclass(frozen=True, slots=True)
class Tags:
    """Elements by keyword. An absent one reads as empty."""

    elements: Mapping[int, bytes]
    encoding: Encoding = Encoding()  # noqa: RUF009 - it is frozen.

    def __or__(self, other: "Tags") -> "Tags":
        return Tags({**self.elements, **other.elements}, self.encoding)

    def has(self, keyword: str) -> bool:
        return tag_of(keyword) in self.elements

    def raw(self, keyword: str) -> bytes:
        return self.elements.get(tag_of(keyword), b"")

    def text(self, keyword: str) -> str:
        return self.raw(keyword).decode("latin-1").strip("\0 ")

    def name(self, keyword: str, *, character_set: str) -> str:
        """Return text that a person typed, on one line."""
        return " ".join(decode_text(self.text(keyword).encode("latin-1"), character_set).split())

    def numbers(self, keyword: str) -> tuple[float, ...]:
        value = self.raw(keyword)
        if value and (code := _BINARY_CODES.get(vr_of(keyword))):
            return struct.unpack(f"{self.encoding.order}{len(value) // struct.calcsize('<' + code)}{code}", value)
        digits = value.strip(b"\0 \\")
        return tuple(map(float, digits.split(b"\\"))) if digits else ()

    def number(self, keyword: str, default: float = 0) -> float:
        numbers = self.numbers(keyword)
        return numbers[0] if numbers else default

    def value(self, keyword: str) -> tuple[tuple[float, ...], str]:
        """Return what sorts an element by its numbers, or else by its text."""
        if vr_of(keyword) in ("IS", "DS", *_BINARY_CODES):
            with suppress(ValueError, struct.error):
                return self.numbers(keyword), ""
        return (), self.text(keyword)

    def uids(self, *keywords: str) -> set[str]:
        """Return the last of `keywords` from every item of the sequences before it."""
        return {item.text(keywords[-1]) for item in self.items(*keywords[:-1])} - {""}

    def items(self, *keywords: str) -> list["Tags"]:
        """Return the items of a sequence, or those of the sequences nested in it along `keywords`."""
        found = [Tags(*item) for item in split_items(self.raw(keywords[0]), self.encoding)]
        return [inner for item in found for inner in item.items(*keywords[1:])] if keywords[1:] else found

    def merged(self, keywords: Iterable[str]) -> "Tags":
        """Return these elements together with those in the first item of each sequence in `keywords`."""
        elements = dict(self.elements)
        for keyword in filter(self.has, keywords):
            for item in self.items(keyword)[:1]:
                elements.update(item.elements)
        return Tags(elements, self.encoding)
