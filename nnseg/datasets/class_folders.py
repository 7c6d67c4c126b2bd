"""Reading each picture's name, class, patient and cohort from the folders that it lies in."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cohorts import cohort_name
from nnseg.datasets.naming import name_files, shortened, stem
from nnseg.imaging.dicom.scanning import describe_left_out, scan
from nnseg.imaging.grouping import grouped
from nnseg.imaging.io import known_ending
from nnseg.imaging.opening import nothing_found
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.sources import ImageSource, VolumeFile
from nnseg.imaging.walking import walk
from nnseg.runtime.errors import Failure, list_some

HEAT_MAPS: Final = "heat_maps"

_COHORT: Final = re.compile(r"(train|training|val|valid|validation|test|testing)([ _-]?(set|data|images))?", re.I)
_MASK_FOLDER: Final = re.compile(r"masks?|labels?(tr|ts)?|annotations?|gt|ground[ _-]?truths?|seg(mentation)?s?", re.I)
_MASK_FILE: Final = re.compile(r"(.+?)[ _-](mask|seg|segmentation|gt)([ _-]?\d+)?", re.I)
_MOST_KINDS: Final = 3  # So few folders that every class repeats are views or sequences, not patients.
_LEAST_PATIENTS_ON_TOP: Final = 8


@dataclass(frozen=True, slots=True)
class _Placed:
    """`folders` lie between the root and the file, less the cohort's and those that only wrap others."""

    stem: str
    path: Path
    folders: tuple[str, ...]
    cohort: str | None = None
    source: ImageSource | None = None
    problem: str = ""


def find_pictures(root: Path, options: ReadOptions, *, skipped: Collection[Path] = ()) -> Found:
    """Return a case for each picture or DICOM slice, named `class/name`. One in no sub-folder has no class."""
    tree = walk(root, skipped=[*skipped, *(project.parent for project in root.glob("*/splits.json"))])
    top = root if root.is_dir() else root.parent
    files, masks = _without_masks(tree.files, top)
    placed = _unwrapped([_with_cohort(each) for each in _pictures(files, top, options)])
    notes = describe_left_out((path, "a mask") for path in masks)
    if not placed:
        raise nothing_found(root, "picture", list(notes))
    unlisted = [Failure(folder.relative_to(top).as_posix() or root.name, why) for folder, why in tree.unreadable]
    return Found.of([*_cases(placed, top), *unlisted], notes)


def _without_masks(files: Sequence[Path], top: Path) -> tuple[list[Path], list[Path]]:
    """Public sets often keep a mask beside each picture, or a folder of them in each class."""
    pictures: list[Path] = []
    masks: list[Path] = []
    for folder, paths in grouped(files, lambda path: path.parent).items():
        parts, stems = folder.relative_to(top).parts, {stem(path) for path in paths}
        holds_masks = any(map(_MASK_FOLDER.fullmatch, parts))
        for path in paths if HEAT_MAPS not in parts else ():
            match = _MASK_FILE.fullmatch(stem(path))
            (masks if holds_masks or (match and match[1] in stems) else pictures).append(path)
    return pictures, masks


def _pictures(files: Sequence[Path], top: Path, options: ReadOptions) -> Iterator[_Placed]:
    for folder, paths in grouped(files, lambda path: path.parent).items():
        folders = folder.relative_to(top).parts
        for named in name_files([path for path in paths if known_ending(path)], channels=False):
            path = named.paths[0]
            yield _Placed(named.name, path, folders, source=VolumeFile(path, options), problem=named.problem)
        for path in paths:
            if not known_ending(path):
                dicom = scan([path], options)  # One at a time, since here each slice is a case.
                yield from (_Placed(stem(path), path, folders, problem=why) for _, why in dicom.broken)
                yield from (_Placed(stem(path), path, folders, None, each, each.problem) for each in dicom.series[:1])


def _with_cohort(picture: _Placed) -> _Placed:
    for level, folder in reversed(list(enumerate(picture.folders))):
        if match := _COHORT.fullmatch(folder):
            cohort = cohort_name(match[1].lower().replace("testing", "test"))
            below = picture.folders[level + 1 :]
            return replace(picture, cohort=cohort, folders=below or picture.folders[:level])
    return picture


def _unwrapped(pictures: list[_Placed]) -> list[_Placed]:
    """Drop each top level that has one folder only, such as images/, while there are folders below it."""
    while len({each.folders[0] for each in pictures if each.folders}) == 1:
        if max(len(each.folders) for each in pictures) == 1:
            break
        pictures = [replace(each, folders=each.folders[1:]) for each in pictures]
    return pictures


def _cases(pictures: Sequence[_Placed], top: Path) -> Iterator[Case | Failure]:
    def short_name(picture: _Placed) -> str:
        return "/".join(map(shortened, (*picture.folders, picture.stem)))

    def name(picture: _Placed) -> str:
        whole = (*picture.path.parent.relative_to(top).parts, picture.stem)
        return short_name(picture) if uses[short_name(picture).casefold()] == 1 else "/".join(map(shortened, whole))

    uses = Counter(short_name(each).casefold() for each in pictures)
    roles = _roles({each.folders for each in pictures if each.folders})
    for case, (picture, *others) in sorted(grouped(pictures, name).items()):
        if others:
            paths = list_some(each.path for each in (picture, *others))
            yield Failure(case, f"{paths}: each would be the case '{case}'. Remove or rename all but one.")
        elif picture.problem or picture.source is None:
            yield Failure(case, picture.problem)
        else:
            class_name, patient = roles.get(picture.folders, (None, None))
            yield Case(
                name=case, channels=(picture.source,), class_name=class_name, patient=patient, cohort=picture.cohort
            )


def _roles(places: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, str | None]]:
    """Return the class and the patient that each chain of folders stands for.

    >>> _roles([("a", "p1"), ("a", "p2"), ("b", "p3")])["a", "p2"]
    ('a', 'p2')
    >>> _roles([(f"p{number}", name) for number in range(9) for name in "ab"])["p7", "b"]
    ('b', 'p7')
    """
    tops, seconds = {place[0] for place in places}, {place[1] for place in places if len(place) > 1}
    is_nested = all(len(place) > 1 for place in places)
    if is_nested and len(tops) >= _LEAST_PATIENTS_ON_TOP and 2 <= len(seconds) <= len(tops) / 3:
        return {place: (shortened(place[1]), shortened(place[0])) for place in places}
    below: defaultdict[str, set[str]] = defaultdict(set)
    for place in places:
        below[place[0]].update(place[1:2])
    are_kinds = len(seconds) <= _MOST_KINDS and all(names == seconds for names in below.values())
    return {
        place: (shortened(place[0]), shortened(place[1]) if len(place) > 1 and not are_kinds else None)
        for place in places
    }
