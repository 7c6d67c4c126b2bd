"""Comparing a scan with the data that a model was trained on."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.image import Image
from nnseg.imaging.sources import ImageSource
from nnseg.inference.card import ModelCard
from nnseg.plans.plan import Channel, Intensities
from nnseg.preprocessing.pipeline import axis_order
from nnseg.runtime.errors import NnsegError

_SAMPLE_VOXELS: Final = 200_000
_USUAL_SPACING_RATIOS: Final = (1 / 10, 3.5)  # Models at 3 or 6 mm are made for far finer scans.
_SHIFTED_TISSUE: Final = (874, 1224)  # Fat to enhanced vessels, -150 to 200 HU, with 1024 added.
_SKIP: Final = "If the values are right as they are, pass --no-check-intensities."


def require_dimensions(image: Image, card: ModelCard, what: object) -> None:
    if image.grid.is_picture and not card.data.pictures:
        raise NnsegError(
            f"{what}: it is a picture, which has no spacing, but the model was trained on scans. "
            "Give the scan itself, as DICOM or NIfTI."
        )
    if card.data.pictures and not image.grid.is_picture:
        raise NnsegError(f"{what}: it is a scan, but the model was trained on pictures. Give PNG, JPEG or TIFF files.")
    shape = [image.grid.shape[axis] for axis in axis_order(image.grid, card.data).source]
    if len(card.configuration.patch_size) == 3 and 1 in shape:
        raise NnsegError(f"{what}: it is one slice, but the model is 3D. Give the whole volume, or use a 2D model.")
    if 1 in shape[1:]:
        raise NnsegError(
            f"{what}: it is one slice, and not in the plane that the 2D model was trained on. "
            "Give the whole volume, or a slice in that plane."
        )


def require_modality(sources: Sequence[ImageSource], card: ModelCard) -> None:
    for source, channel in zip(sources, card.data.channels, strict=False):
        if channel.normalisation == "ct" and source.modality == "MR":
            raise NnsegError(f"{source.path}: it is an MR series, but the model takes CT. Give a CT series. {_SKIP}")


def spacing_notes(image: Image, card: ModelCard) -> list[str]:
    if card.data.pictures:
        return []
    planned_mm = card.configuration.spacing_mm
    found_mm = [image.grid.spacing_mm[axis] for axis in axis_order(image.grid, card.data).source][-len(planned_mm) :]
    lowest, highest = _USUAL_SPACING_RATIOS
    if all(lowest <= found / planned <= highest for found, planned in zip(found_mm, planned_mm, strict=True)):
        return []
    found, planned = (" x ".join(f"{step:.3g}" for step in reversed(each)) for each in (found_mm, planned_mm))
    return [f"Its spacing of {found} mm is far from the model's {planned} mm."]


def check_intensities(image: Image, card: ModelCard, what: object) -> list[str]:
    """Refuse what a CT model would misread, and return notes on what is only unusual."""
    notes = []
    for voxels, channel in zip(image.voxels, card.data.channels, strict=False):
        sample = _sample(voxels)
        if sample.size and channel.normalisation == "ct" and not card.data.pictures:
            _require_hounsfield(sample, voxels, channel.foreground, what)
        if sample.size and (note := _oddity(sample, channel)):
            notes.append(note if len(image.voxels) == 1 else f"Channel {channel.name}: {note}")
    return notes


def _sample(voxels: NDArray) -> NDArray:
    step = math.ceil((voxels.size / _SAMPLE_VOXELS) ** (1 / 3))
    sample = voxels[::step, ::step, ::step]
    return sample[np.isfinite(sample)]


def _require_hounsfield(sample: NDArray, voxels: NDArray, known: Intensities, what: object) -> None:
    if _is_8_bit(sample, voxels, known):
        cause = "look like 8-bit grey levels"
    elif _is_shifted(sample, known):
        cause = "look like Hounsfield units plus 1024, with air near 0"
    else:
        return
    finite = voxels[np.isfinite(voxels)]
    raise NnsegError(
        f"{what}: its values run from {finite.min():.0f} to {finite.max():.0f}, and {cause}. The model expects "
        f"Hounsfield units, with air at -1000 and its targets from {known.percentile_00_5:.0f} to "
        f"{known.percentile_99_5:.0f}. Export the scan again in Hounsfield units. {_SKIP}"
    )


def _is_8_bit(sample: NDArray, voxels: NDArray, known: Intensities) -> bool:
    """Soft tissue alone can lie within 0 to 255 HU too, but it is not cut off at the ends as grey levels are."""
    if sample.min() < 0 or sample.max() > 255.5 or (known.min >= 0 and known.max == 255):
        return False
    lowest, highest = np.nanmin(voxels), np.nanmax(voxels)
    if lowest < 0 or highest > 255.5 or lowest == highest:
        return False
    is_lung_window = known.percentile_00_5 < -500 and highest > 215
    if sample.dtype == np.uint8 or highest >= (250 if lowest <= 5 else 254.5) or is_lung_window:
        return True
    # Windows put muscle near mid-grey. Only a strongly enhanced organ is that bright, and a model of it knows so.
    if np.median(sample) > max(115, known.median + known.std):
        return True
    # Air lies just above 0, with little between it and the tissue. Fat runs down to 0 and piles up there, while
    # padding of exactly 0 has nothing beside it.
    air, between = np.mean((sample > 0) & (sample <= 12)), np.mean((sample > 12) & (sample <= 40))
    is_clipped = np.mean(sample == 0) > 0.002 and air > 0.005 and np.percentile(sample, 99) > 100
    return bool(is_clipped or (highest > 100 and air > max(0.05, 2 * between)))


def _is_shifted(sample: NDArray, known: Intensities) -> bool:
    """A true scan has air or fat, or else is soft tissue and bone, and bone has no peak where shifted tissue has."""
    if known.percentile_00_5 > -100 and known.median > 600:  # The model was trained on such values itself.
        return False
    values = sample[sample > sample.min()]  # The lowest is often the padding around the field of view.
    if not values.size or np.mean(values < -150) > 0.001:
        return False
    tissue = np.mean((values >= _SHIFTED_TISSUE[0]) & (values <= _SHIFTED_TISSUE[1]))
    spongy_bone = np.mean((values >= 450) & (values <= 800))
    lacks_lung = known.percentile_00_5 < -500 and tissue > 0 and np.mean(values < -30) < 0.001
    return bool(tissue > max(0.08, 2 * spongy_bone) or (lacks_lung and np.median(values) > 90))


def _oddity(sample: NDArray, channel: Channel) -> str | None:
    lowest, highest, known = sample.min(), sample.max(), channel.foreground
    found = f"Its values, about {lowest:.4g} to {highest:.4g},"
    if lowest == highest:
        return f"Nearly every voxel is {lowest:g}."
    if channel.normalisation in ("ct", "none") and (highest < known.percentile_00_5 or lowest > known.percentile_99_5):
        return f"{found} miss those of the model's targets, {known.percentile_00_5:.4g} to {known.percentile_99_5:.4g}."
    if channel.normalisation == "ct" and known.percentile_00_5 < -200 and lowest >= 0:
        return f"{found} hold no air or fat. Check that it is a CT in Hounsfield units."
    if channel.normalisation == "zscore" and known.min >= 0 and np.mean((sample > -1100) & (sample < -800)) > 0.05:
        return f"{found} look like a CT's, but the model was trained on {channel.name} without negative values."
    return None
