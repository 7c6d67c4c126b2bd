"""Prepared cases on disk, memory-mapped, so that a patch costs only its own voxels."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.imaging.grid import Box
from nnseg.plans.plan import Configuration, DataPlan
from nnseg.preprocessing.indices import as_indices
from nnseg.preprocessing.pipeline import prepare, prepare_labels
from nnseg.runtime.files import atomic_path
from nnseg.runtime.hashing import hash_text

_LAYOUT_VERSION: Final = "1"
_PLACES_FOR_EACH_LABEL: Final = 2_000


@dataclass(frozen=True, slots=True)
class CachedCase:
    name: str
    stem: Path
    guide: Path | None = None  # In a cascade, the first stage's mask, shaped like `labels`.

    def array(self, part: str) -> NDArray:
        """`image` is (channel, z, y, x) and `labels` (1, z, y, x). Rows of `places` are a label and its z, y, x."""
        return np.load(self.path(part), mmap_mode="r")

    def masks(self) -> list[NDArray]:
        return [self.array("labels"), *([np.load(self.guide, mmap_mode="r")] if self.guide else [])]

    def path(self, part: str) -> Path:
        return self.stem.with_suffix(f".{part}.npy")


def cache_key(data: DataPlan, configuration: Configuration) -> Path:
    """Return a folder for the plan, and in it one for the spacing."""
    return Path(hash_text(_LAYOUT_VERSION, data.model_dump_json())[:16], hash_text(repr(configuration.spacing_mm))[:16])


def cache_case(case: Case, stem: Path, data: DataPlan, configuration: Configuration) -> CachedCase:
    """Prepare `case` under `stem`, which names its content, unless it is there already."""
    cached = CachedCase(case.name, stem)
    with suppress(OSError, ValueError, EOFError):  # Mapping a file checks its length, and reads nothing.
        for part in ("image", "labels", "places"):
            cached.array(part)
        return cached
    image = case.read_image()
    prepared = prepare(image, data, configuration, case.name)
    labels = as_indices(prepare_labels(case.read_mask(image.grid), prepared), data)
    places = _sample_places(labels, range(1, len(data.mask_values)))
    for part, array in (("image", prepared.voxels), ("labels", labels[None]), ("places", places)):
        with atomic_path(cached.path(part)) as partial:
            np.save(partial, array)
    return cached


def read_block(array: NDArray, box: Box) -> NDArray:
    """Copy `box` out of each channel, with zeros where it lies outside."""
    block = np.zeros((len(array), *box.shape), array.dtype)
    inside = box.grown(0, within=array.shape[1:])
    if min(inside.shape) > 0:
        start, stop = np.subtract([inside.start, inside.stop], box.start)
        block[:, *map(slice, start, stop)] = array[:, *inside.slices]
    return block


def _sample_places(labels: NDArray, wanted: range) -> NDArray[np.int32]:
    """Return evenly spread voxels of each wanted label, sorted by label."""
    flat = np.flatnonzero(labels)
    found = labels.ravel()[flat]
    order = np.argsort(found, kind="stable")
    starts, stops = (np.searchsorted(found[order], wanted, side) for side in ("left", "right"))
    random = np.random.default_rng(0)
    picks = [
        start + random.choice(stop - start, min(stop - start, _PLACES_FOR_EACH_LABEL), replace=False)
        for start, stop in zip(starts, stops, strict=True)
    ]
    chosen = order[np.concatenate(picks)]
    return np.column_stack([found[chosen], *np.unravel_index(flat[chosen], labels.shape)]).astype(np.int32)
