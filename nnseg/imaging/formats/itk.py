"""NRRD and MetaImage, through SimpleITK."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from nnseg.imaging.grid import LPS_TO_RAS, REVERSE_AXES, Grid
from nnseg.imaging.image import Image
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_voxels_within_limit


def read(path: Path, options: ReadOptions) -> Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_image_io(path))
    try:
        reader.ReadImageInformation()
        require_voxels_within_limit(math.prod(reader.GetSize()) * reader.GetNumberOfComponents(), path)
        image = reader.Execute()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise NnsegError(f"{path}: the file is cut short or damaged ({cause}). Copy or export it again.") from None
    voxels = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    grid = _grid(image)
    return Image(voxels.reshape(-1, *grid.shape), grid)


def write(voxels: NDArray, grid: Grid, path: Path) -> None:
    sitk.WriteImage(to_itk(voxels, grid), str(path), useCompression=True, imageIO=_image_io(path))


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


def _image_io(path: Path) -> str:
    return "NrrdImageIO" if path.suffix.lower() == ".nrrd" else "MetaImageIO"


def _grid(image: Any) -> Grid:
    dimension = image.GetDimension()
    spatial = min(dimension, 3)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = image.GetOrigin()[:spatial]
    return Grid.from_affine((*image.GetSize(), 1)[2::-1], LPS_TO_RAS @ affine @ REVERSE_AXES)
