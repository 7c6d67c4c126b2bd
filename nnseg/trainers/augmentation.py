"""How training patches are varied."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat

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
    # For colour pictures only.
    stain_chance: Share = 0
    stain: Share = 0.25  # How far each stain's strength may change, as a share of it.
    hue_chance: Share = 0
    hue_degrees: NonNegativeFloat = 20
    saturation: Span = (0.7, 1.3)
    # Passes over the data after which all of the above holds in full. Before, it is rarer and milder.
    full_after_passes: NonNegativeFloat = 0

    @classmethod
    def only(cls, **changes: Any) -> Self:
        """Return the augmentation in which nothing has a chance but `changes`."""
        return cls.model_validate({name: 0 for name in cls.model_fields if name.endswith("_chance")} | changes)

    def strength(self, passes: float) -> float:
        """Return 0 at the start and 1 from `full_after_passes` on, rising equally with each doubling.

        >>> [Augmentation(full_after_passes=255).strength(passes) for passes in (0, 15, 255, 1000)]
        [0.0, 0.5, 1.0, 1.0]
        """
        return min(1.0, math.log2(1 + passes) / math.log2(1 + self.full_after_passes)) if self.full_after_passes else 1
