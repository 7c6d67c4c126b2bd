"""Opening the one image or mask that a path names, whatever its format."""

from pathlib import Path

from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.sources import ImageSource, MaskSource, VolumeFile


def open_images(path: Path, options: ReadOptions = DEFAULT_READING) -> tuple[ImageSource, ...]:
    """Return the volumes in one file or one DICOM folder: at least one. No voxel is read yet."""
    return (VolumeFile(path, options),)


def open_mask(path: Path, options: ReadOptions = DEFAULT_READING, image: ImageSource | None = None) -> MaskSource:
    """Return the mask in a volume file, a SEG or an RTSTRUCT. `image` is the scan that it was drawn on."""
    return VolumeFile(path, options)
