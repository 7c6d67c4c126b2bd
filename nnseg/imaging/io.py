"""Reading and writing volume files and pictures by their ending."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Final

import numpy as np

from nnseg.imaging.formats.slicer import read_segments
from nnseg.imaging.formats.text_header import TextHeader
from nnseg.imaging.grid import FINEST_MM, FURTHEST_MM, Grid
from nnseg.imaging.image import Image, Mask, as_labels
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.palette import Palette
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import atomic_path

# Modules by name, because importing SimpleITK takes longer than reading most scans.
VOLUME_FORMATS: Final = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".nrrd": "itk",
    ".nhdr": "itk",
    ".mha": "itk",
    ".mhd": "itk",
}
PICTURE_ENDINGS: Final = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
KNOWN_ENDINGS: Final = (*VOLUME_FORMATS, *PICTURE_ENDINGS)

_MOST_SKEW: Final = 0.04  # The cosine between two axes reaches 0.035 if each of their components is 0.01 off.


def known_ending(path: Path) -> str:
    """Return the ending of a volume file or a picture in lower case, or "" for any other file."""
    return next(filter(path.name.lower().endswith, KNOWN_ENDINGS), "")


def is_picture(path: Path) -> bool:
    return path.name.lower().endswith(PICTURE_ENDINGS)


def read_image(path: Path, options: ReadOptions = DEFAULT_READING) -> Image:
    """Read a volume file or a picture. Any axis after the third becomes channels."""
    if not path.is_file():
        raise NnsegError(f"{path}: there is no such file. Check the path.")
    if is_picture(path):
        from nnseg.imaging.formats import picture

        return picture.read(path)
    image = _format(path).read(path, options)
    _require_sound(image.grid, path)
    return image


def read_mask(path: Path, options: ReadOptions = DEFAULT_READING, palette: Palette | None = None) -> Mask:
    """`palette` gives the labels of a picture's colours. Without it, the file's own colours are numbered."""
    if is_picture(path) and path.is_file():
        from nnseg.imaging.formats import picture_mask

        return picture_mask.read(path, options, palette)
    image = read_image(path, options)
    if segments := read_segments(path, image, options):
        return segments
    if len(image.voxels) > 1:
        raise NnsegError(f"{path}: it holds {len(image.voxels)} volumes, but a mask is one. Export one label map.")
    return Mask(as_labels(image.voxels[0], path), image.grid)


def files_of(path: Path) -> tuple[Path, ...]:
    """Return `path`, and the file of voxels that its header may name."""
    if VOLUME_FORMATS.get(known_ending(path)) == "itk":
        with suppress(NnsegError, OSError):  # Reading it will tell the user.
            return tuple(dict.fromkeys([path, TextHeader.read(path).data_file()]))
    return (path,)


def write_image(image: Image, path: Path) -> None:
    with atomic_path(path) as partial:
        _format(path).write(image.voxels, image.grid, partial)


def write_mask(mask: Mask, path: Path) -> None:
    if not is_picture(path):
        write_image(Image(mask.labels[None], mask.grid), path)
        return
    from nnseg.imaging.formats import picture_mask

    with atomic_path(path) as partial:
        picture_mask.write(mask, partial)


def _format(path: Path) -> ModuleType:
    if known_ending(path) not in VOLUME_FORMATS:
        raise NnsegError(f"{path}: nnseg does not know this ending. Use one of {', '.join(VOLUME_FORMATS)}.")
    return import_module(f"nnseg.imaging.formats.{VOLUME_FORMATS[known_ending(path)]}")


def _require_sound(grid: Grid, path: Path) -> None:
    if not (np.abs(grid.affine) < FURTHEST_MM).all() or min(grid.spacing_mm) < FINEST_MM:
        raise NnsegError(f"{path}: its header gives {grid}, which is no real size. Export it with the true spacing.")
    directions = grid.affine[:3, :3] / grid.spacing_mm
    skew = np.abs(directions.T @ directions - np.eye(3)).max()
    if skew > _MOST_SKEW:
        raise NnsegError(
            f"{path}: its axes are {np.degrees(np.arcsin(min(skew, 1))):.0f} degrees from square, as after a gantry "
            "tilt. Give nnseg the DICOM series instead, or resample the file onto a square grid."
        )
