"""Reading nnU-Net's two kinds of pickle without running anything that they name."""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch

from nnseg.runtime.archives import open_zip
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory

Entry = Path | zipfile.Path

KEEP_LARGEST: Final = "remove_all_but_largest_component_from_segmentation"

_MOST_SETTINGS_BYTES: Final = 2**24
_MOST_PACKING: Final = 20  # Weights hardly pack at all.
# Training logs hold NumPy's scalars, whose maker moved in NumPy 2.
_SCALAR: Final[Any] = np.float32(0).__reduce__()[0]
_SCALAR_MODULES: Final = ("numpy.core.multiarray", "numpy._core.multiarray")
_NUMPY_SCALARS: Final[Any] = [
    *((_SCALAR, f"{module}.scalar") for module in _SCALAR_MODULES),
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
]


def read_bytes(entry: Entry, most_bytes: int = _MOST_SETTINGS_BYTES) -> bytes:
    """Return a file or a zip's member. A member is never unpacked past the size that the zip declares."""
    if not entry.is_file():
        raise NnsegError(f"{entry}: this file of the model is missing. Copy the whole results folder.")
    size = entry.stat().st_size if isinstance(entry, Path) else entry.root.getinfo(entry.at).file_size
    if size > most_bytes:
        raise NnsegError(
            f"{entry}: {size:,} bytes is past the limit of {most_bytes:,}. Use the file that nnU-Net wrote."
        )
    require_memory(2 * size, entry)
    with entry.open("rb") as file:
        return file.read(size)


def read_checkpoint(entry: Entry) -> dict[str, Any]:
    stored_bytes = entry.stat().st_size if isinstance(entry, Path) else entry.root.getinfo(entry.at).compress_size
    most_bytes = _MOST_SETTINGS_BYTES + _MOST_PACKING * stored_bytes
    source = entry if isinstance(entry, Path) else io.BytesIO(read_bytes(entry, most_bytes))
    try:
        with open_zip(source, entry, most_bytes=most_bytes) as archive:
            packed = [each for each in archive.infolist() if each.compress_type != zipfile.ZIP_STORED]
        require_memory(sum(each.file_size for each in packed), entry)
        if isinstance(source, io.BytesIO):
            source.seek(0)
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            # Mapped, so that the optimiser's half of the file is never read.
            return torch.load(source, "cpu", weights_only=True, mmap=source is entry and not packed)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL (\S+)|but got <class '(\S+)'>", str(error))
        raise _unsafe(entry, (found[1] or found[2]) if found else "an object") from None
    except (NnsegError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Damage surfaces anywhere in torch's unpickler.
        raise NnsegError(f"{entry}: it is no checkpoint, or is cut short ({error}). Copy it again.") from None


def read_largest_groups(entry: Entry) -> tuple[tuple[int, ...], ...]:
    """Return, for each step of a `postprocessing.pkl`, the labels of which it keeps the largest component."""
    try:
        functions, arguments = _StepsUnpickler(entry).load()
        if any(function != KEEP_LARGEST for function in functions) or any(
            each.get("background_label") for each in arguments
        ):
            raise ValueError("a step does not keep the largest component")
        return tuple(_flattened(each["labels_or_regions"]) for _, each in zip(functions, arguments, strict=True))
    except (NnsegError, PermissionError):
        raise
    except Exception as error:  # Pickle's own manual names no full list.
        raise NnsegError(
            f"{entry}: it is not nnU-Net's post-processing ({error}). Copy it again, or remove it."
        ) from None


class _StepsUnpickler(pickle.Unpickler):
    def __init__(self, entry: Entry) -> None:
        super().__init__(io.BytesIO(read_bytes(entry)))
        self._entry = entry

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("nnunetv2.") and name == KEEP_LARGEST:
            return name
        if (module, name) == ("numpy", "dtype"):
            return lambda code, *_: np.dtype(code, copy=True) if re.fullmatch("[iu][1248]", code) else None
        if module in _SCALAR_MODULES and name == "scalar":
            return lambda dtype, content: int(np.frombuffer(content, dtype.str)[0])
        raise _unsafe(self._entry, f"{module}.{name}")


def _flattened(labels: Any) -> tuple[int, ...]:
    parts = labels if isinstance(labels, list | tuple) else [labels]
    regions = {id(part): part if isinstance(part, list | tuple) else [part] for part in parts}
    return tuple(sorted({int(label) for region in regions.values() for label in region}))


def _unsafe(entry: Entry, name: str) -> NnsegError:
    return NnsegError(
        f"{entry}: it holds {name}, which nnseg does not load, because loading it could run code. "
        "Ask the model's maker for a copy without it."
    )
