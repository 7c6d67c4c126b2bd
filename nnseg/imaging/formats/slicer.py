"""3D Slicer's .seg.nrrd, which names its segments and puts those that overlap in layers."""

import re
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.imaging.formats.text_header import TextHeader, is_nrrd
from nnseg.imaging.grouping import grouped
from nnseg.imaging.image import Image, Mask, as_labels, count_labels
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.structures import Patch, Structure, chosen_labels, own_labels, paint
from nnseg.runtime.errors import NnsegError

_NUMBER: Final = re.compile(r"[0-9]{1,10}")


def read_segments(path: Path, layers: Image, options: ReadOptions) -> Mask | None:
    """Return the label map of `layers`, or None if the file describes no segment."""
    places = _places(path, len(layers.voxels)) if is_nrrd(path) else {}
    if not places:
        return None
    planes = [as_labels(layer, path) for layer in layers.voxels]
    # Which slices hold each value, so that a hundred segments do not each search the whole volume.
    held = (
        (layer, value, index)
        for layer, index in np.ndindex(layers.voxels.shape[:2])
        for value in count_labels(planes[layer][index, None])
    )
    slices = grouped(held, lambda item: item[:2])
    if stray := slices.keys() - places.values():
        raise NnsegError(
            f"{path}: it holds the value {min(stray)[1]}, which its header gives to no segment. "
            "Save it again from Slicer, or as NIfTI."
        )

    def patches(structure: Structure) -> Iterator[Patch]:
        found = slices.get(places[structure], [])
        whole = (Patch(index, 0, 0, planes[layer][index] == value) for layer, value, index in found)
        return filter(None, map(Patch.cropped, whole))

    chosen = options.structures
    labels = chosen_labels(list(places), chosen, path) if chosen else own_labels(list(places), {}, path)
    painted = paint(labels, patches, layers.grid.shape, ordered=bool(chosen), what=path)
    return Mask(painted, layers.grid, {label.number: label.name for label in labels})


def _places(path: Path, layer_count: int) -> dict[Structure, tuple[int, int]]:
    """Return each segment's layer, and its value there."""
    pairs = TextHeader.read(path).pairs
    indices = list(takewhile(lambda index: f"Segment{index}_Name" in pairs, count()))
    # Slicer 4.10 and older gave each segment a layer of its own, and said nothing about it.
    texts = [(pairs.get(f"Segment{i}_Layer", str(i)), pairs.get(f"Segment{i}_LabelValue", "1")) for i in indices]
    if not all(all(map(_NUMBER.fullmatch, place)) and int(place[0]) < layer_count for place in texts):
        raise NnsegError(f"{path}: its header describes a segment that it does not hold. Save it again from Slicer.")
    has_own_values = len({int(value) for _, value in texts}) == len(texts)
    return {
        Structure(int(value) if has_own_values else i + 1, pairs[f"Segment{i}_Name"]): (int(layer), int(value))
        for i, (layer, value) in enumerate(texts)
    }
