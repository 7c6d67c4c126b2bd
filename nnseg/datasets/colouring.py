"""One label for one colour, across the mask pictures of a data set, and across predictions and references."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from nnseg.datasets.case import Found
from nnseg.datasets.labels import Label
from nnseg.imaging.io import is_picture
from nnseg.imaging.palette import Palette, Swatches, choose_palette
from nnseg.imaging.sources import VolumeFile
from nnseg.runtime.parallel import attempt, map_ahead


def agree_on_colours(found: Found, labels: Sequence[Label] = ()) -> Found:
    """Give the mask pictures one palette. It takes reading them all, so it is chosen only once it is needed."""
    masks = _pictures(found).values()
    declared = {value for label in labels for value in label.covered}
    return with_palette(found, _SharedPalette(tuple(masks), declared)) if masks else found


def with_palette(found: Found, palette: Callable[[], Palette]) -> Found:
    masks = _pictures(found)
    cases = (
        replace(case, mask=replace(masks[case.name], palette=palette)) if case.name in masks else case
        for case in found.cases
    )
    return replace(found, cases=tuple(cases))


def palette_of(found: Found) -> Palette | None:
    """Return the palette that the cases' mask pictures share, or None if there are none."""
    masks = _pictures(found).values()
    shared = {mask.palette for mask in masks}
    palette = shared.pop() if len(shared) == 1 else None
    return (palette or _SharedPalette(tuple(masks)))() if masks else None


def in_common_colours(predictions: Found, references: Found) -> tuple[Found, Found]:
    """Number the predictions' colours as the references do, and note how."""
    own, known = palette_of(predictions), palette_of(references)
    joined = own.joined_to(known) if own and known else own
    if known:
        references = _noted(with_palette(references, lambda: known), [known.describe()])
    if joined:
        further = Palette(tuple(entry for entry in joined.entries if not known or entry not in known.entries))
        predictions = _noted(with_palette(predictions, lambda: joined), [further.describe("predictions")])
    return predictions, references


def _noted(found: Found, notes: Iterable[str]) -> Found:
    return replace(found, notes=(*found.notes, *filter(None, notes)))


def _pictures(found: Found) -> dict[str, VolumeFile]:
    masks = {case.name: case.mask for case in found.cases}
    return {name: mask for name, mask in masks.items() if isinstance(mask, VolumeFile) and is_picture(mask.path)}


class _SharedPalette:
    def __init__(self, masks: Sequence[VolumeFile], declared: Collection[int] = ()) -> None:
        self._masks, self._declared, self._lock = masks, declared, threading.Lock()
        self._palette: Palette | None = None

    def __call__(self) -> Palette:
        from nnseg.imaging.formats.picture_mask import read_swatches

        with self._lock:
            if self._palette is None:
                # A file that cannot be read fails later, as its own case.
                read = map_ahead(lambda mask: attempt("", lambda: read_swatches(mask.path, mask.options)), self._masks)
                self._palette = choose_palette([each for each in read if isinstance(each, Swatches)], self._declared)
            return self._palette
