"""3D Slicer's .seg.nrrd, which names its segments and puts those that overlap in layers."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

from nnseg.imaging.formats.text_header import TextHeader, is_nrrd
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.structures import Patch, Structure, chosen_labels, own_labels, paint
from nnseg.runtime.errors import NnsegError


def read_segments(path: Path, layers: Image, options: ReadOptions) -> Mask | None:
    """Return the label map of `layers`, or None if the file describes no segment."""
    fields = TextHeader.read(path).fields if is_nrrd(path) else {}
    indices = list(takewhile(lambda index: f"segment{index}_name" in fields, count()))
    if not indices:
        return None
    # Slicer 4.10 and older gave each segment a layer of its own, and said nothing about it.
    texts = [(fields.get(f"segment{i}_layer", str(i)), fields.get(f"segment{i}_labelvalue", "1")) for i in indices]
    if not all(layer.isdecimal() and value.isdecimal() and int(layer) < len(layers.voxels) for layer, value in texts):
        raise NnsegError(f"{path}: its header describes a segment that it does not hold. Save it again from Slicer.")
    has_own_values = len({value for _, value in texts}) == len(texts)
    places = {
        Structure(int(value) if has_own_values else i + 1, fields[f"segment{i}_name"]): (int(layer), int(value))
        for i, (layer, value) in enumerate(texts)
    }

    def patches(structure: Structure) -> Iterator[Patch]:
        layer, value = places[structure]
        whole = (Patch(index, 0, 0, plane == value) for index, plane in enumerate(layers.voxels[layer]))
        return filter(None, map(Patch.cropped, whole))

    chosen = options.structures
    labels = chosen_labels(list(places), chosen, path) if chosen else own_labels(list(places), {}, path)
    painted = paint(labels, patches, layers.grid.shape, ordered=bool(chosen), what=path)
    return Mask(painted, layers.grid, {label.number: label.name for label in labels})
