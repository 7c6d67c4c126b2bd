"""From the network's logits back to labels on the scan's grid, a plane at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nnseg.plans.plan import DataPlan
from nnseg.preprocessing.label_kernels import choose_outputs, resize_winners
from nnseg.preprocessing.pipeline import Placement
from nnseg.preprocessing.resampling import Taps
from nnseg.runtime.parallel import map_ahead

_LEAST_THREADED_PIXELS: Final = 2**16


def restore(planes: Iterable[Tensor], placement: Placement, data: DataPlan, probabilities: NDArray | None) -> NDArray:
    """Return the labels that (y, x, output) planes of logits give, and fill `probabilities`, which starts as zeros."""
    numbers = [0, *(label.value for label in data.labels)]
    values = np.array(numbers, np.min_scalar_type(max(numbers)))
    labels = np.zeros(placement.grid.shape, values.dtype)
    target, (depths, rows, columns) = placement.view(labels), placement.backward.taps()
    if probabilities is not None and not data.has_regions and target.size < labels.size:
        probabilities[0] = 1  # What was cropped away is background.

    def fill(job: tuple[int, tuple[_Plane, _Plane]]) -> None:
        z, (lower, upper) = job
        fraction, is_cpu = depths.fraction[z], lower.logits.is_cpu
        if is_cpu:
            logits, winners = (lower.logits.numpy(), upper.logits.numpy()), (lower.winners(), upper.winners())
            target[z] = resize_winners(logits, winners, fraction, rows, columns, data.has_regions, values)
        if is_cpu and probabilities is None:
            return
        resized = resize_logits(torch.lerp(lower.logits, upper.logits, float(fraction)), (rows, columns))
        if not is_cpu:
            target[z] = values[choose_on_device(resized, data.has_regions).cpu().numpy()]
        if probabilities is not None:
            chances = resized.sigmoid() if data.has_regions else resized.softmax(-1)
            placement.view(probabilities)[:, z] = chances.movedim(-1, 0).cpu().numpy()

    jobs = enumerate(_neighbours((_Plane(each, data.has_regions) for each in planes), depths))
    # Torch has threads of its own, and for small planes threads cost more than they save.
    in_threads = probabilities is None and target[0].size >= _LEAST_THREADED_PIXELS
    deque(map_ahead(fill, jobs) if in_threads else map(fill, jobs), maxlen=0)
    return labels


def resized_planes(planes: Iterable[Tensor], placement: Placement) -> Iterator[Tensor]:
    """Yield the logits of each plane of the scan's own grid, as `placement.view` shows it."""
    depths, rows, columns = placement.backward.taps()
    for z, (lower, upper) in enumerate(_neighbours((_Plane(each, False) for each in planes), depths)):
        yield resize_logits(torch.lerp(lower.logits, upper.logits, float(depths.fraction[z])), (rows, columns))


def resize_logits(logits: Tensor, taps: Sequence[Taps]) -> Tensor:
    for axis, each in enumerate(taps):
        if len(each.lower) != logits.shape[axis]:
            lower, upper, fraction = (torch.from_numpy(part).to(logits.device) for part in each)
            fraction = fraction.view(-1, *[1] * (logits.ndim - axis - 1))
            logits = logits.index_select(axis, lower).lerp_(logits.index_select(axis, upper), fraction)
    return logits


def choose_on_device(logits: Tensor, regions: bool) -> Tensor:
    """What `choose_outputs` does on the CPU."""
    if not regions:
        return logits.argmax(-1).to(torch.int16)
    return ((logits > 0) * torch.arange(1, logits.shape[-1] + 1, dtype=torch.int16, device=logits.device)).amax(-1)


class _Plane:
    def __init__(self, logits: Tensor, regions: bool) -> None:
        self.logits, self._regions = logits, regions
        self._winners: NDArray | None = None

    def winners(self) -> NDArray:
        if self._winners is None:
            self._winners = choose_outputs(self.logits.numpy(), self._regions)
        return self._winners


def _neighbours(planes: Iterator[_Plane], depths: Taps) -> Iterator[tuple[_Plane, _Plane]]:
    """Yield the two planes that each new plane lies between, holding no others."""
    held: dict[int, _Plane] = {}
    numbered = enumerate(planes)
    for lower, upper in zip(depths.lower.tolist(), depths.upper.tolist(), strict=True):
        while upper not in held:
            index, held[index] = next(numbered)
            held.pop(index - 2, None)
        yield held[lower], held[upper]
