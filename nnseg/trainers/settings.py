"""Everything that decides a model's weights."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from nnseg.runtime.hashing import hash_text
from nnseg.runtime.stored import Value
from nnseg.trainers.recipe import Recipe


class Settings(Value):
    """With neither `steps` nor `fold_budget_s`, the recipe decides the length."""

    configuration: str
    network: str
    recipe: Recipe
    inputs: str  # A hash of the plan and of every case.
    steps: PositiveInt | None = None
    fold_budget_s: PositiveFloat | None = None
    as_planned: bool = False
    start_from: str | None = None  # A hash of the weights.
    seed: NonNegativeInt = 0
    patience: Annotated[float, Field(gt=0, lt=1)] | None = None

    @property
    def model_name(self) -> str:
        return f"{self.configuration}-{self.network}-{self.recipe.name}"

    @property
    def size_key(self) -> str:
        """Equal for runs that share one size of network and patch."""
        return hash_text(self.model_dump_json(exclude_defaults=True, exclude={"seed", "patience"}))[:16]

    def fold_seed(self, number: int) -> int:
        """Return the seed of a fold's first weights."""
        return int(np.random.default_rng([self.seed, number]).integers(2**62))

    def differences(self, other: "Settings") -> list[str]:
        names = {"inputs": "data or plan", "fold_budget_s": "budget for each fold", "start_from": "starting weights"}
        return [names.get(key, key.replace("_", "-")) for key, value in self if value != getattr(other, key)]
