"""Opening zip files, which are read in place and never unpacked to disk."""

import zipfile
from pathlib import Path
from typing import IO

from nnseg.runtime.errors import NnsegError


def open_zip(source: Path | IO[bytes], what: object, *, most_bytes: int) -> zipfile.ZipFile:
    """Refuse a zip that unpacks to more than `most_bytes`. Python reads no member past the size that it declares."""
    archive = zipfile.ZipFile(source)
    if fault := _fault(archive.infolist(), most_bytes):
        archive.close()
        raise NnsegError(f"{what}: {fault}")
    return archive


def _fault(members: list[zipfile.ZipInfo], most_bytes: int) -> str:
    if any(member.flag_bits & 1 for member in members):
        return "it is protected by a password. Unpack it, or save it without one."
    # Python lacks Windows' Deflate64, and unpacks a block of bzip2 or LZMA whole, however large it turns out.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        return "it is packed by a method that nnseg does not read. Unpack it, or save it again."
    if (size := sum(member.file_size for member in members)) > most_bytes:
        return f"it unpacks to {size:,} bytes, past the limit of {most_bytes:,}. Keep only what is needed."
    return ""
