"""The largest inputs that nnseg takes. Each lies well above real use; docs/data.md lists them."""

from typing import Final

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.memory import free_memory

MAX_VOXELS: Final = 2**32
MAX_PIXELS: Final = 2**30  # Of one picture.
MAX_MASK_COLOURS: Final = 100  # In one picture.
MAX_LABELS: Final = 1_000
MAX_LABEL_VALUE: Final = 2**31 - 1
MAX_FILES: Final = 5_000_000
MAX_FOLDER_DEPTH: Final = 32
MAX_STAGES: Final = 16  # Of a network.
MAX_TABLE_BYTES: Final = 200_000_000
MAX_TABLE_ROWS: Final = 2_000_000
MAX_TABLE_CELLS: Final = 20_000_000  # Rows times columns.
MAX_JSON_BYTES: Final = 1_000_000_000
MAX_MODEL_ZIP_BYTES: Final = 100_000_000_000  # Unpacked.

_NEGLIGIBLE_BYTES: Final = 2**26  # Asking the system would take longer than the work.


def require_voxels_within_limit(count: int, what: object) -> None:
    if count > MAX_VOXELS:
        raise NnsegError(
            f"{what}: {count:,} voxels is past the limit of {MAX_VOXELS:,}. "
            "Check that its size and spacing are right, or crop it."
        )


def require_pixels_within_limit(count: int, what: object) -> None:
    if count > MAX_PIXELS:
        raise NnsegError(f"{what}: {count:,} pixels is past the limit of {MAX_PIXELS:,}. Cut it into tiles.")


def require_labels_within_limit(count: int, what: object) -> None:
    if count > MAX_LABELS:
        raise NnsegError(
            f"{what}: {count:,} labels is past the limit of {MAX_LABELS:,}. Check that this is a mask and not an image."
        )


def require_memory(size_bytes: int, what: object) -> None:
    """Refuse now what the system would otherwise kill halfway."""
    if size_bytes > _NEGLIGIBLE_BYTES and size_bytes > (free_bytes := free_memory()):
        raise NnsegError(
            f"{what}: needs {size_bytes / 1e9:.1f} GB of memory, and {free_bytes / 1e9:.1f} GB is free. "
            "Close other programs, crop the scan, or use a larger machine."
        )
