"""The fields of a NIfTI header that nnseg uses, as nifti1.h and nifti2.h lay them out.

nibabel parses these too, but importing it, and pydicom with it, takes longer than scoring a small scan.
"""

import io
from collections.abc import Mapping
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

Fields = Mapping[str, Any]

DATA_TYPES: Final = {2: "B", 4: "h", 8: "i", 16: "f", 64: "d", 256: "b", 512: "H", 768: "I", 1024: "i8", 1280: "u8"}
GEOMETRY_FIELDS: Final = ("pixdim", "xyzt_units", "qform_code", "sform_code", "quatern", "qoffset", "srow")

# The type and offset of each field in NIfTI-1, and in NIfTI-2.
_FIELDS: Final[Any] = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S8", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("12f4", 280), ("12f8", 400)),
}
_MAGICS: Final = (b"n+1", b"n+2\0\r\n\x1a\n")
_LAYOUTS: Final = tuple(
    np.dtype({"names": list(_FIELDS), "formats": [kind for kind, _ in places], "offsets": [at for _, at in places]})
    for places in zip(*_FIELDS.values(), strict=True)
)
_SIZES: Final = (348, 540)
_EXTENSION_FLAG_BYTES: Final = 4
_ROUNDING: Final = 3 * np.finfo(np.float32).eps


def read_fields(file: io.BufferedIOBase) -> dict[str, Any] | None:
    """Return the fields as tuples and numbers, with the byte `order`, or None if the file is of another format."""
    block = file.read(_SIZES[0])
    version = int(block[4:7] == b"n+2")
    block += file.read(_SIZES[version] - _SIZES[0])
    if len(block) < _SIZES[version]:
        raise EOFError("it ends before its header does")
    for order in ("<", ">"):
        record = np.frombuffer(block, _LAYOUTS[version].newbyteorder(order), 1)[0]
        if record["magic"][:3] == _MAGICS[version][:3] and 0 < record["dim"][0] < 8:
            fields = {name: tuple(each.tolist()) if (each := record[name]).ndim else each.item() for name in _FIELDS}
            start = max(fields["vox_offset"], _SIZES[version] + _EXTENSION_FLAG_BYTES)
            return fields | {"order": order, "vox_offset": start}
    return None


def to_bytes(sizes: tuple[int, ...], dtype: np.dtype, geometry: Fields) -> bytes:
    """Return all that comes before the voxels: NIfTI-1 if the `sizes` fit in it."""
    version = int(max(sizes) >= 2**15)
    block = bytearray(_SIZES[version] + _EXTENSION_FLAG_BYTES)
    record = np.frombuffer(block, _LAYOUTS[version], 1)
    fields = {
        **geometry,
        "sizeof_hdr": _SIZES[version],
        "magic": _MAGICS[version],
        "dim": (len(sizes), *sizes, *[1] * (7 - len(sizes))),
        "datatype": next(code for code, name in DATA_TYPES.items() if dtype == name),
        "bitpix": 8 * dtype.itemsize,
        "vox_offset": len(block),
        "scl_slope": 1,
    }
    for name in fields.keys() & _FIELDS:
        record[name] = np.array(fields[name])
    return bytes(block)


def geometry_of(affine: NDArray) -> Fields:
    """Return the fields that give `affine`, of (i, j, k), as both forms."""
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_xyzt_units("mm")
    header.set_qform(affine, code="scanner")
    header.set_sform(affine, code="scanner")
    return {
        **{name: header[name] for name in ("pixdim", "xyzt_units", "qform_code", "sform_code")},
        "quatern": [header[f"quatern_{part}"] for part in "bcd"],
        "qoffset": affine[:3, 3],
        "srow": affine[:3].ravel(),
    }


def sform(fields: Fields) -> NDArray | None:
    return np.reshape([*fields["srow"], 0, 0, 0, 1], (4, 4)) if fields["sform_code"] > 0 else None


def qform(fields: Fields, steps: NDArray) -> NDArray | None:
    if fields["qform_code"] <= 0:
        return None
    axis = np.array(fields["quatern"])
    rest = 1 - axis @ axis
    # A half turn, as from DICOM's axes, leaves only rounding here, whose root would tilt the scan.
    real = np.sqrt(rest) if rest > _ROUNDING else 0.0
    cross = np.cross(np.eye(3), axis)
    affine = np.eye(4)
    affine[:3, :3] += 2 * (real * cross + cross @ cross) / (real**2 + axis @ axis)
    affine[:3, :3] *= steps * (1, 1, -1 if fields["pixdim"][0] < 0 else 1)
    affine[:3, 3] = fields["qoffset"]
    return affine
