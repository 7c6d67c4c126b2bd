"""How a network is trained. A variant is a value: make one with `recipe.model_copy(update=...)`."""

import math
from collections.abc import Mapping
from typing import Annotated, Final, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.stored import Value

Share = Annotated[float, Field(ge=0, le=1)]
Span = tuple[float, float]


class Augmentation(Value):
    """Each change has a chance and a range. The defaults are nnU-Net's. Intensities are in normalised units."""

    rotation_chance: Share = 0.2
    rotation_degrees: NonNegativeFloat = 30
    flat_rotation_degrees: NonNegativeFloat = 180  # For slices and for flat patches, which turn only in their plane.
    zoom_chance: Share = 0.2
    zoom: Span = (0.7, 1.4)
    shift: Share = 0  # How far a patch's centre may leave its place, as a share of the patch.
    noise_chance: Share = 0.1
    noise_std: Span = (0, 0.1)
    blur_chance: Share = 0.1
    blur_sigma: Span = (0.5, 1)
    brightness_chance: Share = 0.15
    brightness: Span = (0.75, 1.25)
    contrast_chance: Share = 0.15
    contrast: Span = (0.75, 1.25)
    coarsening_chance: Share = 0.125
    coarsening: Span = (0.5, 1)
    inverted_gamma_chance: Share = 0.1
    gamma_chance: Share = 0.3
    gamma: Span = (0.7, 1.5)
    # Passes over the data after which all of the above holds in full. Before, it is rarer and milder.
    full_after_passes: NonNegativeFloat = 0

    def strength(self, passes: float) -> float:
        """Return 0 at the start and 1 from `full_after_passes` on, rising equally with each doubling.

        >>> [Augmentation(full_after_passes=255).strength(passes) for passes in (0, 15, 255, 1000)]
        [0.0, 0.5, 1.0, 1.0]
        """
        return min(1.0, math.log2(1 + passes) / math.log2(1 + self.full_after_passes)) if self.full_after_passes else 1


class Recipe(Value):
    """The defaults are nnU-Net's training."""

    name: Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]
    steps: PositiveInt | None = 250_000  # The length when none is given. None picks one for the data and the device.
    optimiser: Literal["sgd", "adam", "muon"] = "sgd"
    rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 3e-5
    warm_up: Share = 0  # A share of the run.
    decay_power: NonNegativeFloat = 0.9
    most_gradient_norm: PositiveFloat = 12
    dice_weight: NonNegativeFloat = 1
    cross_entropy_weight: NonNegativeFloat = 1
    deep_supervision: bool = True
    foreground_share: Share = 0.33  # Of each batch, the patches that are centred on a label.
    mirror: Literal["all", "unsided", "none"] = "all"
    augmentation: Augmentation = Augmentation()

    def rate_share(self, progress: float) -> float:
        """Return the share of `rate` that holds when `progress` of the run is done."""
        rising = min(1.0, 0.1 + 0.9 * progress / self.warm_up) if self.warm_up else 1.0
        return rising * (1 - progress) ** self.decay_power


RECIPES: Final[Mapping[str, Recipe]] = {
    recipe.name: recipe
    for recipe in (
        Recipe(
            name="default",
            steps=None,
            optimiser="muon",
            rate=0.03,
            weight_decay=0.01,
            warm_up=0.05,
            decay_power=1,
            mirror="unsided",
            augmentation=Augmentation(
                rotation_chance=0.6, flat_rotation_degrees=30, zoom_chance=0.6, shift=0.25, full_after_passes=200
            ),
        ),
        Recipe(name="nnunet"),
        Recipe(name="paper", optimiser="adam"),
    )
}


def find_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise NnsegError(f"nnseg has no recipe called '{recipe}'. Choose one of {', '.join(RECIPES)}.")
    return RECIPES[recipe]
