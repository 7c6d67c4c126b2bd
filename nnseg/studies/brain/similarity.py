"""The structural similarity (SSIM) of each test picture to its augmented copy, and to its nearest training picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from skimage.metrics import structural_similarity

from nnseg.datasets.cohorts import TRAIN
from nnseg.datasets.neighbours import signatures
from nnseg.datasets.squares import Squares, read_slice
from nnseg.runtime.parallel import map_ahead
from nnseg.studies.classes.pictures import TEST, Pictures
from nnseg.tasks.classification.recipes import ClassRecipe
from nnseg.tasks.classification.varying import vary

_SHOWN = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Similarity:
    """`squares`, kept for a few, are the picture, its augmented copy and its nearest training picture."""

    to_augmented: float
    to_nearest: float
    nearest: str
    squares: Sequence[Squares] = ()


def ssim(one: Squares, other: Squares) -> float:
    """Compare two (channel, row, column) pictures, with the settings of Wang et al. 2004."""
    settings = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return float(structural_similarity(one, other, data_range=255, channel_axis=0, **settings))


def measure_similarity(pictures: Pictures, recipe: ClassRecipe, seed: int) -> list[Similarity]:
    """Follow the order of the test set."""
    tested, trained, look = pictures.part(TEST), pictures.part(TRAIN), pictures.examined.look
    vectors = signatures(pictures.thumbnails)
    known, shown = vectors[trained], tested[np.linspace(0, len(tested) - 1, _SHOWN).astype(int)]

    def measure(row: int) -> Similarity:
        nearest = pictures.cases[trained[np.argmax(known @ vectors[row])]]
        square, other = (read_slice(case, look.size_px).square(look)[0] for case in (pictures.cases[row], nearest))
        varied = vary(torch.from_numpy(square[None]), recipe, np.random.default_rng([seed, row]))[0]
        augmented = (255 * varied).round().clamp(0, 255).byte().numpy()
        return Similarity(
            to_augmented=ssim(square, augmented),
            to_nearest=ssim(square, other),
            nearest=nearest.name,
            squares=(square, augmented, other) if row in shown else (),
        )

    return list(map_ahead(measure, tested.tolist()))
