"""The text header of an NRRD or MetaImage file, for what ITK would assume, ignore or follow without asking."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Final, Self

from isal import isal_zlib

from nnseg.runtime.errors import NnsegError, list_some

Entry = tuple[str, str, str]  # A line's key, sign and value.

_NRRD_ENDINGS: Final = (".nrrd", ".nhdr")
_MOST_HEADER_BYTES: Final = 1 << 24
_CHUNK_BYTES: Final = 1 << 20
_MOST_INFLATION: Final = 1032  # Of deflate.
_MM_PER_UNIT: Final = {
    r"(mm|millimet(er|re)s?)?|\?+|unknown": 1.0,
    r"cm|centimet(er|re)s?": 10.0,
    r"m|met(er|re)s?": 1000.0,
    r"[uµμ]m|microns?|micromet(er|re)s?": 1e-3,
    r"nm|nanomet(er|re)s?": 1e-6,
}
# A line that does not fit is refused, so that ITK cannot see another field in it than is seen here.
_NRRD_LINE: Final = re.compile(r"(?=[^\r\0]*$)(?:#.*|(?P<key>.*?)(?P<sign>:=|: )(?P<value>.*))")
_META_GEOMETRY: Final = {
    *("Offset", "Position", "Origin", "TransformMatrix", "Rotation", "Orientation", "ElementSpacing", "ElementSize"),
    *("BinaryDataByteOrderMSB", "ElementByteOrderMSB", "CompressedData", "HeaderSize", "ElementDataFile"),
}
_DATA_FIELDS: Final = ("data file", "datafile", "ElementDataFile")
_PATIENT_SPACES: Final = {
    "ras",
    "las",
    "lps",
    "right-anterior-superior",
    "left-anterior-superior",
    "left-posterior-superior",
}


def is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in _NRRD_ENDINGS


@dataclass(frozen=True, slots=True)
class TextHeader:
    path: Path
    fields: Mapping[str, str]  # NRRD's are in lower case. MetaImage's are as written, since there case counts.
    pairs: Mapping[str, str]  # What a program added to an NRRD file, as key:=value.
    size: int

    @classmethod
    def read(cls, path: Path) -> Self:
        fields: dict[str, str] = {}
        pairs: dict[str, str] = {}
        with path.open("rb") as file:
            for key, sign, value in (_nrrd_entries if is_nrrd(path) else _meta_entries)(_lines(file, path), path):
                if (pairs if sign == ":=" else fields).setdefault(key, value) != value and key in _DATA_FIELDS:
                    raise _unreadable(path)
            header = cls(path, fields, pairs, file.tell())
        if not fields.keys() & {"sizes", "DimSize"}:
            raise _unreadable(path)
        return header

    @property
    def has_orientation(self) -> bool:
        space = self._first("space").lower()
        return space in _PATIENT_SPACES or bool(self._first("TransformMatrix", "Rotation", "Orientation"))

    def data_file(self) -> Path:
        """Return the file that holds the voxels. A header may not reach for files outside its own folder."""
        names = {self.fields[key] for key in _DATA_FIELDS if key in self.fields}
        if not names or (not is_nrrd(self.path) and names <= {"LOCAL", "Local", "local"}):
            return self.path
        name = Path(min(names))
        if len(names) > 1 or name.anchor or ".." in name.parts or re.search(r"%|^(LIST|[~:=]|-$)", str(name)):
            raise NnsegError(
                f"{self.path}: its voxels must be in one file in its own folder. Save it as one .nrrd or .mha file."
            )
        if not os.path.isfile(self.path.parent / name):  # noqa: PTH113 - pathlib raises on a name that is too long.
            raise NnsegError(f"{self.path}: its voxels' file, {name}, is missing. Copy it beside this one.")
        return self.path.parent / name

    def require_spacing(self) -> None:
        """ITK would take a missing spacing to be 1 mm."""
        if directions := self.fields.get("space directions"):
            steps = [math.hypot(*map(_number, each.split(","))) for each in re.findall(r"\(([^()]*)\)", directions)]
        else:
            steps = [abs(_number(word)) for word in self._first("spacings", "ElementSpacing", "ElementSize").split()]
        axis_count = len(self._first("sizes", "DimSize").split())
        if sum(0 < step < math.inf for step in steps) < min(axis_count, 3):
            raise NnsegError(f"{self.path}: its header gives no spacing, or one of 0. Export it with the true spacing.")

    def mm_per_unit(self) -> float:
        text = self._first("space units", "units", "DistanceUnits").lower()
        units = (re.findall(r'"([^"]*)"', text) or text.split())[:3]
        scales = {next((mm for name, mm in _MM_PER_UNIT.items() if re.fullmatch(name, unit)), 0) for unit in units}
        if len(scales) > 1 or 0 in scales:
            raise NnsegError(f"{self.path}: its axes are in {list_some(units)}. Export it again in millimetres.")
        return max(scales, default=1.0)

    def require_whole(self, size_bytes: int) -> None:
        """ITK pads a MetaImage that is too short, and looks at no checksum unless it happens to reach one."""
        encoding = self._first("encoding").lower()
        is_deflated = encoding in ("gzip", "gz") or self._first("CompressedData")[:1] in ("T", "t", "1")
        start = self.size if self.data_file() == self.path else 0
        if is_deflated and not self._first("line skip", "lineskip", "HeaderSize").strip("0"):
            is_whole = size_bytes <= self._inflated_bytes(start, size_bytes + _MOST_HEADER_BYTES)
        else:  # Text may take fewer bytes than the numbers that it spells, but not 1032 times fewer.
            is_raw = not is_deflated and encoding in ("raw", "") and self._first("BinaryData")[:1] not in ("F", "f")
            is_whole = size_bytes <= (self.data_file().stat().st_size - start) * (1 if is_raw else _MOST_INFLATION)
        if not is_whole:
            raise NnsegError(f"{self.path}: the file is cut short or damaged. Copy or export it again.")

    def _inflated_bytes(self, start: int, most: int) -> int:
        """Return 0 if they are damaged, or more than `most`."""
        inflater, count = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS), 0
        with self.data_file().open("rb") as file, suppress(isal_zlib.error):  # type: ignore[arg-type]
            file.seek(start)
            while not inflater.eof and count <= most:
                chunk = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
                inflated = len(inflater.decompress(chunk, 4 * _CHUNK_BYTES))
                if not (chunk or inflated):
                    break
                count += inflated
        return count if inflater.eof else 0

    def _first(self, *keys: str) -> str:
        return next(filter(None, map(self.fields.get, keys)), "")


def _nrrd_entries(lines: Iterator[str], path: Path) -> Iterator[Entry]:
    if not re.fullmatch(r"NRRD[\d.]+", next(lines, "")):
        raise _unreadable(path)
    for line in takewhile(bool, lines):
        if not (match := _NRRD_LINE.fullmatch(line)):
            raise _unreadable(path)
        if key := match["key"]:
            yield key.strip() if match["sign"] == ":=" else key.strip().lower(), match["sign"], match["value"].strip()


def _meta_entries(lines: Iterator[str], path: Path) -> Iterator[Entry]:
    """ITK joins a line without a sign, such as the rest of a DICOM comment, to the next, and so loses that one."""
    is_joined = False
    for line in filter(str.strip, lines):
        key, sign, value = (*re.split("([:=])", line, maxsplit=1), "", "")[:3]
        key = key.strip(" \t")
        if (is_joined and key in _META_GEOMETRY) or ("ElementDataFile" in line and key != "ElementDataFile"):
            raise _unreadable(path)
        is_joined = not sign
        yield key, "=", value.strip()
        if key == "ElementDataFile":
            return
    raise _unreadable(path)


def _lines(file: BinaryIO, path: Path) -> Iterator[str]:
    while line := file.readline(_MOST_HEADER_BYTES):
        if file.tell() >= _MOST_HEADER_BYTES:
            raise _unreadable(path)
        yield line.decode(errors="replace").removesuffix("\n").removesuffix("\r")


def _unreadable(path: Path) -> NnsegError:
    return NnsegError(f"{path}: its header is cut short, damaged or of another format. Copy or export it again.")


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
