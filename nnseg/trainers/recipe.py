"""How a network is trained. A variant is a value: make one with `recipe.model_copy(update=...)`."""

from collections.abc import Mapping
from typing import Annotated, Final, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.stored import Value
from nnseg.trainers.augmentation import Augmentation, Share


class Recipe(Value):
    """The defaults are nnU-Net's training."""

    name: Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]
    steps: PositiveInt | None = 250_000  # The length when none is given. None picks one for the data and the device.
    epochs: PositiveInt | None = None  # Replaces `steps`. An epoch draws as many voxels as the training cases hold.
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
                rotation_chance=0.6,
                flat_rotation_degrees=30,
                zoom_chance=0.6,
                shift=0.25,
                stain_chance=0.6,
                hue_chance=0.3,
                full_after_passes=200,
            ),
        ),
        Recipe(name="nnunet"),
        Recipe(name="paper", optimiser="adam"),
        # Trinh et al., "CovHuSeg". It names no decay and no augmentation. For one label, the cross-entropy of a
        # softmax over two outputs is the binary cross-entropy of their difference.
        Recipe(
            name="covhuseg",
            epochs=150,
            optimiser="adam",
            rate=0.001,
            weight_decay=0,
            decay_power=0,
            dice_weight=0.7,
            cross_entropy_weight=0.3,
            deep_supervision=False,
            mirror="none",
            augmentation=Augmentation.only(),
        ),
    )
}


def find_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise NnsegError(f"nnseg has no recipe called '{recipe}'. Choose one of {', '.join(RECIPES)}.")
    return RECIPES[recipe]
