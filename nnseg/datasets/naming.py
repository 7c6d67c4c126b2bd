"""Case names, which come from paths and never from what a file says about its patient."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.grouping import grouped
from nnseg.imaging.io import known_ending
from nnseg.runtime.errors import list_some
from nnseg.runtime.hashing import hash_text

_NUMBERED: Final = re.compile(r"(.+)_([0-9]{4})")
_MOST_CHANNELS: Final = 16  # Files numbered further than this are cases: scan_0000 to scan_0099.
_LONGEST_NAME_BYTES: Final = 200


@dataclass(frozen=True, slots=True)
class NamedFiles:
    """The files of one case, a channel each, or the `problem` that makes them unusable."""

    name: str
    paths: tuple[Path, ...]
    problem: str = ""


def case_name(path: Path) -> str:
    """Return the file's name without its known ending or nnU-Net's `_0000`.

    >>> case_name(Path("imagesTr/liver_1.5T_0000.nii.gz")), case_name(Path("B.NII"))
    ('liver_1.5T', 'B')
    """
    return stem(path).removesuffix("_0000") or stem(path)


def stem(path: Path) -> str:
    endings = (".seg.nrrd", ".seg.dcm", known_ending(path), ".dcm", ".seg")
    ending = next((ending for ending in endings if ending and path.name.lower().endswith(ending)), "")
    return path.name[: len(path.name) - len(ending)]


def name_files(paths: Sequence[Path], *, channels: bool) -> list[NamedFiles]:
    """Group one folder's files into cases. With `channels`, `a_0000` and `a_0001` are one case."""
    numbered: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    groups: dict[str, list[NamedFiles]] = defaultdict(list)
    for path in paths:
        if match := _NUMBERED.fullmatch(stem(path)):
            numbered[match[1]][int(match[2])].append(path)
        else:
            groups[stem(path)].append(NamedFiles(stem(path), (path,)))
    for named in _name_numbered(numbered, channels=channels):
        groups[named.name].append(named)
    return [same[0] if len(same) == 1 else _clash(name, same) for name, same in groups.items()]


def _name_numbered(numbered: dict[str, dict[int, list[Path]]], *, channels: bool) -> Iterator[NamedFiles]:
    most = _MOST_CHANNELS if channels else 1
    counts = Counter(max(files) + 1 for files in numbered.values() if 0 in files and max(files) < most)
    usual_count = max(counts, key=lambda count: (counts[count], count), default=0)
    for name, files in numbered.items():
        if max(files) >= (most if 0 in files else usual_count):
            yield from (NamedFiles(stem(path), (path,)) for same in files.values() for path in same)
            continue
        paths = tuple(path for number in sorted(files) for path in files[number])
        missing = [f"{name}_{number:04}" for number in range(max(usual_count, max(files) + 1)) if number not in files]
        if len(paths) > len(files):
            yield _clash(name, [NamedFiles(name, tuple(same)) for same in files.values() if len(same) > 1])
        elif missing:
            cure = "Add it, or give files that are not channels names that do not end in four digits."
            yield NamedFiles(name, paths, f"{paths[0]}: its channel {list_some(missing)} is missing. {cure}")
        else:
            yield NamedFiles(name, paths)


def _clash(name: str, same: Sequence[NamedFiles]) -> NamedFiles:
    paths = tuple(path for named in same for path in named.paths)
    return NamedFiles(name, paths, describe_clash(name, paths))


def describe_clash(name: str, paths: Sequence[Path]) -> str:
    return f"{list_some(paths)}: each would be the case '{name}'. Remove or rename all but one."


def folder_name(folder: Path, root: Path, *words: str) -> str:
    """Join the folders below `root` and `words`. With neither, the name is that of `root` itself.

    >>> folder_name(Path("export/p1/ct"), Path("export"), "s3"), folder_name(Path("export"), Path("export"))
    ('p1_ct_s3', 'export')
    """
    below = folder.relative_to(root).parts if folder != root.parent or root == root.parent else ()
    return "_".join([*below, *words]) or Path(os.path.abspath(root)).name or "case"  # noqa: PTH100


def name_series(found: Sequence[DicomSeries], root: Path) -> Iterator[tuple[str, DicomSeries]]:
    """Name each volume by its folder, and where a folder holds several by its file, or its series' number, too."""
    for folder, same in grouped(found, lambda series: series.folder).items():
        own_files = {series.files for series in same}
        if root in same[0].files or (len(own_files) > 1 and all(len(files) == 1 for files in own_files)):
            suffixes = [(stem(series.files[0]), *series.words) for series in same]
            yield from zip(counted([folder_name(folder, root, *words) for words in suffixes]), same, strict=True)
            continue
        same.sort(key=lambda series: (series.number or 0, series.tags.text("SeriesTime"), series.uid))
        several = len({(series.uid, series.number) for series in same}) > 1
        numbers = [[f"s{series.number or 0}"] if several else [] for series in same]
        suffixes = [
            (*number, *series.words) if len(same) > 1 else () for number, series in zip(numbers, same, strict=True)
        ]
        yield from zip(
            counted(["_".join([folder_name(folder, root), *words]) for words in suffixes]), same, strict=True
        )


def name_masks(paths: Sequence[Path], root: Path) -> Iterator[tuple[str, Path]]:
    """Name each SEG or RTSTRUCT by its file, or by its folder if it has a sub-folder to itself."""
    for folder, same in grouped(paths, lambda path: path.parent).items():
        if len(same) == 1 and root not in (folder, same[0]):
            yield folder_name(folder, root), same[0]
        else:
            yield from ((named.name, path) for named in name_files(same, channels=False) for path in named.paths)


def shortened(name: str) -> str:
    """Return a name that fits in a file's, with room for an ending. Archives nest folders named by UIDs."""
    name = os.fsencode(name).decode(errors="replace")
    encoded = name.encode()
    if len(encoded) <= _LONGEST_NAME_BYTES:
        return name
    return f"{encoded[: _LONGEST_NAME_BYTES - 9].decode(errors='ignore')}_{hash_text(name)[:8]}"


def counted(names: Sequence[str]) -> Iterator[str]:
    """Number the names that repeat."""
    totals, seen = Counter(names), Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if totals[name] == 1 else f"{name}_{seen[name]}"
