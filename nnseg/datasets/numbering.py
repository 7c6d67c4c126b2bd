"""One label number for one structure, across cases whose SEG or RTSTRUCT files each number them in their own way."""

from collections.abc import Sequence
from dataclasses import replace

from nnseg.datasets.case import Found
from nnseg.datasets.colouring import agree_on_colours
from nnseg.imaging.dicom.masks import DicomMask
from nnseg.imaging.structures import Structure, name_key
from nnseg.runtime.errors import Failure, list_some
from nnseg.runtime.parallel import attempt


def agree_on_labels(found: Found, *, one_data_set: bool = True) -> Found:
    """Number structures by name where their files disagree, and say so. Pictures get one palette.

    Unless the cases are `one_data_set`, files about different structures may each use the same numbers.
    """
    found = agree_on_colours(found)
    masks = {case.name: case.mask for case in found.cases if isinstance(case.mask, DicomMask)}
    if len(masks) < 2 or any(mask.options.structures or mask.numbers for mask in masks.values()):
        return found
    # A file that cannot be read fails later, as its own case.
    read = (attempt(name, mask.read_structures) for name, mask in masks.items())
    files = [structures for structures in read if not isinstance(structures, Failure)]
    pairs = {pair for structures in files for pair in {name_key(s.name): s.number for s in structures}.items()}
    if len(pairs) == len({key for key, _ in pairs}):
        if len(pairs) == len({number for _, number in pairs}):
            return found
        if not one_data_set:
            note = (
                "One label number stands for different structures in different masks. --structures gives each its own."
            )
            return replace(found, notes=(*found.notes, note))
    numbers, note = _by_name(files)
    cases = tuple(
        replace(case, mask=replace(masks[case.name], numbers=numbers)) if case.name in masks else case
        for case in found.cases
    )
    return replace(found, cases=cases, notes=(*found.notes, f"{note} Choose otherwise with --structures."))


def _by_name(files: Sequence[Sequence[Structure]]) -> tuple[dict[str, int], str]:
    names = dict(sorted({name_key(each.name): each.name for structures in files for each in structures}.items()))
    if max(map(len, files)) == 1:
        numbers = {each.number for structures in files for each in structures}
        if len(numbers) == 1:
            note = f"Each mask holds one structure, and all are taken as label {min(numbers)}"
            return dict.fromkeys(names, min(numbers)), f"{note}: {list_some(names.values())}."
    listed = list_some((f"{number} is {name}" for number, name in enumerate(names.values(), start=1)), 20)
    note = f"The masks number their structures differently, so labels go by name: {listed}."
    return {key: number for number, key in enumerate(names, start=1)}, note
