"""Choosing which patches a step sees. The choice depends only on the seed and the step, so a resumed run repeats it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.grid import Box
from nnseg.plans.plan import Configuration
from nnseg.tasks.segmentation.cache import CachedCase, read_block
from nnseg.trainers.geometry import Warp, draw_warp
from nnseg.trainers.recipe import Recipe


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The voxels that one patch is cut from, and how."""

    case: str
    image: NDArray
    labels: NDArray  # With the guide of a cascade as a second channel.
    warp: Warp
    strength: float
    random: np.random.Generator


@dataclass(frozen=True)
class Sampler:
    """`patches_per_pass` is how many patches show each case's labels once."""

    cases: Sequence[CachedCase]
    configuration: Configuration
    recipe: Recipe
    mirror_axes: tuple[int, ...]
    patches_per_pass: float
    seed: tuple[int, ...]

    def draw(self, number: int, *, augment: bool = True) -> Sample:
        """Return the run's patch with this running number."""
        random = np.random.default_rng([*self.seed, 0, number])
        centred = self._centred_before(number + 1) > self._centred_before(number)
        case = self._case(number, centred)
        image, patch, settings = case.array("image"), self.configuration.patch_size, self.recipe.augmentation
        strength = settings.strength(number / self.patches_per_pass) if augment else 0.0
        warp = draw_warp(random, patch, settings, strength=strength, mirror_axes=self.mirror_axes if augment else ())
        start = self._start(random, case, image.shape[1:], centred, settings.shift * strength)
        box = warp.source_box(start[-len(patch) :])
        if len(patch) == 2:
            box = Box((start[0], *box.start), (start[0] + 1, *box.stop))
        blocks = read_block(image, box), np.concatenate([read_block(mask, box) for mask in case.masks()])
        pixels, labels = (block.reshape(len(block), *box.shape[-len(patch) :]) for block in blocks)
        return Sample(case.name, pixels, labels, warp, strength, random)

    @functools.cached_property
    def _positives(self) -> Sequence[CachedCase]:
        return [case for case in self.cases if len(case.array("places"))] or self.cases

    def _centred_before(self, number: int) -> int:
        """As in nnU-Net the share is rounded for each batch, so a batch of two always has one."""
        size = self.configuration.batch_size
        return number * (size - round(size * (1 - self.recipe.foreground_share))) // size

    def _case(self, number: int, centred: bool) -> CachedCase:
        """Centred patches take turns among the cases that have labels, and the others among all cases."""
        earlier_centred = self._centred_before(number)
        pool, turn = (self._positives, earlier_centred) if centred else (self.cases, number - earlier_centred)
        order = np.random.default_rng([*self.seed, 1 + centred, turn // len(pool)]).permutation(len(pool))
        return pool[order[turn % len(pool)]]

    def _start(
        self, random: np.random.Generator, case: CachedCase, shape: Sequence[int], centred: bool, shift: float
    ) -> list[int]:
        patch = np.array(self.configuration.patch_3d)
        room = np.subtract(shape, patch)
        # Prediction centres a scan that is smaller than the patch, and otherwise keeps its tiles inside the scan.
        lowest, highest = np.where(room < 0, -(-room // 2), 0), np.where(room < 0, -(-room // 2), room)
        places = case.array("places")
        if centred and len(places):
            own = places[places[:, 0] == random.choice(np.unique(places[:, 0]))]
            # A label lands anywhere in the middle half, lest the network learn that labels lie at the centre.
            start = random.choice(own)[1:] - patch // 2 + np.rint(random.uniform(-0.25, 0.25, 3) * patch)
        else:
            start = random.integers(lowest - patch // 4, highest + patch // 4, endpoint=True)
        moved = np.clip(start, lowest, highest) + np.rint(random.uniform(-shift, shift, 3) * patch / 2)
        return moved.astype(int).tolist()
