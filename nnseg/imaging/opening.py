"""Opening the one image or mask that a path names, whatever its format."""

from dataclasses import replace
from pathlib import Path

from nnseg.imaging.dicom.masks import DicomMask
from nnseg.imaging.dicom.scanning import Scan, scan
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.io import KNOWN_ENDINGS, known_ending
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.sources import ImageSource, MaskSource, VolumeFile
from nnseg.imaging.walking import walk
from nnseg.runtime.errors import NnsegError, list_some


def open_images(path: Path, options: ReadOptions = DEFAULT_READING) -> tuple[ImageSource, ...]:
    """Return the volumes in one file or one DICOM folder: at least one. No voxel is read yet."""
    if known_ending(path) and not path.is_dir():
        return (VolumeFile(path, options),)
    found = _scan(disc_folder(path), options)
    if not found.series:
        raise nothing_found(path, "DICOM series", [*(message for _, message in found.broken), *found.notes])
    notes = (*found.notes, *(f"Left out: {message}" for _, message in found.broken))
    return tuple(replace(series, notes=notes) for series in found.series)


def open_mask(path: Path, options: ReadOptions = DEFAULT_READING, image: ImageSource | None = None) -> MaskSource:
    """Return the mask in a volume file, a SEG or an RTSTRUCT, or the one such in a folder. `image` is its scan."""
    series = image if isinstance(image, DicomSeries) else None
    if not path.is_dir():
        return VolumeFile(path, options) if known_ending(path) else DicomMask(path, options, series)
    found = _scan(path, options)
    masks = [DicomMask(file, options, series) for file in found.masks]
    if len(masks) > 1 and series:
        masks = [mask for mask in masks if mask.drawn_on([series])] or masks
    if len(masks) > 1:
        raise NnsegError(f"{path}: it holds several masks: {list_some(mask.path for mask in masks)}. Give one of them.")
    if not masks:
        raise nothing_found(path, "SEG or RTSTRUCT", [message for _, message in found.broken])
    return masks[0]


def those_drawn_on(mask: MaskSource, images: tuple[ImageSource, ...]) -> tuple[ImageSource, ...]:
    """Return those of `images` that a SEG or RTSTRUCT refers to, or all of them if the mask does not say."""
    series = [image for image in images if isinstance(image, DicomSeries)]
    return tuple(mask.drawn_on(series) if isinstance(mask, DicomMask) else ()) or images


def disc_folder(path: Path) -> Path:
    """A DICOMDIR stands for the folder that it indexes, whose files say more than it does."""
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def nothing_found(path: Path, what: str, notes: list[str]) -> NnsegError:
    formats = f"Check the path. nnseg reads DICOM, and files that end in {', '.join(KNOWN_ENDINGS)}."
    return NnsegError(" ".join([f"{path}: it holds no {what}.", *notes[:5], formats]))


def _scan(path: Path, options: ReadOptions) -> Scan:
    tree = walk(path)
    for _, message in tree.unreadable:
        raise NnsegError(message)
    return scan(tree.files, options)
