"""The names of tags and UIDs. pydicom is slow to import, so it is loaded only once a file turns out to be DICOM."""

from functools import cache
from types import ModuleType
from typing import Final

IMPLICIT: Final = "1.2.840.10008.1.2"
EXPLICIT: Final = "1.2.840.10008.1.2.1"
DEFLATED: Final = "1.2.840.10008.1.2.1.99"
BIG_ENDIAN: Final = "1.2.840.10008.1.2.2"
RLE: Final = "1.2.840.10008.1.2.5"

DIRECTORY_STORAGE: Final = "1.2.840.10008.1.3.10"
SEG_STORAGE: Final = "1.2.840.10008.5.1.4.1.1.66.4"
LABEL_MAP_STORAGE: Final = "1.2.840.10008.5.1.4.1.1.66.7"
RTSTRUCT_STORAGE: Final = "1.2.840.10008.5.1.4.1.1.481.3"

_PRIVATE: Final = {
    "SiemensBValue": (0x0019100C, "IS"),
    "GEBValue": (0x00431039, "IS"),
    "GEImageType": (0x0043102F, "SS"),
    "PhilipsBValue": (0x20011003, "FL"),
}


@cache
def tag_of(keyword: str) -> int:
    return _PRIVATE[keyword][0] if keyword in _PRIVATE else _pydicom().datadict.keyword_dict[keyword]


@cache
def vr_of(keyword: str) -> str:
    """Of two, such as "US or SS", return the first."""
    return _PRIVATE[keyword][1] if keyword in _PRIVATE else _pydicom().datadict.dictionary_VR(keyword)[:2]


def name_of(uid: str) -> str:
    """Return "" for a UID that the standard does not list."""
    return _pydicom().uid.UID_dictionary.get(uid, ("",))[0]


def decode_text(value: bytes, character_set: str) -> str:
    charset = _pydicom().charset
    # PS3.5, 6.1.2.5.3: a switch of character set ends at each line, and at each part of a name.
    return charset.decode_bytes(value, charset.convert_encodings(character_set.split("\\")), set(b"\r\n\t\f^="))


def _pydicom() -> ModuleType:
    import pydicom

    return pydicom
