"""Named structures, which may overlap, and the one label map that is made of them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Shape, bounding_box
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import MAX_LABEL_VALUE, MAX_LABELS


class OverlapError(NnsegError):
    """Two structures share a voxel, and nobody has said which one gets it."""


@dataclass(frozen=True, slots=True)
class Structure:
    number: int  # In its file.
    name: str


@dataclass(frozen=True, slots=True)
class Patch:
    """The pixels of a structure within a window of one slice."""

    index: int
    row: int
    column: int
    filled: NDArray[np.bool_]

    def cropped(self) -> "Patch | None":
        """Return the same pixels in the smallest window, or None if there are none."""
        box = bounding_box(self.filled)
        if box is None:
            return None
        return Patch(self.index, self.row + box.start[0], self.column + box.start[1], self.filled[box.slices])


@dataclass(frozen=True, slots=True)
class Label:
    """A value of the label map, and the structures that get it."""

    number: int
    name: str
    structures: tuple[Structure, ...]


def name_key(name: str) -> str:
    """Return what stays equal when people type one name differently.

    >>> name_key("Lung_L ") == name_key("lung l") != name_key("Lung_R")
    True
    """
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def own_labels(structures: Sequence[Structure], numbers: Mapping[str, int], what: object) -> list[Label]:
    """Give each structure the number that `numbers` has for its name's key, or else its own."""
    labels = [Label(numbers.get(name_key(each.name), each.number), each.name, (each,)) for each in structures]
    if len(labels) > MAX_LABELS or not all(0 < label.number <= MAX_LABEL_VALUE for label in labels):
        raise NnsegError(
            f"{what}: it has more than {MAX_LABELS:,} structures, or one whose number cannot be a label. "
            "Name those that you want with --structures."
        )
    return labels


def chosen_labels(structures: Sequence[Structure], choices: Sequence[str], what: object) -> list[Label]:
    """Number the structures that `choices` name from 1, in that order."""
    labels = []
    for number, choice in enumerate(choices, start=1):
        spellings = choice.removesuffix("?").split("|")
        pattern = "|".join(".*".join(map(re.escape, name_key(each).split("*"))) for each in spellings)
        matching = tuple(each for each in structures if re.fullmatch(pattern, name_key(each.name)))
        if not matching and not choice.endswith("?"):
            held = list_some((each.name for each in structures), 20) or "none"
            raise NnsegError(
                f"{what}: it has no structure '{choice}', only {held}. "
                f"Add its other name, as in --structures '{choice}|other', or write '{choice}?' if it may be absent."
            )
        labels.append(Label(number, spellings[0].strip("*") or choice, matching))
    return labels


def paint(
    labels: Sequence[Label],
    patches: Callable[[Structure], Iterable[Patch]],
    shape: Shape,
    *,
    ordered: bool,
    what: object,
) -> NDArray:
    """Return the label map. If `ordered`, a later label covers an earlier one; if not, an overlap is refused."""
    painted = np.zeros(shape, np.min_scalar_type(max((label.number for label in labels), default=0)))
    names = {label.number: label.name for label in labels}
    for label in labels:
        for patch in (patch for structure in label.structures for patch in patches(structure)):
            rows, columns = patch.filled.shape
            window = painted[patch.index, patch.row : patch.row + rows, patch.column : patch.column + columns]
            if not ordered and (taken := patch.filled & (window != 0) & (window != label.number)).any():
                other = names[int(window[taken][0])]
                raise OverlapError(
                    f"{what}: its structures '{other}' and '{label.name}' overlap, but a voxel takes one label. Choose "
                    f"and order them, as in --structures '{other}' '{label.name}', where the later covers the earlier. "
                    f"It holds {list_some(names.values(), 20)}."
                )
            np.copyto(window, label.number, where=patch.filled)
    return painted
