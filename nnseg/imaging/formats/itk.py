"""NRRD and MetaImage, through SimpleITK."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from nnseg.imaging.formats.text_header import TextHeader, is_nrrd
from nnseg.imaging.grid import LPS_TO_RAS, REVERSE_AXES, Grid
from nnseg.imaging.image import NO_ORIENTATION, Image
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_voxels_within_limit


def read(path: Path, options: ReadOptions) -> Image:
    header = TextHeader.read(path)
    header.data_file()
    header.require_spacing()
    reader = sitk.ImageFileReader()
    reader.SetFileName(_as_text(path))
    reader.SetImageIO(_image_io(path))
    try:
        reader.ReadImageInformation()
        size_bytes = _size_bytes(reader, path)
        header.require_whole(size_bytes)
        require_memory(2 * size_bytes, path)
        image = reader.Execute()
    except RuntimeError as error:
        raise NnsegError(
            f"{path}: the file is cut short or damaged, or uses what ITK does not read. Copy or export it again."
        ) from error
    voxels = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    grid = _grid(image, header.mm_per_unit())
    return Image(voxels.reshape(-1, *grid.shape), grid, () if header.has_orientation else (NO_ORIENTATION,))


def write(voxels: NDArray, grid: Grid, path: Path) -> None:
    """Write one file, which readers also take under the endings of a detached header."""
    whole = path.with_suffix(".nrrd" if is_nrrd(path) else ".mha")
    image, name = to_itk(voxels, grid), _as_text(whole)
    try:
        sitk.WriteImage(image, name, useCompression=True, imageIO=_image_io(path))
        TextHeader.read(whole).require_whole(voxels.nbytes)  # ITK does not check that its last buffer was written.
    except (RuntimeError, NnsegError) as error:
        whole.unlink(missing_ok=True)
        raise OSError("the disk may be full") from error
    whole.replace(path)


def to_itk(voxels: NDArray, grid: Grid) -> Any:
    """Return (channel, slice, row, column) `voxels` as a SimpleITK image."""
    several = len(voxels) > 1
    image = sitk.GetImageFromArray(np.moveaxis(voxels, 0, -1) if several else voxels[0], isVector=several)
    affine = LPS_TO_RAS @ grid.affine @ REVERSE_AXES
    steps_mm = np.linalg.norm(affine[:3, :3], axis=0)  # Unrounded: ITK breaks ties between voxels by the last bit.
    image.SetSpacing(steps_mm.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / steps_mm).ravel().tolist())
    return image


def _size_bytes(reader: Any, path: Path) -> int:
    kind = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    if "complex" in kind or not (bits := re.search(r"(\d+)-bit", kind)):
        raise NnsegError(
            f"{path}: its voxels are complex or of an unknown type. Export one real number for each voxel."
        )
    count = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    if not count:
        raise NnsegError(f"{path}: its header gives a size of 0. Export it again.")
    require_voxels_within_limit(count, path)
    return count * int(bits[1]) // 8


def _image_io(path: Path) -> str:
    return "NrrdImageIO" if is_nrrd(path) else "MetaImageIO"


def _as_text(path: Path) -> str:
    """SimpleITK ends the whole process on a path that is not valid Unicode."""
    readable = os.fsencode(path).decode(errors="replace")
    if readable != str(path):
        raise NnsegError(f"{readable}: this path holds letters in an old encoding. Rename the file or folder.")
    return readable


def _grid(image: Any, mm_per_unit: float) -> Grid:
    dimension = image.GetDimension()
    spatial = min(dimension, 3)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = image.GetOrigin()[:spatial]
    affine[:spatial] *= mm_per_unit
    return Grid.from_affine((*image.GetSize(), 1)[2::-1], LPS_TO_RAS @ affine @ REVERSE_AXES)
