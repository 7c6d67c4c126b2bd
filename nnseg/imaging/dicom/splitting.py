"""Sorting the planes of one series into volumes: copies, localizers, echoes, phases and missing slices."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.planes import CLOCKS, PRIVATE_TRAITS, TRAITS, Plane, read_stored
from nnseg.imaging.dicom.stack import is_even
from nnseg.imaging.grouping import grouped
from nnseg.runtime.errors import NnsegError

_SAME_PLACE_MM: Final = 0.011  # Positions are often rounded to 0.01 mm.
_SAME_LAYOUT: Final = 2e-3
_FEWEST_IN_A_STACK: Final = 4  # Of a series that holds several orientations.
_MOST_GAP_CHANGES: Final = 8
_MOST_GAP_RATIO: Final = 50
_MOST_TILT: Final = 1.5  # Sideways for each millimetre of depth. A gantry reaches 0.6.

Partition = tuple[str, list[Sequence[Plane]]]  # A word for the cases' names, and the planes of each.


@dataclass(frozen=True, slots=True)
class Volume:
    """Planes in the order of their normal, and the words that tell them from the rest of their series."""

    planes: tuple[Plane, ...]
    words: tuple[str, ...] = ()
    problem: str = ""


@dataclass(slots=True)
class Split:
    volumes: list[Volume] = field(default_factory=list)
    left_out: list[tuple[Path, str]] = field(default_factory=list)

    def leave_out(self, planes: Iterable[Plane], as_what: str) -> None:
        self.left_out += [(plane.pixels.path, as_what) for plane in planes]


def split_series(planes: Sequence[Plane]) -> Split:
    split = Split()
    stacks = _by_layout(planes)
    if len(stacks) > 1:
        largest = max(map(len, stacks))
        for stack in list(stacks):
            if largest == 1 or len(stack) < min(_FEWEST_IN_A_STACK, largest / 2 + 0.5):
                split.leave_out(stack, "a localizer: it does not lie like the rest of its series")
                stacks.remove(stack)
    if len(stacks) > 1 and min(map(len, stacks)) < _FEWEST_IN_A_STACK:
        first, second = (stack[0].pixels.path for stack in stacks[:2])
        problem = f"{first} and {second}: the slices of this series differ in orientation or size. Export one stack."
        split.volumes.append(Volume(tuple(planes), problem=problem))
        return split
    for number, stack in enumerate(stacks, start=1):
        ordered = [stack[index] for index in np.argsort(_depths_mm(stack), kind="stable")]
        words = (f"stack{number}",) if len(stacks) > 1 else ()
        try:
            split.volumes += _volumes(_without_copies(ordered, split, trust_uids=True), words, split)
        except NnsegError as error:
            split.volumes.append(Volume(tuple(ordered), words, str(error)))
    return split


def _by_layout(planes: Sequence[Plane]) -> list[list[Plane]]:
    layouts = np.array([(*plane.pixels.shape, *plane.orientation, *np.log(plane.spacing_mm)) for plane in planes])
    unsorted, stacks = np.arange(len(planes)), []
    while unsorted.size:
        alike = np.abs(layouts[unsorted] - layouts[unsorted[0]]).max(axis=1) <= _SAME_LAYOUT
        stacks.append([planes[index] for index in unsorted[alike]])
        unsorted = unsorted[~alike]
    return stacks


def _depths_mm(planes: Sequence[Plane], like: Plane | None = None) -> NDArray[np.float64]:
    return np.array([plane.position for plane in planes]) @ (like or planes[0]).steps[0]


def _by_place(planes: Sequence[Plane]) -> list[Sequence[Plane]]:
    starts = [0, *(np.flatnonzero(np.diff(_depths_mm(planes)) > _SAME_PLACE_MM) + 1).tolist()]
    return [planes[start:stop] for start, stop in zip(starts, [*starts[1:], len(planes)], strict=True)]


def _without_copies(planes: Sequence[Plane], split: Split, *, trust_uids: bool) -> list[Plane]:
    """Drop planes that repeat another's place and values. With `trust_uids`, only those of one UID are compared."""

    def identity(plane: Plane) -> Hashable:
        return trust_uids and (plane.tags.text("SOPInstanceUID"), plane.frame)

    groups = [same for place in _by_place(planes) for same in grouped(place, identity).values()]
    contents = _contents([plane for same in groups if len(same) > 1 for plane in same])
    kept = []
    for same in groups:
        for first, *copies in grouped(same, contents.get).values():
            kept.append(first)
            split.leave_out(copies, "a copy of another slice")
    return kept


def _contents(planes: Sequence[Plane]) -> dict[Plane, Hashable]:
    """These are the only pixels that a scan of a tree reads."""
    by_file = sorted(planes, key=lambda plane: plane.pixels.path)
    return {
        plane: (hash(plane.rescale(stored).astype(np.float32).tobytes()), *map(plane.tags.raw, TRAITS | PRIVATE_TRAITS))
        for plane, stored in zip(by_file, read_stored(by_file), strict=True)
    }


