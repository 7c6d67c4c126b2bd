"""A place for numba's compiled kernels, where it would find none and refuse to import them.

Numba caches beside the source, or else in the home folder. In a container on a cluster, both are often read-only.
"""

import os
import sys
from pathlib import Path


def ensure_kernel_cache() -> None:
    """Call this before any kernel is defined."""
    chosen, home = os.environ.get("NUMBA_CACHE_DIR"), os.environ.get("XDG_CACHE_HOME", "~/.cache")
    beside = str(Path(__file__).with_name("__pycache__"))
    places = [beside, os.path.expanduser(home), chosen]  # noqa: PTH111 - never raises.
    if any(_can_be_written(Path(place)) for place in places if place):
        return
    os.environ["NUMBA_CACHE_DIR"] = str(_private_folder())
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _can_be_written(folder: Path) -> bool:
    nearest = next((each for each in (folder, *folder.parents) if os.access(each, os.F_OK)), folder)
    return os.access(nearest, os.W_OK)


def _private_folder() -> Path:
    """Kernels are code, so the folder must be one that nobody else could have filled."""
    import tempfile

    folder = Path(tempfile.gettempdir(), f"nnseg-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private else Path(tempfile.mkdtemp(prefix="nnseg-kernels-"))
