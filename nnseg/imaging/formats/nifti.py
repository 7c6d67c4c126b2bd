"""NIfTI-1 and NIfTI-2. nibabel parses the header; the voxels go through ISA-L, which inflates much faster."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Final, cast

import numpy as np
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from nnseg.imaging.grid import LPS_TO_RAS, REVERSE_AXES, Grid
from nnseg.imaging.image import Image
from nnseg.imaging.options import ReadOptions
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory, require_voxels_within_limit

_GEOMETRY_FIELDS: Final = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MM_PER_UNIT: Final = {1: 1000.0, 3: 0.001}  # nifti1.h: metres and microns. Unknown units are read as millimetres.
_FORM_TOLERANCE: Final = 0.02  # A qform cannot hold the slight skew that an sform can.
_LARGEST_VOXEL_MM: Final = 50
_CHUNK_BYTES: Final = 1 << 20


def read(path: Path, options: ReadOptions) -> Image:
    try:
        with _open(path) as file:
            header = _read_header(file, path)
            shape = _array_shape(header, path)
            grid = _grid(header, shape[1:], path, options)
            return Image(_read_voxels(file, header, shape, path), grid)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise NnsegError(f"{path}: the file is cut short or damaged ({error}). Copy it again.") from None
    except (HeaderDataError, KeyError, ValueError) as error:
        raise NnsegError(f"{path}: its NIfTI header is not valid ({error}). Export it again.") from None


def write(voxels: NDArray, grid: Grid, path: Path) -> None:
    header: Any = Nifti1Header() if max(voxels.shape) < 2**15 else Nifti2Header()
    header.set_data_dtype(voxels.dtype)
    header.set_data_shape(voxels.shape[::-1] if len(voxels) > 1 else grid.shape[::-1])
    header.set_xyzt_units("mm")
    header.set_qform(grid.affine @ REVERSE_AXES, code="scanner")
    header.set_sform(grid.affine @ REVERSE_AXES, code="scanner")
    for name, value in grid.nifti_fields:
        header[name] = value
    start = io.BytesIO()
    header.write_to(start)
    with path.open("wb") as raw, _compressing(raw, path) as file:
        file.write(start.getvalue().ljust(header.get_data_offset(), b"\0"))
        for channel in voxels:
            for slab in np.array_split(channel, min(len(channel), 1 + channel.nbytes // _CHUNK_BYTES)):
                file.write(np.ascontiguousarray(slab).data.cast("B"))


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path) -> io.BufferedIOBase:
    return igzip.open(path, "rb") if _is_compressed(path) else path.open("rb")


def _compressing(file: BinaryIO, path: Path) -> BinaryIO:
    # With no name or time in the gzip header, equal masks are equal files.
    return cast(BinaryIO, igzip.IGzipFile("", "wb", 1, file, mtime=0)) if _is_compressed(path) else file


def _read_header(file: io.BufferedIOBase, path: Path) -> Any:
    block = file.read(Nifti1Header.sizeof_hdr)
    if len(block) < Nifti1Header.sizeof_hdr:
        raise EOFError("it ends before its header does")
    if block[344:347] == b"n+1":
        return Nifti1Header(block, check=False)  # nibabel's check would turn a spacing of 0 into 1.
    if block[4:7] == b"n+2":
        return Nifti2Header(block + file.read(Nifti2Header.sizeof_hdr - len(block)), check=False)
    raise NnsegError(f"{path}: it has no NIfTI header. Check that its ending matches its format, or export it again.")


def _array_shape(header: Any, path: Path) -> tuple[int, ...]:
    sizes = (*header.get_data_shape(), 1, 1, 1)
    if min(sizes) < 1 or header["dim"][0] < 2:
        raise HeaderDataError(f"its size is {header.get_data_shape()}")
    require_voxels_within_limit(math.prod(sizes), path)
    return (math.prod(sizes[3:]), *sizes[2::-1])


def _read_voxels(file: io.BufferedIOBase, header: Any, shape: tuple[int, ...], path: Path) -> NDArray:
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise NnsegError(f"{path}: its voxels are colour or complex values. Export one real number for each voxel.")
    require_memory(math.prod(shape) * dtype.itemsize, path)
    file.read(max(header.get_data_offset(), header.single_vox_offset) - header.sizeof_hdr)
    voxels = np.empty(shape, dtype)
    unread = voxels.reshape(-1).view(np.uint8).data
    while len(unread):
        count = file.readinto(unread[:_CHUNK_BYTES])
        if not count:
            raise EOFError(f"{len(unread):,} bytes of voxels are missing")
        unread = unread[count:]
    file.read(_CHUNK_BYTES)  # gzip tests its checksum only on reaching the end.
    return _rescaled(voxels.astype(dtype.newbyteorder("="), copy=False), *header.get_slope_inter())


def _rescaled(voxels: NDArray, slope: float | None, intercept: float | None) -> NDArray:
    if slope is None or (slope, intercept) == (1, 0):
        return voxels
    scaled = np.multiply(voxels, slope, dtype=np.result_type(voxels, np.float32))
    scaled += intercept
    return scaled


def _grid(header: Any, shape: tuple[int, ...], path: Path, options: ReadOptions) -> Grid:
    fields = tuple((name, _frozen(header[name].tolist())) for name in _GEOMETRY_FIELDS)
    steps = np.abs(header["pixdim"][1:4]).astype(float)
    if header["dim"][0] == 2 and not steps[2] > 0:
        steps[2] = 1  # A picture has no third axis to measure.
    if not (np.isfinite(steps) & (steps > 0)).all():
        steps, fields = _sform_steps(header, steps, path, options), ()
    affine = _chosen_form(header, steps, shape, path, options)
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if np.allclose(lengths, steps, rtol=1e-5, atol=0):
        affine[:3, :3] *= steps / lengths  # The stored spacing is exact; a rotated column's length is not.
    mm_per_unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    if mm_per_unit > 1 and lengths.min() * mm_per_unit > _LARGEST_VOXEL_MM:
        raise NnsegError(f"{path}: its header gives voxels of {lengths.min():g} metres. Set its units to millimetres.")
    affine[:3] *= mm_per_unit
    return replace(Grid.from_affine(shape, affine @ REVERSE_AXES), nifti_fields=fields)


def _sform_steps(header: Any, stated: NDArray, path: Path, options: ReadOptions) -> NDArray:
    """A program that lost the spacing may have made up the sform too, so only the user can vouch for it."""
    steps = np.linalg.norm(header.get_sform()[:3, :3], axis=0)
    is_usable = header["sform_code"] and (np.isfinite(steps) & (steps > 0)).all()
    if is_usable and options.nifti_form == "sform":
        return steps
    stated_text, sform_text = (" x ".join(f"{step:g}" for step in each) for each in (stated, steps))
    other_cure = f", or pass --nifti-form sform if it is {sform_text}, as its sform says" if is_usable else ""
    raise NnsegError(
        f"{path}: its header gives a spacing of {stated_text}. Export it with the true spacing{other_cure}."
    )


def _frozen(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _chosen_form(header: Any, steps: NDArray, shape: tuple[int, ...], path: Path, options: ReadOptions) -> NDArray:
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *steps]
    forms = {"sform": header.get_sform(coded=True)[0], "qform": header.get_qform(coded=True)[0]}
    if forms["sform"] is None and forms["qform"] is None:
        return LPS_TO_RAS @ np.diag([*steps, 1.0])  # As ITK reads it, so that masks drawn in its viewers fit.
    if forms["sform"] is None or forms["qform"] is None:
        return next(form for form in forms.values() if form is not None)
    if options.nifti_form is None and np.abs((forms["sform"] - forms["qform"])[:3, :3] / steps).max() > _FORM_TOLERANCE:
        sform, qform = (Grid.from_affine(shape, form @ REVERSE_AXES) for form in forms.values())
        raise NnsegError(
            f"{path}: its header contradicts itself. The sform gives {sform}; the qform gives {qform}. "
            "Export it again, or say which is right with --nifti-form sform or --nifti-form qform."
        )
    return forms[options.nifti_form or "sform"]