def _volumes(planes: Sequence[Plane], words: tuple[str, ...], split: Split) -> list[Volume]:
    places = _by_place(planes)
    if len(places) > 1:
        for word, parts in _partitions(planes, places):
            numbered = enumerate(parts, start=1)
            return [volume for n, part in numbered for volume in _volumes(part, (*words, f"{word}{n}"), split)]
    planes = _without_copies(planes, split, trust_uids=False)
    if len(places) == 1 and len(planes) > 1:
        split.leave_out(planes, "one plane that was imaged again and again")
        return []
    return [Volume(tuple(planes), words, _repeat_problem(planes) or _line_problem(planes) or _gap_problem(planes))]


def _partitions(planes: Sequence[Plane], places: list[Sequence[Plane]]) -> Iterator[Partition]:
    """Yield each way in which a tag parts `planes` into volumes that run through the same stretch of the patient."""
    is_repeated = len(places) < len(planes)
    # MR often takes odd and even slices in two acquisitions, whose timing may differ. Together they are one volume.
    if is_repeated or planes[0].tags.text("Modality") != "MR" or not is_even(_depths_mm(planes)):
        yield from _by_traits(planes, TRAITS)
    if is_repeated:
        yield from _by_clocks(places)
        yield from _by_traits(planes, PRIVATE_TRAITS)


def _by_traits(planes: Sequence[Plane], traits: Mapping[str, str]) -> Iterator[Partition]:
    for keyword, word in traits.items():
        if len({plane.tags.raw(keyword) for plane in planes}) == 1:
            continue
        parts = grouped(planes, lambda plane: plane.tags.value(keyword))  # noqa: B023
        if len(parts) == 1 or min(map(len, parts.values())) == 1:
            continue
        starts, stops = np.transpose([_depths_mm([part[0], part[-1]], planes[0]) for part in parts.values()])
        if starts.max() <= stops.min() + _SAME_PLACE_MM and (stops - starts).min() > _SAME_PLACE_MM:
            yield word, [parts[value] for value in sorted(parts)]


def _by_clocks(places: list[Sequence[Plane]]) -> Iterator[Partition]:
    for keyword in CLOCKS:
        timed = [{plane.tags.value(keyword): plane for plane in place} for place in places]
        if all(len(times) == len(place) == len(places[0]) for times, place in zip(timed, places, strict=True)):
            yield "time", list(zip(*([times[time] for time in sorted(times)] for times in timed), strict=True))


def _repeat_problem(planes: Sequence[Plane]) -> str:
    repeated = [place for place in _by_place(planes) if len(place) > 1]
    if not repeated:
        return ""
    return (
        f"{_between(*repeated[0][:2])}: different slices lie at one place ({len(repeated)} such places), and no tag "
        "tells their volumes apart. Put each phase or echo in a folder of its own."
    )


def _line_problem(planes: Sequence[Plane]) -> str:
    """A tilt moves every plane sideways at one rate. Anything else is two scans, or a wrong position."""
    places = np.subtract([plane.position for plane in planes], planes[0].position) @ np.linalg.inv(planes[0].steps)
    strays = np.abs(places[:, 1:] - np.outer(places[:, 0] / (places[-1, 0] or 1), places[-1, 1:])).max(axis=1)
    if np.hypot(*places[-1, 1:] * planes[0].spacing_mm) > _MOST_TILT * places[-1, 0]:
        strays = np.abs(places[:, 1:]).max(axis=1)
    if strays.max() <= 1:
        return ""
    return (
        f"{planes[strays.argmax()].pixels.path}: this slice lies {strays.max():.0f} pixels to the side of the rest of "
        "its series. Put each scan in a folder of its own, or export the series again."
    )


def _gap_problem(planes: Sequence[Plane]) -> str:
    """Gaps that change and stay changed were planned. A wide gap among narrow ones is a missing slice."""
    depths = _depths_mm(planes)
    if is_even(depths):
        return ""
    gaps = np.diff(depths)
    starts = [0, *(np.flatnonzero(np.abs(np.diff(gaps)) > 0.2 * gaps[1:]) + 1).tolist()]
    for start, stop in zip(starts, [*starts[1:], len(gaps)], strict=True):
        beside = [gaps[index] for index in (start - 1, stop) if 0 <= index < len(gaps)]
        if beside and gaps[start] > 1.3 * max(beside) and stop - start <= (3 if len(beside) == 2 else 1):
            return (
                f"{_between(planes[start], planes[start + 1])}: there is a gap of {gaps[start]:.3g} mm between these "
                f"slices, at {depths[start]:.2f} mm, where their neighbours are {max(beside):.3g} mm apart. "
                "A slice is missing: copy or export the series again."
            )
    if len(starts) > _MOST_GAP_CHANGES or gaps.max() > _MOST_GAP_RATIO * np.median(gaps):
        return (
            f"{planes[0].pixels.path.parent}: the gap between slices changes {len(starts) - 1} times, from "
            f"{gaps.min():.3g} to {gaps.max():.3g} mm. Slices are missing or mixed: export the series again."
        )
    return ""


def _between(first: Plane, second: Plane) -> str:
    if first.pixels.path == second.pixels.path:
        return f"{first.pixels.path}, frames {first.frame + 1} and {second.frame + 1}"
    return f"{first.pixels.path} and {second.pixels.path}"
