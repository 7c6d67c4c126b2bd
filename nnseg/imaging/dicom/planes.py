"""One acquired slice: a classic file, or a frame of an enhanced one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.imaging.dicom.pixels import Pixels
from nnseg.imaging.dicom.tags import Tags
from nnseg.imaging.grid import FINEST_MM, FURTHEST_MM
from nnseg.runtime.parallel import map_ahead

# What tells two volumes of one series apart, in the order tried, and the word that each gives to a case's name.
TRAITS: Final = {
    **dict.fromkeys(("EchoNumbers", "EchoTime", "EffectiveEchoTime"), "echo"),
    **dict.fromkeys(("ComplexImageComponent", "FrameType", "ImageType"), "type"),
    "DiffusionBValue": "diffusion",
    **dict.fromkeys(("TemporalPositionIdentifier", "TemporalPositionIndex"), "time"),
    **dict.fromkeys(("NominalPercentageOfCardiacPhase", "ContrastBolusAgent"), "phase"),
    **dict.fromkeys(("InversionTime", "FlipAngle", "KVP", "ConvolutionKernel", "SeriesDescription"), "part"),
    **dict.fromkeys(("StackID", "AcquisitionNumber"), "acquisition"),
}
# These may differ from slice to slice of one volume, so only their order counts.
CLOCKS: Final = (
    *("TriggerTime", "NominalCardiacTriggerDelayTime", "FrameReferenceTime"),
    *("FrameAcquisitionDateTime", "AcquisitionDateTime", "AcquisitionTime", "DimensionIndexValues"),
)
# The last resort, where slices lie at one place and no public tag tells them apart.
PRIVATE_TRAITS: Final = {
    "GEImageType": "type",
    **dict.fromkeys(("SiemensBValue", "GEBValue", "PhilipsBValue"), "diffusion"),
}
_FUNCTIONAL_GROUPS: Final = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("PixelValueTransformationSequence", "MREchoSequence", "MRDiffusionSequence", "CardiacSynchronizationSequence"),
    *("MRImageFrameTypeSequence", "CTImageFrameTypeSequence", "SegmentIdentificationSequence"),
)


@dataclass(frozen=True, slots=True, eq=False)
class Plane:
    """Positions and directions are DICOM's own: LPS, in millimetres."""

    pixels: Pixels
    frame: int
    tags: Tags
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]  # Between rows, then between columns.
    slope: float = 1
    intercept: float = 0
    stated_gap_mm: float = 0  # Or else the thickness, or 0 where the file states neither.

    @property
    def is_placed(self) -> bool:
        if (len(self.position), len(self.orientation), len(self.spacing_mm)) != (3, 6, 2):
            return False
        along, down = self.orientation[:3], self.orientation[3:]
        skews = (math.hypot(*along) - 1, math.hypot(*down) - 1, sum(a * b for a, b in zip(along, down, strict=True)))
        is_real = all(abs(each) < FURTHEST_MM for each in self.position + self.spacing_mm)
        return is_real and min(self.spacing_mm) > FINEST_MM and all(abs(skew) < 0.03 for skew in skews)

    @property
    def steps(self) -> NDArray[np.float64]:
        """The unit normal, the step to the next row and the step to the next column, as the rows of a matrix."""
        along, down = np.reshape(self.orientation, (2, 3))
        directions = np.array([np.cross(along, down), down, along])
        return directions * (np.array([1, *self.spacing_mm]) / np.linalg.norm(directions, axis=1))[:, None]

    def rescale(self, stored: NDArray) -> NDArray:
        """Return real values, in a type that holds them all."""
        if self.tags.text("PhotometricInterpretation") == "MONOCHROME1":
            stored = (2**self.pixels.bits_stored - 1) - stored if self.pixels.kind == "u" else -1 - stored
        elif self.tags.has("PixelPaddingValue") and self.pixels.kind != "f":
            stored = self._without_bright_padding(stored)
        slope, intercept = self.slope, self.intercept
        if (slope, intercept) == (1, 0):
            return stored
        if slope == 1 and intercept % 1 == 0 and self.pixels.kind != "f":
            extremes = (intercept, int(stored.min()) + intercept, int(stored.max()) + intercept)
            if min(extremes) >= -(2**15) and max(extremes) < 2**15:
                return stored.astype(np.int16) + np.int16(intercept)
        with np.errstate(over="ignore"):
            return (stored * np.float64(slope) + intercept).astype(np.float32)

    def _without_bright_padding(self, stored: NDArray) -> NDArray:
        """Padding (PS3.3, C.7.5.1.1.2) above every real value would pass for metal. Dark padding is kept as it is."""
        limits = [self.tags.value(keyword)[0] for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
        # Either is US or SS, as the pixels are.
        padding = np.array([each[0] for each in limits if each] or [0], np.uint16).view(f"{self.pixels.kind}2")
        lowest = int(padding.min())
        if lowest < 2 ** (self.pixels.bits_stored - 2) or not lowest <= stored.max() <= padding.max():
            return stored
        return np.where(stored >= lowest, stored.min() if stored.min() < lowest else 0, stored)


def planes_of(pixels: Pixels, tags: Tags) -> tuple[Plane, ...]:
    """Return a file's planes. Frames that do not each say where they lie come back as one plane with no place."""
    frames = tags.items("PerFrameFunctionalGroupsSequence")
    shared = tags
    if tags.has("SharedFunctionalGroupsSequence"):
        shared = tags.merged(["SharedFunctionalGroupsSequence"]).merged(_FUNCTIONAL_GROUPS)
    if not frames:
        return (_plane(pixels, 0, shared) if pixels.frame_count == 1 else Plane(pixels, 0, tags, (), (), ()),)
    if len(frames) != pixels.frame_count:
        raise ValueError("It describes more or fewer frames than it holds.")
    return tuple(_plane(pixels, index, shared | frame.merged(_FUNCTIONAL_GROUPS)) for index, frame in enumerate(frames))


def read_stored(planes: Sequence[Plane]) -> Iterator[NDArray]:
    """Yield each plane's stored numbers. Compressed planes are decoded side by side."""

    def encoded() -> Iterator[tuple[Pixels, bytes]]:
        for pixels, same_file in groupby(planes, lambda plane: plane.pixels):
            for data in pixels.read([plane.frame for plane in same_file]):
                yield pixels, data

    spread = map_ahead if any(plane.pixels.is_compressed for plane in planes) else map
    return spread(lambda item: item[0].decode(item[1]), encoded())


def _plane(pixels: Pixels, frame: int, tags: Tags) -> Plane:
    geometry = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    position, orientation, spacing_mm = map(tags.numbers, geometry)
    slope, intercept = tags.number("RescaleSlope") or 1, tags.number("RescaleIntercept")
    gap_mm = abs(tags.number("SpacingBetweenSlices") or tags.number("SliceThickness"))
    if not math.isfinite(slope + intercept + gap_mm):
        raise ValueError("Its rescaling or thickness is no number.")
    return Plane(pixels, frame, tags, position, orientation, spacing_mm, slope, intercept, gap_mm)
