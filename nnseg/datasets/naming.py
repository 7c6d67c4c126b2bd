"""Case names, which come from paths and never from what a file says about its patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.imaging.io import known_ending
from nnseg.runtime.errors import list_some

_NUMBERED: Final = re.compile(r"(.+)_([0-9]{4})")
_MOST_CHANNELS: Final = 16  # Files numbered further than this are cases: scan_0000 to scan_0099.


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
    ending = known_ending(path) or (".dcm" if path.suffix.lower() == ".dcm" else "")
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
    return NamedFiles(
        name, paths, f"{list_some(paths)}: each would be the case '{name}'. Remove or rename all but one."
    )
