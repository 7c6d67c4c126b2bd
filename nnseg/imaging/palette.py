"""Which label each colour of a set of mask pictures stands for."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Literal

Colour = tuple[int, int, int]  # A grey has three equal values, which may pass 255.
Storage = Literal["grey", "rgb", "indexed"]

BLACK: Final = (0, 0, 0)
WHITE: Final = (255, 255, 255)
_BINARY: Final = frozenset({(1, 1, 1), WHITE, (65535, 65535, 65535)})  # What tools write for "yes".


@dataclass(frozen=True, slots=True)
class Swatches:
    """The colours of one file, with their numbers of pixels, and their places in its colour table if it has one."""

    counts: Mapping[Colour, int]
    storage: Storage
    indices: Mapping[Colour, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Palette:
    """Each colour with its label. A label is written in its first colour, or else as the grey of its number."""

    entries: tuple[tuple[Colour, int], ...] = ()
    storage: Storage = "grey"

    def colour_of(self, label: int) -> Colour:
        return next((colour for colour, number in self.entries if number == label), (label, label, label))

    def describe(self, what: str = "masks") -> str:
        """Say which colours became which labels, or nothing where each grey is its own number."""
        changed = sorted((label, colour) for colour, label in self.entries if colour != (label,) * 3)
        said = [f"{spell(colour)} is {f'label {label}' if label else 'the background'}" for label, colour in changed]
        return f"In the {what}, {', '.join(said)}." if said else ""

    def joined_to(self, known: "Palette") -> "Palette":
        """Renumber this palette, such as that of predictions, so that its colours mean what they do in `known`."""
        own, theirs = dict(self.entries), dict(known.entries)
        numbers = {colour: theirs[colour] for colour in own if colour in theirs}
        taken = set(numbers.values()) - {0}
        spare = itertools.count(max([0, *own.values(), *theirs.values()]) + 1)
        coloured = {label for colour, label in theirs.items() if not is_grey(colour)}
        for colour, label in own.items():
            # A grey is a label's number. Another colour is no label of theirs, unless they give that no colour.
            if colour not in numbers:
                is_other = label in taken or (label in coloured and not is_grey(colour))
                numbers[colour] = next(spare) if label and is_other else label
        return replace(self, entries=tuple(numbers.items()))


def is_grey(colour: Colour) -> bool:
    return colour[0] == colour[1] == colour[2]


def spell(colour: Colour) -> str:
    return str(colour[0]) if is_grey(colour) else f"RGB {colour}"


def choose_palette(files: Sequence[Swatches], declared: Collection[int] = ()) -> Palette:
    """Greys are their own numbers, but a lone white is 1 unless it is `declared`. Colours take the free numbers.

    >>> choose_palette([Swatches({BLACK: 9, (0, 255, 0): 1}, "rgb"), Swatches({(255, 0, 0): 1}, "rgb")]).describe()
    'In the masks, RGB (255, 0, 0) is label 1, RGB (0, 255, 0) is label 2.'
    """
    counts = Counter[Colour]()
    for file in files:
        counts.update(file.counts)
    if indices := _shared_indices(files):
        return Palette(tuple(sorted(indices.items())), "indexed")
    colours = sorted(counts, reverse=True)
    has_colour = not all(map(is_grey, colours))
    background = counts.most_common(1)[0][0] if has_colour and BLACK not in counts and len(counts) > 1 else BLACK
    marks = [colour for colour in colours if colour != background]
    is_binary = _BINARY.issuperset(marks) and not any(colour[0] > 1 and colour[0] in declared for colour in marks)
    if is_binary and all(len(file.counts.keys() - {background}) < 2 for file in files):
        numbers = dict.fromkeys(marks, 1)
    else:
        greys = {colour[0] for colour in marks if is_grey(colour)}
        free = (number for number in itertools.count(1) if number not in greys)
        numbers = {colour: colour[0] if is_grey(colour) else next(free) for colour in marks}
    is_rgb = has_colour or 2 * sum(file.storage == "rgb" for file in files) > len(files)
    return Palette(((background, 0), *numbers.items()), "rgb" if is_rgb else "grey")


def _shared_indices(files: Sequence[Swatches]) -> dict[Colour, int]:
    """Return the colour table that all files agree on. Editors often make a new one for each file."""
    pairs = {pair for file in files for pair in file.indices.items()}
    indices = dict(pairs)
    is_shared = all(file.storage == "indexed" for file in files) and len(pairs) == len(indices)
    if not is_shared or len(set(indices.values())) < len(indices) or indices.get(BLACK, 0):
        return {}
    # A grey picture saved with a table has each grey at its own place. A table with no black may start with a label.
    is_plain = all(colour == (index,) * 3 for colour, index in pairs)
    commonest = max(indices, key=lambda colour: sum(file.counts.get(colour, 0) for file in files), default=BLACK)
    return {} if is_plain or (BLACK not in indices and (indices.get(commonest) or len(indices) < 2)) else indices
