"""What a network needs to know about its data. `plan.json` and every stored model are made of these values."""

import math
from typing import Annotated, ClassVar, Final, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from nnseg.datasets.labels import Label
from nnseg.imaging.palette import Palette
from nnseg.imaging.units import Units
from nnseg.runtime.limits import MAX_LABELS, MAX_STAGES
from nnseg.runtime.stored import Stored, Value

Sizes = tuple[PositiveInt, ...]
Normalisation = Literal["ct", "zscore", "none", "rescale_0_1", "rgb_0_1"]

_MOST_DEPTH: Final = 64
_MOST_FEATURES: Final = 8192
_MOST_KERNEL: Final = 31
_MOST_PATCH_VOXELS: Final = 2**28


class Intensities(Value):
    """Statistics of one channel's foreground voxels, under nnU-Net's names."""

    mean: float
    median: float
    std: float
    min: float
    max: float
    percentile_00_5: float
    percentile_99_5: float


class Channel(Value):
    name: str
    normalisation: Normalisation
    masked: bool = False  # Normalise only inside the non-zero region, and leave the rest at 0.
    foreground: Intensities


class Architecture(Value):
    """A U-Net's topology. Sequences run over stages, finest first, except `decoder_depths`, coarsest first."""

    features: Sizes
    kernels: tuple[Sizes, ...]
    strides: tuple[Sizes, ...]
    encoder_depths: Sizes
    decoder_depths: Sizes

    @model_validator(mode="after")
    def _stages_agree(self) -> Self:
        counts = {len(self.kernels), len(self.strides), len(self.encoder_depths), len(self.decoder_depths) + 1}
        if counts != {len(self.features)}:
            raise ValueError("its lists give different numbers of stages")
        return self


class Configuration(Value):
    """One way to train. Its tuples have two entries in 2D and three in 3D, in the order after `transpose`."""

    spacing_mm: tuple[PositiveFloat, ...]
    median_shape: tuple[PositiveFloat, ...]
    patch_size: Sizes
    batch_size: PositiveInt
    batch_dice: bool
    architecture: Architecture

    @property
    def patch_3d(self) -> tuple[int, ...]:
        """In 2D, the patch is one slice thick."""
        return (1, *self.patch_size)[-3:]

    def require_runnable(self, transpose: tuple[int, ...]) -> None:
        """Raise ValueError, for the validators of the files that hold a configuration."""
        patch, shape = self.patch_size, self.architecture
        lengths = {len(each) for each in (patch, self.spacing_mm, *shape.kernels, *shape.strides)}
        if lengths not in ({2}, {3}) or sorted(transpose) != [0, 1, 2]:
            raise ValueError("its patch, spacing, kernels, strides and transpose do not describe 2 or 3 axes")
        if set(shape.strides[0]) != {1}:
            raise ValueError("its first stage has a stride")
        if any(size % math.prod(strides) for size, *strides in zip(patch, *shape.strides, strict=True)):
            raise ValueError("its patch is not divisible by its strides")
        for name, size, most in (
            ("stages", len(shape.features), MAX_STAGES),
            ("blocks in a stage", max(shape.encoder_depths + shape.decoder_depths), _MOST_DEPTH),
            ("features", max(shape.features), _MOST_FEATURES),
            ("voxels across a kernel", max(map(max, shape.kernels)), _MOST_KERNEL),
            ("voxels in a patch", math.prod(patch), _MOST_PATCH_VOXELS),
        ):
            if size > most:
                raise ValueError(f"it asks for {size:,} {name}, past the limit of {most:,}")


class Pictures(Value):
    """Says that the data are pictures, whose spacing is one pixel."""

    is_colour: bool  # The three channels are one picture's red, green and blue.
    palette: Palette = Palette()


class DataPlan(Value):
    """How scans and masks are read, the same for every configuration."""

    channels: Annotated[tuple[Channel, ...], Field(min_length=1)]
    labels: Annotated[tuple[Label, ...], Field(min_length=1, max_length=MAX_LABELS)]
    ignore_label: PositiveInt | None = None  # Marks voxels that nobody labelled. They count in no loss or score.
    # "ras" turns every scan so that its axes run superior, anterior and right. "stored" keeps the file's order.
    orientation: Literal["ras", "stored"] = "ras"
    transpose: tuple[int, int, int]  # Applied after the orientation, to put the coarsest axis first.
    pictures: Pictures | None = None

    @property
    def units(self) -> Units:
        return Units(in_pixels=self.pictures is not None)

    @property
    def has_regions(self) -> bool:
        return any(label.region for label in self.labels)

    @property
    def mask_values(self) -> tuple[int, ...]:
        """Every number that a predicted mask can hold, 0 first."""
        covered = (value for label in self.labels for value in (*label.covered, label.value))
        return tuple(dict.fromkeys([0, *covered]))

    @property
    def output_count(self) -> int:
        """Regions have one sigmoid each. Labels share a softmax with the background."""
        return len(self.labels) + (not self.has_regions)


class Plan(Stored):
    CURE: ClassVar[str] = "Run `nnseg plan` again."

    data: DataPlan
    configurations: dict[str, Configuration]
    network: str = "unet"  # The network that the configurations were sized for.

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        """People edit plans by hand."""
        for name, configuration in self.configurations.items():
            try:
                configuration.require_runnable(self.data.transpose)
            except ValueError as error:
                raise ValueError(f"in {name}, {error}") from None
        return self
