"""Finding the images or the masks under a path, and naming their cases."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.naming import case_name, name_files
from nnseg.imaging.io import known_ending
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.sources import VolumeFile
from nnseg.imaging.walking import walk
from nnseg.runtime.errors import Failure, NnsegError

__all__ = ["case_name", "find_images", "find_masks"]

_BESIDE_MASKS: Final = ("probabilities", "overlays", "figures", "tables", "raw")


def find_images(
    path: Path, options: ReadOptions = DEFAULT_READING, *, channels: bool = True, skipped: Collection[Path] = ()
) -> Found:
    """Return a case for each image in a file or a folder tree, sorted by name. No voxel is read yet.

    Without `channels`, `a_0000` and `a_0001` are two cases. The folders in `skipped`, such as an output folder
    inside the input, are not entered.
    """
    return _find(path, options, masks=False, channels=channels, skipped=skipped)


def find_masks(path: Path, options: ReadOptions = DEFAULT_READING, *, skipped: Collection[Path] = ()) -> Found:
    """Return a case for each mask in a file or a folder tree, such as the output of `predict`."""
    skipped = [*skipped, *(path / name for name in _BESIDE_MASKS)]
    return _find(path, options, masks=True, channels=False, skipped=skipped)


def _find(root: Path, options: ReadOptions, *, masks: bool, channels: bool, skipped: Collection[Path]) -> Found:
    folders = defaultdict(list)
    for path in walk(root, skipped=skipped).files:
        if known_ending(path):
            folders[path.parent].append(path)
    found = [named for paths in folders.values() for named in name_files(paths, channels=channels)]
    if not found:
        raise NnsegError(f"{root}: it holds no {'mask' if masks else 'image'} that nnseg reads. Check the path.")
    uses = Counter(named.name for named in found)
    cases, failures = [], []
    for named in found:
        folder = named.paths[0].parent.relative_to(root).parts if uses[named.name] > 1 else ()
        name = "_".join([*folder, named.name])
        sources = tuple(VolumeFile(path, options) for path in named.paths)
        if named.problem:
            failures.append(Failure(name, named.problem))
        else:
            cases.append(Case(name=name, mask=sources[0]) if masks else Case(name=name, channels=sources))
    return Found(tuple(sorted(cases, key=lambda case: case.name)), tuple(failures))
