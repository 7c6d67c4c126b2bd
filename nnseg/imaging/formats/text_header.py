"""The text header of an NRRD or MetaImage file, for what ITK would assume, ignore or follow without asking."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from isal import isal_zlib

from nnseg.runtime.errors import NnsegError

_NRRD_ENDINGS: Final = (".nrrd", ".nhdr")
_MOST_HEADER_BYTES: Final = 1 << 24
_CHUNK_BYTES: Final = 1 << 20
_MM_PER_UNIT: Final = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "µm": 0.001, "micron": 0.001}
_FIELD: Final = re.compile(r"([^#:=]+)(?::=|:|=)(.*)")


def is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in _NRRD_ENDINGS


@dataclass(frozen=True, slots=True)
class TextHeader:
    path: Path
    fields: Mapping[str, str]  # Under keys in lower case.
    size: int

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = {}
        with path.open("rb") as file:
            while file.tell() < _MOST_HEADER_BYTES and (line := file.readline(_MOST_HEADER_BYTES)):
                text = line.decode(errors="replace").strip()
                if match := _FIELD.fullmatch(text):
                    fields[match[1].strip().lower()] = match[2].strip()
                if (not text) if is_nrrd(path) else "elementdatafile" in fields:
                    break
            header = cls(path, fields, file.tell())
        if not fields.keys() & {"sizes", "dimsize"}:
            raise NnsegError(f"{path}: its header is cut short, or of another format. Copy or export it again.")
        return header

    def data_file(self) -> Path:
        """Return the file that holds the voxels. A header may not reach for files outside its own folder."""
        names = {self.fields[key] for key in ("data file", "datafile", "elementdatafile") if key in self.fields}
        if not names or (not is_nrrd(self.path) and names <= {"LOCAL", "Local", "local"}):
            return self.path
        name = Path(min(names))
        if len(names) > 1 or name.anchor or ".." in name.parts or re.search(r"%|^LIST|^[-~]$", str(name)):
            raise NnsegError(
                f"{self.path}: its voxels must be in one file in its own folder. Save it as one .nrrd or .mha file."
            )
        if not (self.path.parent / name).is_file():
            raise NnsegError(f"{self.path}: its voxels' file, {name}, is missing. Copy it beside this one.")
        return self.path.parent / name

    def require_spacing(self) -> None:
        """ITK would take a missing spacing to be 1 mm."""
        if directions := self.fields.get("space directions"):
            steps = [math.hypot(*map(_number, vector.split(","))) for vector in re.findall(r"\((.*?)\)", directions)]
        else:
            text = next(filter(None, map(self.fields.get, ("spacings", "elementspacing", "elementsize"))), "")
            steps = [abs(_number(word)) for word in text.split()]
        axis_count = len((self.fields.get("sizes") or self.fields.get("dimsize", "")).split())
        if sum(0 < step < math.inf for step in steps) < min(axis_count, 3):
            raise NnsegError(f"{self.path}: its header gives no spacing, or one of 0. Export it with the true spacing.")

    def mm_per_unit(self) -> float:
        units = re.findall(r'"(.*?)s?"', self.fields.get("space units") or self.fields.get("units", ""))
        scales = {_MM_PER_UNIT[unit] for unit in units if unit in _MM_PER_UNIT}
        if len(scales) > 1:
            raise NnsegError(f"{self.path}: its axes are in different units. Export it again in millimetres.")
        return max(scales, default=1.0)

    def require_intact(self) -> None:
        """ITK returns whatever it could inflate of a damaged MetaImage."""
        if self.fields.get("compresseddata", "")[:1].lower() not in ("t", "1"):
            return
        inflater = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS)
        with self.data_file().open("rb") as file:
            file.seek(self.size if self.data_file() == self.path else 0)
            with suppress(isal_zlib.error):  # type: ignore[arg-type]
                while not inflater.eof and (chunk := inflater.unconsumed_tail or file.read(_CHUNK_BYTES)):
                    inflater.decompress(chunk, 16 * _CHUNK_BYTES)
                inflater.flush()
        if not inflater.eof:
            raise NnsegError(f"{self.path}: the file is cut short or damaged. Copy or export it again.")


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
