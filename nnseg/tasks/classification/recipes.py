"""How a classifier is trained. A variant is a value: make one with `recipe.model_copy(update=...)`."""

from collections.abc import Mapping
from typing import Annotated, Final, Literal

from pydantic import Field, PositiveInt

from nnseg.networks.classifiers import Head
from nnseg.plans.classes.plan import Method, MirrorAxes
from nnseg.runtime.errors import NnsegError
from nnseg.trainers.augmentation import Augmentation, Share
from nnseg.trainers.recipe import Recipe

_LEAST_SHRUNK_PX: Final = 64


class ClassRecipe(Recipe):
    """A recipe with what classification adds. Its defaults are the plain training of a paper.

    `mirror` "unsided" takes the plan's axes. Intensities run from 0 to 1. The fields for masks are not used.
    """

    steps: PositiveInt | None = None
    optimiser: Literal["sgd", "adam", "muon"] = "adam"
    decay_power: float = 0
    weight_decay: float = 0
    augmentation: Augmentation = Augmentation.only()
    method: Method | None = "fine-tune"  # None takes the plan's.
    head: Head = "linear"
    batch_size: PositiveInt = 32
    label_smoothing: Share = 0
    training_scale: Annotated[float, Field(gt=0, le=1)] = 1  # Of the side that prediction takes.
    is_adaptive: bool = False  # It may balance classes, shrink pictures, refresh norms and predict with mirrors.

    def training_side_px(self, side_px: int) -> int:
        """Training zooms in on average, so it matches prediction on smaller pictures (Touvron et al. 2019).

        >>> [ClassRecipe(name="a", training_scale=0.85).training_side_px(side) for side in (224, 192, 128, 64, 40)]
        [192, 160, 112, 64, 40]
        """
        smaller = max(_LEAST_SHRUNK_PX, 16 * round(self.training_scale * side_px / 16))
        return side_px if self.training_scale == 1 else min(side_px, smaller)


# The head alone, on standardised features: logistic regression with an L2 penalty.
FROZEN: Final = ClassRecipe(
    name="frozen",
    steps=400,
    rate=0.003,
    weight_decay=0.02,
    decay_power=1,
    mirror="none",
    method="frozen",
    batch_size=256,
    is_adaptive=True,
)
_FINE_TUNE: Final = ClassRecipe(
    name="fine-tune",
    rate=1e-3,
    warm_up=0.1,
    decay_power=1,
    mirror="unsided",
    training_scale=0.85,
    label_smoothing=0.1,
    is_adaptive=True,
    augmentation=Augmentation.only(
        rotation_chance=0.9,
        flat_rotation_degrees=25,
        zoom_chance=0.9,
        zoom=(0.7, 1.15),
        shift=0.1,
        brightness_chance=0.8,
        brightness=(0.7, 1.4),
        contrast_chance=0.5,
        gamma_chance=0.5,
    ),
)
CLASS_RECIPES: Final[Mapping[str, ClassRecipe]] = {
    recipe.name: recipe
    for recipe in (
        _FINE_TUNE.model_copy(update={"name": "default", "method": None}),
        _FINE_TUNE,
        FROZEN,
        # Rajinikanth et al. 2023, on renal CT. It gives no batch size, angle or zoom.
        ClassRecipe(
            name="renal",
            epochs=150,
            rate=1e-5,
            augmentation=Augmentation.only(rotation_chance=1, flat_rotation_degrees=30, zoom_chance=1, zoom=(0.8, 1.2)),
        ),
        # Sukte et al. 2025, on brain MRI. Its crops keep 80 to 100% of the area, which is 89 to 100% of a side.
        ClassRecipe(
            name="brain",
            epochs=150,
            rate=1e-3,
            weight_decay=1e-4,
            head="dense",
            augmentation=Augmentation.only(
                rotation_chance=1,
                flat_rotation_degrees=15,
                zoom_chance=1,
                zoom=(0.8**0.5, 1),
                shift=0.03,
                brightness_chance=1,
                brightness=(0.8, 1.2),
                contrast_chance=1,
                contrast=(0.8, 1.2),
            ),
        ),
    )
}


def find_class_recipe(recipe: str | Recipe) -> ClassRecipe:
    if isinstance(recipe, ClassRecipe):
        return recipe
    name = recipe if isinstance(recipe, str) else f"{recipe.name}, which is no ClassRecipe,"
    if name not in CLASS_RECIPES:
        raise NnsegError(f"nnseg has no recipe called '{name}' for classes. Choose one of {', '.join(CLASS_RECIPES)}.")
    return CLASS_RECIPES[name]


def mirror_axes_of(recipe: ClassRecipe, unsided: MirrorAxes = (1,)) -> MirrorAxes:
    return unsided if recipe.mirror == "unsided" else (0, 1) if recipe.mirror == "all" else ()
