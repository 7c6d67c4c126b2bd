"""Finding the DICOM series and masks among a tree's files, by their headers and whatever their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final, Self

from nnseg.imaging.dicom.files import not_dicom
from nnseg.imaging.dicom.headers import Header, read_header
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.dicom.splitting import Volume, split_series
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grouping import grouped
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import list_some

LeftOut = tuple[Path, str]

_DIGITS: Final = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class Scan:
    series: tuple[DicomSeries, ...]  # One for each volume, with those that have a problem.
    masks: tuple[Path, ...]
    broken: tuple[tuple[Path, str], ...]  # Files that belong to no known series, each with its message.
    others: tuple[Path, ...]  # Files that are not DICOM.
    notes: tuple[str, ...]


@dataclass(slots=True, eq=False)
class _Copy:
    """The files that make up one copy of a series, in one folder or spread over several."""

    headers: list[Header]
    positions: set[tuple[float, ...]]
    instance_numbers: set[str]
    problems: list[Header] = field(default_factory=list)

    @classmethod
    def of(cls, headers: list[Header]) -> Self:
        positions = {plane.position for header in headers for plane in header.planes}
        return cls(headers, positions, {header.tags.text("InstanceNumber") for header in headers})

    def is_repeated_by(self, other: "_Copy") -> bool:
        pairs = ((self.positions, other.positions), (self.instance_numbers, other.instance_numbers))
        return any(len(own & theirs) > max(1, len(own) / 2) for own, theirs in pairs)


def scan(files: Iterable[Path], options: ReadOptions) -> Scan:
    found = {path: read_header(path) for path in files}
    headers = [header for header in found.values() if header]
    others = [path for path, header in found.items() if header is None]
    images = grouped((header for header in headers if header.planes), _series_key)
    copies = [copy for same in images.values() for copy in _copies(same)]
    folders = _by_folder(copies)
    unplaced = _blame(copies, folders, [header for header in headers if header.problem])
    unplaced += _blame_by_name(folders, others)
    left_out = [(header.path, header.as_what) for header in headers if header.as_what]
    beside = grouped(left_out, lambda item: item[0].parent)
    series = []
    for copy in copies:
        split = split_series([plane for header in copy.headers for plane in header.planes])
        left_out += split.left_out
        nearby = [*beside.get(copy.headers[0].path.parent, []), *split.left_out]
        notes = describe_left_out((Path(path.name), as_what) for path, as_what in nearby)
        series += [replace(_series(volume, copy, options), notes=notes) for volume in split.volumes]
    series += _unreadable_series([header for header in unplaced if header.tags.text("Modality")], options)
    chosen = grouped(series, DicomSeries.is_chosen)
    unchosen = [f"{each} in {each.folder}" for each in chosen.get(False, [])]
    return Scan(
        series=tuple(chosen.get(True, ())),
        masks=tuple(header.path for header in headers if header.is_mask),
        broken=tuple((header.path, header.problem) for header in unplaced if not header.tags.text("Modality")),
        others=tuple(others),
        notes=describe_left_out(left_out) + (f"Left out by --series: {list_some(unchosen)}.",) * bool(unchosen),
    )


def describe_left_out(left_out: Iterable[LeftOut]) -> tuple[str, ...]:
    return tuple(
        f"Left out as {as_what}: {list_some((path for path, _ in same), most=3)}."
        for as_what, same in grouped(dict.fromkeys(left_out), lambda item: item[1]).items()
    )


def _series_key(header: Header) -> tuple[object, ...]:
    keywords = ("SeriesInstanceUID", "SeriesNumber", "StudyInstanceUID", "PatientID", "Modality")
    key = tuple(header.tags.text(keyword) for keyword in keywords)
    return key if key[0] else (*key, header.path.parent)


def _copies(headers: Sequence[Header]) -> list[_Copy]:
    """Join the folders that a disc spreads one series over. Folders that each hold most of it stay apart."""
    parts = map(_Copy.of, grouped(headers, lambda header: header.path.parent).values())
    copies: list[_Copy] = []
    for part in sorted(parts, key=lambda part: -len(part.positions)):
        fitting = [copy for copy in copies if not copy.is_repeated_by(part)]
        if not fitting:
            copies.append(part)
            continue
        nearest = max(fitting, key=lambda copy: len(os.path.commonpath([copy.headers[0].path, part.headers[0].path])))
        nearest.headers += part.headers
        nearest.positions |= part.positions
        nearest.instance_numbers |= part.instance_numbers
    return copies


def _by_folder(copies: Sequence[_Copy]) -> dict[Path, list[_Copy]]:
    folders = defaultdict(list)
    for copy in copies:
        for folder in {header.path.parent for header in copy.headers}:
            folders[folder].append(copy)
    return dict(folders)


def _blame(copies: Sequence[_Copy], folders: Mapping[Path, list[_Copy]], broken: Sequence[Header]) -> list[Header]:
    """Give each broken file to the series that it belongs to, and return those that belong to none."""
    by_key = grouped(copies, lambda copy: _series_key(copy.headers[0]))
    unplaced: list[Header] = []
    for header in broken:
        neighbours, owners = folders.get(header.path.parent, []), by_key.get(_series_key(header), [])
        if len(owners) > 1:
            owners = [copy for copy in owners if copy in neighbours]
        # A file that is cut before it names its series may be the first or last slice, which leaves no gap to see.
        is_nameless = not header.tags.text("SeriesNumber")
        if not owners and is_nameless and len(neighbours) == 1 and len(neighbours[0].headers) > 1:
            owners = neighbours
        (owners[0].problems if owners else unplaced).append(header)
    return unplaced


def _blame_by_name(folders: Mapping[Path, list[_Copy]], others: Sequence[Path]) -> list[Header]:
    """A file with no DICOM in it is a lost slice if it is named like a series' files. Return the other `.dcm` files."""
    unplaced = []
    for folder, paths in grouped(others, lambda path: path.parent).items():
        named = ((copy, header) for copy in folders.get(folder, []) if len(copy.headers) > 1 for header in copy.headers)
        patterns = grouped(named, lambda item: _DIGITS.sub("0", item[1].path.name))
        for path in paths:
            owners = {copy for copy, _ in patterns.get(_DIGITS.sub("0", path.name), [])}
            header = Header(path, Tags({}), problem=str(not_dicom(path)))
            if len(owners) == 1:
                owners.pop().problems.append(header)
            elif owners or path.suffix.lower() == ".dcm":
                unplaced.append(header)
    return unplaced


def _series(volume: Volume, copy: _Copy, options: ReadOptions) -> DicomSeries:
    return DicomSeries(
        files=tuple(dict.fromkeys(plane.pixels.path for plane in volume.planes)),
        words=volume.words,
        options=options,
        problem=copy.problems[0].problem if copy.problems else volume.problem,
        planes=volume.planes,
        tags=volume.planes[0].tags,
    )


def _unreadable_series(headers: Sequence[Header], options: ReadOptions) -> Iterator[DicomSeries]:
    for same in grouped(headers, lambda header: (header.path.parent, _series_key(header))).values():
        files = tuple(header.path for header in same)
        yield DicomSeries(files=files, options=options, problem=same[0].problem, tags=same[0].tags)
