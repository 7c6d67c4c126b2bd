"""nnU-Net's `plans.json` and `dataset.json`, in the old and the new format, as typed values.

The classes that those files name are never imported.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Final

from pydantic import ValidationError

from nnseg.datasets.dataset_json import declared_channels, declared_ignore_label, declared_labels
from nnseg.plans.plan import Architecture, Channel, Configuration, DataPlan, Intensities, Normalisation, Pictures
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.limits import MAX_STAGES
from nnseg.runtime.stored import describe_invalid

Json = Mapping[str, Any]

PICTURE_READER: Final = "NaturalImage2DIO"
NORMALISATIONS: Final[Mapping[str, Normalisation]] = {
    "CTNormalization": "ct",
    "ZScoreNormalization": "zscore",
    "NoNormalization": "none",
    "RescaleTo01Normalization": "rescale_0_1",
    "RGBTo01Normalization": "rgb_0_1",
}


def settings_of(plans: Json, name: str, *, what: object = "plans.json") -> dict[str, Any]:
    """Return one configuration's entries, with those that it inherits."""
    with _reading(what):
        known, settings, seen = plans["configurations"], {"inherits_from": name}, []
        while (parent := settings.pop("inherits_from", None)) is not None:
            if parent not in known or parent in seen:
                cause = "inherits from itself" if parent in seen else f"is not among {list_some(known)}"
                raise NnsegError(f"{what}: the configuration '{parent}' {cause}. Use the plans that were trained with.")
            seen.append(parent)
            settings = known[parent] | settings
        return settings


def data_plan_from(plans: Json, dataset: Json, name: str | None = None, *, what: object = "plans.json") -> DataPlan:
    """Normalisation is that of the configuration `name`, or of the first. Orientation follows the plans' reader."""
    with _reading(what):
        settings = settings_of(plans, name or next(iter(plans["configurations"])), what=what)
        names, schemes = declared_channels(dataset, what), settings["normalization_schemes"]
        if unknown := set(schemes) - set(NORMALISATIONS):
            raise NnsegError(f"{what}: nnseg does not know the normalisation {list_some(unknown)}. Use nnU-Net itself.")
        statistics = plans.get("foreground_intensity_properties_per_channel")
        statistics = statistics or plans["foreground_intensity_properties_by_modality"]
        channels = tuple(
            Channel(
                name=channel,
                normalisation=NORMALISATIONS[schemes[index]],
                masked=settings["use_mask_for_norm"][index],
                foreground=Intensities(**{key: statistics[str(index)][key] for key in Intensities.model_fields}),
            )
            for index, channel in enumerate(names)
        )
        return DataPlan(
            channels=channels,
            labels=declared_labels(dataset, what),
            ignore_label=declared_ignore_label(dataset, what),
            orientation="ras" if plans["image_reader_writer"].endswith("WithReorient") else "stored",
            transpose=plans["transpose_forward"],
            pictures=Pictures(is_colour=_names_colours(names))
            if plans["image_reader_writer"] == PICTURE_READER
            else None,
        )


def _names_colours(names: Sequence[str]) -> bool:
    """nnU-Net does not record whether three channels came from one file or from three."""
    words = [name.casefold() for name in names]
    return words in (["r", "g", "b"], ["red", "green", "blue"]) or (len(words) == 3 and "rgb" in words[0])


def configuration_from(plans: Json, name: str, *, what: object = "plans.json") -> Configuration:
    settings = settings_of(plans, name, what=what)
    with _reading(what):
        return Configuration(
            spacing_mm=settings["spacing"],
            median_shape=settings["median_image_size_in_voxels"],
            patch_size=settings["patch_size"],
            batch_size=settings["batch_size"],
            batch_dice=settings["batch_dice"],
            architecture=_architecture(settings) if "architecture" in settings else _old_architecture(settings),
        )


def _architecture(settings: Json) -> Architecture:
    arguments = settings["architecture"]["arch_kwargs"]
    stages, axes = arguments["n_stages"], len(settings["patch_size"])
    if stages > MAX_STAGES or axes > 3:
        raise ValueError(f"it has {stages:,} stages and {axes:,} axes")
    return Architecture(
        features=_each(arguments["features_per_stage"], stages),
        kernels=tuple(_each(kernel, axes) for kernel in _each(arguments["kernel_sizes"], stages)),
        strides=tuple(_each(stride, axes) for stride in _each(arguments["strides"], stages)),
        encoder_depths=_each(arguments.get("n_blocks_per_stage") or arguments["n_conv_per_stage"], stages),
        decoder_depths=_each(arguments["n_conv_per_stage_decoder"], stages - 1),
    )


def _old_architecture(settings: Json) -> Architecture:
    base, most = settings["UNet_base_num_features"], settings["unet_max_num_features"]
    return Architecture(
        features=tuple(min(base * 2**stage, most) for stage in range(len(settings["conv_kernel_sizes"]))),
        kernels=settings["conv_kernel_sizes"],
        strides=settings["pool_op_kernel_sizes"],
        encoder_depths=settings["n_conv_per_stage_encoder"],
        decoder_depths=settings["n_conv_per_stage_decoder"],
    )


def _each(value: Any, count: int) -> tuple[Any, ...]:
    """One number stands for all stages, or all axes."""
    return (value,) * count if isinstance(value, int) else tuple(value)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    cure = "Use the files that nnU-Net v2 wrote."
    try:
        yield
    except ValidationError as error:
        raise NnsegError(f"{what}: {describe_invalid(error)}. {cure}") from None
    except KeyError as error:
        raise NnsegError(f"{what}: the entry {error} is missing. {cure}") from None
    except (AttributeError, IndexError, StopIteration, TypeError, ValueError) as error:
        raise NnsegError(f"{what}: it does not have the form of nnU-Net's plans ({error}). {cure}") from None
