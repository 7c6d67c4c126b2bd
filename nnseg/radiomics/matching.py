"""Naming mask sets, and matching their masks with the images by case name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nnseg.datasets.case import Case, Found
from nnseg.datasets.naming import case_name
from nnseg.datasets.table import is_table
from nnseg.runtime.errors import Failure, NnsegError, list_some


@dataclass(frozen=True, slots=True)
class Outlined:
    """A scan with its entry in each mask set that has it."""

    scan: Case
    masks: Mapping[str, Case]

    @property
    def name(self) -> str:
        return self.scan.name

    @property
    def is_negative(self) -> bool:
        return any(case.status == "negative" for case in (self.scan, *self.masks.values()))


@dataclass(frozen=True, slots=True)
class Matching:
    cases: tuple[Outlined, ...]
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]


def name_mask_sets(paths: Sequence[Path]) -> dict[str, Path]:
    """Name each by its folder, with as many of its parents as tell it from the others.

    >>> list(name_mask_sets([Path("/a/unet/masks"), Path("/a/mamba/masks"), Path("/a/truth")]))
    ['unet/masks', 'mamba/masks', 'truth']
    """
    whole = [(path.resolve() if path.name in ("", "..") else path.absolute()) for path in paths]
    parts = [(*path.parent.parts, _short_name(path)) for path in whole]
    names = []
    for position, own in enumerate(parts):
        others = [other for other in parts if other != own]
        depth = next(n for n in range(1, len(own) + 1) if all(other[-n:] != own[-n:] for other in others))
        repeat = parts[:position].count(own)
        names.append("/".join(own[-depth:]) + (f" ({repeat + 1})" if repeat else ""))
    return dict(zip(names, paths, strict=True))


def _short_name(path: Path) -> str:
    return path.name if not path.is_file() else path.stem if is_table(path) else case_name(path)


def as_one_case(images: Found, masks: Found) -> Found:
    """Give a lone mask the name of a lone image: two files that are named together belong together."""
    if len(images.cases) != 1 or len(masks.cases) != 1:
        return masks
    return replace(masks, cases=(replace(masks.cases[0], name=images.cases[0].name),))


def match_masks(images: Found, sets: Mapping[str, Found], *, only: Collection[str] | None = None) -> Matching:
    """A mask without an image fails. A case that a set lacks is left out of that set, and noted."""
    scans = {case.name: case for case in images.cases if only is None or case.name in only}
    failures = [failure for failure in images.failures if only is None or failure.case in only]
    known = {*scans, *(failure.case for failure in failures)}
    masks: dict[str, dict[str, Case]] = {name: {} for name in scans}
    notes = list(images.notes)
    for set_name, found in sets.items():
        entries = [case for case in found.cases if only is None or case.name in only]
        broken = [failure for failure in found.failures if only is None or failure.case in only]
        _require_common_names(known, [case.name for case in entries] + [each.case for each in broken], set_name)
        failures += broken
        notes += found.notes
        for case in entries:
            if case.name in scans:
                masks[case.name][set_name] = case
            elif case.name not in known and case.status != "negative":
                failures.append(Failure(case.name, f"its mask in {set_name} has no image of that name. Add the image."))
    cases = [Outlined(scan, masks[name]) for name, scan in scans.items()]
    notes += _notes_on_missing(cases, sets, failed={failure.case for failure in failures})
    return Matching(tuple(case for case in cases if case.masks), tuple(failures), tuple(dict.fromkeys(notes)))


def _require_common_names(images: Collection[str], masks: Sequence[str], set_name: str) -> None:
    if images and not any(name in images for name in masks):
        raise NnsegError(
            f"{set_name}: no mask has the name of an image. The masks are {list_some(masks, 3) or 'absent'}; "
            f"the images are {list_some(sorted(images), 3)}. Give each pair the same name, or use a case table."
        )


def _notes_on_missing(cases: Sequence[Outlined], sets: Collection[str], *, failed: Collection[str]) -> list[str]:
    expected = [case for case in cases if not case.is_negative and case.name not in failed]
    missing = {"any set": [case.name for case in expected if not case.masks]}
    missing |= {name: [case.name for case in expected if case.masks and name not in case.masks] for name in sets}
    return [
        f"Cases with no mask in {where}: {len(names)} ({list_some(names, 5)})."
        for where, names in missing.items()
        if names
    ]
