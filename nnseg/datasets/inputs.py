"""What commands take as scans and as reference masks."""

from collections.abc import Collection
from pathlib import Path

from nnseg.datasets.case import Found
from nnseg.datasets.case_table import read_cases
from nnseg.datasets.finding import find_images, find_masks
from nnseg.datasets.layouts import mask_folders, open_dataset
from nnseg.datasets.table import is_table, read_table
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.runtime.errors import Failure


def open_scans(
    path: Path,
    options: ReadOptions = DEFAULT_READING,
    *,
    channels: bool = True,
    pictures: bool = False,
    skipped: Collection[Path] = (),
) -> Found:
    """Return the scans in a case table, or those that `find_images` finds."""
    if is_table(path):
        return read_cases(read_table(path, needed=["case"]), options, needs="images")
    return find_images(path, options, channels=channels, pictures=pictures, skipped=[*skipped, *mask_folders(path)])


def open_references(path: Path, options: ReadOptions = DEFAULT_READING, *, skipped: Collection[Path] = ()) -> Found:
    """Return the masks in a case table, a data set, a file or a folder tree. A table's row may have only a status."""
    if not is_table(path):
        return open_dataset(path, options).found if mask_folders(path) else find_masks(path, options, skipped=skipped)
    found = read_cases(read_table(path, needed=["case"]), options, needs="masks")
    cure = "it has neither a mask nor a status. Give its mask, or the status 'negative'."
    outcomes = [case if case.mask or case.status else Failure(case.name, f"{path}: {cure}") for case in found.cases]
    return Found.of([*outcomes, *found.failures], found.notes)
