"""NIfTI-1 and NIfTI-2 in one file. The voxels go through ISA-L, which inflates much faster than zlib."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Final, cast

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from nnseg.imaging.formats import nifti_header
from nnseg.imaging.formats.nifti_header import DATA_TYPES, GEOMETRY_FIELDS, Fields
from nnseg.imaging.grid import LPS_TO_RAS, REVERSE_AXES, Grid
from nnseg.imaging.image import NO_ORIENTATION, Image
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_voxels_within_limit

_MM_PER_UNIT: Final = {1: 1000.0, 3: 0.001}  # nifti1.h: metres and microns. Unknown units are read as millimetres.
_FORM_TOLERANCE: Final = 0.02  # A qform cannot hold the slight skew that an sform can.
_LARGEST_VOXEL_MM: Final = 50
_CHUNK_BYTES: Final = 1 << 20
_MOST_EXTENSION_BYTES: Final = 1 << 30
_MOST_INFLATION: Final = 1032  # Of deflate.


def read(path: Path, options: ReadOptions) -> Image:
    try:
        with _open(path) as file, np.errstate(all="ignore"):  # What is not finite is refused or counted later.
            header = nifti_header.read_fields(file)
            if header is None:
                raise NnsegError(
                    f"{path}: it has no NIfTI header. Check that its ending matches its format, or export it again."
                )
            shape = _array_shape(header, path)
            grid = _grid(header, shape[1:], path, options)
            notes = () if max(header["sform_code"], header["qform_code"]) > 0 else (NO_ORIENTATION,)
            return Image(_rescaled(_read_voxels(file, header, shape, path), header), grid, notes)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise NnsegError(f"{path}: the file is cut short or damaged ({error}). Copy it again.") from None


def write(voxels: NDArray, grid: Grid, path: Path) -> None:
    geometry = dict(grid.nifti_fields) or nifti_header.geometry_of(grid.affine @ REVERSE_AXES)
    axis_count = 4 if len(voxels) > 1 else 2 if geometry.get("is_flat") else 3
    with path.open("wb") as raw, _compressing(raw, path) as file:
        file.write(nifti_header.to_bytes(voxels.shape[::-1][:axis_count], voxels.dtype, geometry))
        for channel in voxels:
            for slab in np.array_split(channel, min(len(channel), 1 + channel.nbytes // _CHUNK_BYTES)):
                file.write(np.ascontiguousarray(slab).data.cast("B"))


def _open(path: Path) -> io.BufferedIOBase:
    """The first bytes decide, since browsers unpack a file and keep its name, and scripts name one wrongly."""
    with path.open("rb") as file:
        return igzip.open(path, "rb") if file.read(2) == b"\x1f\x8b" else path.open("rb")


def _compressing(file: BinaryIO, path: Path) -> BinaryIO:
    # With no name or time in the gzip header, equal masks are equal files.
    return cast(BinaryIO, igzip.IGzipFile("", "wb", 1, file, mtime=0)) if path.suffix.lower() == ".gz" else file


def _array_shape(header: Fields, path: Path) -> tuple[int, ...]:
    count, *sizes = header["dim"]
    sizes = sizes[:count]
    if count < 2 or min(sizes) < 1:
        raise NnsegError(f"{path}: its header gives a size of {_by(sizes)}, which is no image. Export it again.")
    require_voxels_within_limit(math.prod(sizes), path)
    return (math.prod(sizes[3:]), *[*sizes, 1][2::-1])


def _read_voxels(file: io.BufferedIOBase, header: Fields, shape: tuple[int, ...], path: Path) -> NDArray:
    if header["datatype"] not in DATA_TYPES:
        raise NnsegError(
            f"{path}: its voxels are colour, complex or of an unknown type. Export one real number for each voxel."
        )
    dtype = np.dtype(header["order"] + DATA_TYPES[header["datatype"]])
    size_bytes, is_compressed = math.prod(shape) * dtype.itemsize, isinstance(file, igzip.IGzipFile)
    room_bytes = path.stat().st_size * (_MOST_INFLATION if is_compressed else 1)
    if not header["vox_offset"] <= min(room_bytes - size_bytes, _MOST_EXTENSION_BYTES):
        raise EOFError("it is too short for its voxels")
    require_memory(size_bytes, path)
    file.seek(int(header["vox_offset"]))
    voxels = np.empty(shape, dtype)
    unread = voxels.reshape(-1).view(np.uint8).data
    while len(unread):
        count = file.readinto(unread[:_CHUNK_BYTES])
        if not count:
            raise EOFError(f"{len(unread):,} bytes of voxels are missing")
        unread = unread[count:]
    # gzip tests its checksum only on reaching the end.
    if is_compressed and len(file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
        raise EOFError("it holds far more than its header describes")
    return voxels if dtype.isnative else voxels.byteswap(inplace=True).view(dtype.newbyteorder("="))


def _rescaled(voxels: NDArray, header: Fields) -> NDArray:
    """As in nifti1_io.c, a value that is not finite counts as 0, and a slope of 0 means no scaling."""
    slope, intercept = (header[name] if math.isfinite(header[name]) else 0 for name in ("scl_slope", "scl_inter"))
    if slope == 0 or (slope, intercept) == (1, 0):
        return voxels
    scaled = np.multiply(voxels, slope, dtype=np.result_type(voxels, np.float32))
    scaled += intercept
    return scaled


def _grid(header: Fields, shape: tuple[int, ...], path: Path, options: ReadOptions) -> Grid:
    is_flat = header["dim"][0] == 2
    fields: tuple = (*((name, header[name]) for name in GEOMETRY_FIELDS), ("is_flat", is_flat))
    steps = np.abs(header["pixdim"][1:4])
    if is_flat and not steps[2] > 0:
        steps[2] = 1  # A picture has no third axis to measure.
    if not _is_spacing(steps):
        steps, fields = _sform_steps(header, steps, path, options), ()
    affine = _chosen_form(header, steps, shape, path, options)
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if np.allclose(lengths, steps, rtol=1e-5, atol=0):
        affine[:3, :3] *= steps / lengths  # The stored spacing is exact; a rotated column's length is not.
    mm_per_unit = _MM_PER_UNIT.get(header["xyzt_units"] & 7, 1.0)
    if mm_per_unit > 1 and lengths.min() * mm_per_unit > _LARGEST_VOXEL_MM:
        raise NnsegError(f"{path}: its header gives voxels of {lengths.min():g} metres. Set its units to millimetres.")
    affine[:3] *= mm_per_unit
    return replace(Grid.from_affine(shape, affine @ REVERSE_AXES), nifti_fields=fields)


def _is_spacing(steps: NDArray) -> bool:
    return bool((np.isfinite(steps) & (steps > 0)).all())


def _sform_steps(header: Fields, stated: NDArray, path: Path, options: ReadOptions) -> NDArray:
    """A program that lost the spacing may have made up the sform too, so only the user can vouch for it."""
    sform = nifti_header.sform(header)
    steps = stated if sform is None else np.linalg.norm(sform[:3, :3], axis=0)
    if _is_spacing(steps) and options.nifti_form == "sform":
        return steps
    other_cure = f", or pass --nifti-form sform if it is {_by(steps)}, as its sform says" if _is_spacing(steps) else ""
    raise NnsegError(
        f"{path}: its header gives a spacing of {_by(stated)}. Export it with the true spacing{other_cure}."
    )


def _chosen_form(header: Fields, steps: NDArray, shape: tuple[int, ...], path: Path, options: ReadOptions) -> NDArray:
    sform, qform = nifti_header.sform(header), nifti_header.qform(header, steps)
    if sform is None:
        # With neither form, as ITK reads it, so that masks drawn in its viewers fit.
        return LPS_TO_RAS @ np.diag([*steps, 1.0]) if qform is None else qform
    if qform is None:
        return sform
    if options.nifti_form is None and np.abs((sform - qform)[:3, :3] / steps).max() > _FORM_TOLERANCE:
        by_sform, by_qform = (Grid.from_affine(shape, form @ REVERSE_AXES) for form in (sform, qform))
        raise NnsegError(
            f"{path}: its header contradicts itself. The sform gives {by_sform}; the qform gives {by_qform}. "
            "Export it again, or say which is right with --nifti-form sform or --nifti-form qform."
        )
    return qform if options.nifti_form == "qform" else sform


def _by(numbers: NDArray | list[int]) -> str:
    return " x ".join(f"{number:g}" for number in numbers)
