"""Classifying many pictures: threads read them while the networks work, and a bad one fails alone."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Bitmap

from nnseg.datasets.case import Case
from nnseg.datasets.squares import Squares, read_slice
from nnseg.inference.classes.calibration import probabilities_of
from nnseg.inference.classes.features import Extractor, batch_size
from nnseg.inference.classes.heat import heat_maps
from nnseg.inference.classes.loading import StoredClassifier
from nnseg.networks.compute import Compute
from nnseg.runtime.errors import Failure
from nnseg.runtime.files import write_bytes
from nnseg.runtime.parallel import attempt, map_ahead

_HEAT_MAP_PX: Final = 448
_MOST_OPAQUE: Final = 0.6


@dataclass(frozen=True, slots=True, eq=False)
class Classified:
    case: str
    probabilities: NDArray[np.float64]
    message: str


@dataclass(frozen=True, slots=True, eq=False)
class _Read:
    case: Case
    square: Squares
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Classifying:
    """Each fold's probabilities are calibrated, and then averaged. Heat maps go to `heat_folder`, if there is one."""

    stored: StoredClassifier
    compute: Compute
    mirror_axes: Sequence[int]
    temperature: float
    heat_folder: Path | None = None

    def run(self, cases: Sequence[Case]) -> Iterator[Classified | Failure]:
        extractors = [Extractor(network, self.compute, self.mirror_axes) for network in self.stored.networks.values()]
        size = batch_size(self.stored.card.look.size_px, self.compute)
        batches = (cases[first : first + size] for first in range(0, len(cases), size))
        for outcomes in map_ahead(self._read_all, batches):
            yield from (outcome for outcome in outcomes if isinstance(outcome, Failure))
            if read := [outcome for outcome in outcomes if isinstance(outcome, _Read)]:
                yield from self._classify(read, extractors)

    def _read_all(self, cases: Sequence[Case]) -> list[_Read | Failure]:
        return [attempt(case.name, partial(self._read, case)) for case in cases]

    def _read(self, case: Case) -> _Read:
        look = self.stored.card.look
        whole = read_slice(case, look.size_px)
        square, notes = whole.square(look)
        if whole.is_deep and look.deep_range is None:
            notes += ("It has more than 8 bits, and is shown in its own range.",)
        if np.ptp(square) == 0:
            notes += ("It is blank as the model sees it, so its class means nothing.",)
        return _Read(case, square, notes)

    def _classify(self, read: Sequence[_Read], extractors: Sequence[Extractor]) -> Iterator[Classified | Failure]:
        pixels = np.stack([each.square for each in read])
        chances = np.mean([probabilities_of(each.logits(pixels), self.temperature) for each in extractors], axis=0)
        heats: Iterator[NDArray | None] = itertools.repeat(None)
        if self.heat_folder:
            called, networks = chances.argmax(axis=1).tolist(), self.stored.networks.values()
            heats = iter(np.mean([heat_maps(network, pixels, called, self.compute) for network in networks], axis=0))
        for each, probabilities, heat in zip(read, chances, heats, strict=False):
            yield attempt(each.case.name, partial(self._finish, each, probabilities, heat))

    def _finish(self, read: _Read, probabilities: NDArray, heat: NDArray | None) -> Classified | Failure:
        if not np.isfinite(probabilities).all():
            cure = "Try --precision fp32, or copy the model again."
            return Failure(read.case.name, f"{self.stored.source}: it gives NaN for this picture. {cure}")
        if self.heat_folder and heat is not None:
            write_bytes(self.heat_folder / f"{read.case.name}.png", self._overlay(read.case, heat))
        return Classified(read.case.name, probabilities, " ".join(read.notes))

    def _overlay(self, case: Case, heat: NDArray) -> bytes:
        """Lay the heat, from red to yellow, over the picture in grey and in its own proportions."""
        whole = read_slice(case, _HEAT_MAP_PX)
        look = self.stored.card.look.model_copy(update={"size_px": _HEAT_MAP_PX, "is_colour": False})
        grey = whole.square(look)[0][0, ..., None]
        heat = np.asarray(Bitmap.fromarray(heat).resize(grey.shape[:2], Bitmap.Resampling.BILINEAR))[..., None]
        colour, opacity = 255 * np.clip(heat * (0, 2, 0) + (1, -1, 0), 0, 1), _MOST_OPAQUE * heat
        bitmap = Bitmap.fromarray((grey * (1 - opacity) + colour * opacity).astype(np.uint8))
        sides = whole.image.grid.shape[:0:-1]
        width, height = (max(1, round(_HEAT_MAP_PX * side / max(sides))) for side in sides)
        content = io.BytesIO()
        bitmap.resize((width, height)).save(content, "PNG", compress_level=1)
        return content.getvalue()
