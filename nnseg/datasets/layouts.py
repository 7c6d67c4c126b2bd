"""Recognising how a data set is laid out, and pairing its images with their masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.case_table import channel_columns, describe_cases, read_cases, resolve_path
from nnseg.datasets.cells import DateOrder
from nnseg.datasets.colouring import agree_on_colours
from nnseg.datasets.dataset_json import declared_channels, declared_ignore_label, declared_labels
from nnseg.datasets.finding import case_name, find_images, find_masks
from nnseg.datasets.labels import Label
from nnseg.datasets.nesting import named_after_series
from nnseg.datasets.numbering import agree_on_labels
from nnseg.datasets.table import Table, is_table, read_table
from nnseg.imaging.opening import open_images, open_mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.parallel import attempt
from nnseg.runtime.stored import read_json

TABLE_LAYOUT: Final = "a case table"

_IMAGE_FOLDERS: Final = ("imagestr", "images")
_TABLES_BESIDE: Final = ("cases.csv", "cases.xlsx")
_MASK_FOLDERS: Final = ("labelstr", "masks", "labels")


@dataclass(frozen=True, slots=True)
class Dataset:
    """`channel_names` and `labels` are empty where the data set does not declare them."""

    path: Path
    layout: str
    found: Found
    channel_names: tuple[str, ...] = ()
    labels: tuple[Label, ...] = ()
    ignore_label: int | None = None


def open_dataset(
    path: Path, options: ReadOptions = DEFAULT_READING, *, date_order: DateOrder | None = None, dated: bool = False
) -> Dataset:
    """List a data set's cases, sorted by name. No voxel is read yet. If `dated`, a table's dates must be readable."""
    if not path.exists():
        raise NnsegError(f"{path}: there is no such file or folder. Check the path.")
    if is_table(path):
        table = read_table(path, needed=["case"])
        found = read_cases(table, options, needs="both", date_order=date_order, dated=dated)
        names = tuple(channel_columns(table).values())
        dataset = Dataset(path, TABLE_LAYOUT, found, names if any(names) else ())
    else:
        dataset = _open_folder(path.parent if path.name == "dataset.json" else path, options)
        if beside := table_beside(dataset.path):
            dataset = replace(dataset, found=describe_cases(dataset.found, beside, date_order=date_order, dated=dated))
    cases = tuple(sorted(dataset.found.cases, key=lambda case: case.name))
    return replace(dataset, found=replace(dataset.found, cases=cases))


def table_beside(folder: Path) -> Table | None:
    """Folds that ignored a table of patients lying right beside the folders would leak."""
    present = [folder / name for name in _TABLES_BESIDE if (folder / name).is_file()]
    return read_table(present[0], needed=["case"]) if present else None


def mask_folders(path: Path) -> list[Path]:
    """Return a data set's folders of masks, and none for any other path."""
    # nnU-Net also leaves a dataset.json beside its predictions, so the sub-folders decide.
    return _subfolders(path, [*_MASK_FOLDERS, "labelsts"]) if _subfolders(path, _IMAGE_FOLDERS) else []


def _subfolders(path: Path, names: Sequence[str]) -> list[Path]:
    present = {child.name.lower(): child for child in path.iterdir()} if path.is_dir() else {}
    return [present[name] for name in names if name in present and present[name].is_dir()]


def _open_folder(folder: Path, options: ReadOptions) -> Dataset:
    description = folder / "dataset.json"
    if not description.is_file():
        return Dataset(folder, "a folder of images and masks", _pair_folders(folder, options))
    declared = read_json(description, cure="Correct it, or remove it.")
    if not isinstance(declared, dict):
        raise NnsegError(f"{description}: it holds no named entries. Correct it, or remove it.")
    channels, labels = declared_channels(declared, description), declared_labels(declared, description)
    listed = _listed_paths(declared, description)
    found = _pair_listed(listed, folder, options) if listed else _pair_folders(folder, options)
    found = agree_on_colours(found, labels)
    if (folder / "splits_final.json").exists():
        note = f"{folder / 'splits_final.json'} is used only if you copy it into the project as splits.json."
        found = replace(found, notes=(*found.notes, note))
    layout = "a Decathlon folder" if "training" in declared else "an nnU-Net folder"
    return Dataset(folder, layout, found, channels, labels, declared_ignore_label(declared, description))


def _pair_folders(folder: Path, options: ReadOptions) -> Found:
    image_folder, mask_folder = _the_folders(folder)
    images, masks = find_images(image_folder, options), find_masks(mask_folder, options)
    mask_names = {case.name for case in masks.cases}
    if images.failures or any(len(case.channels) > 1 and case.name not in mask_names for case in images.cases):
        # scan_0000 and scan_0001 are two cases, not two channels, if each has a mask.
        readings = (images, find_images(image_folder, options, channels=False))
        images = max(readings, key=lambda found: sum(case.name in mask_names for case in found.cases))
    unused = {case.name: case.mask for case in named_after_series(masks, images).cases if case.mask}
    failures = {failure.case: failure.message for failure in (*masks.failures, *images.failures)}
    cases = []
    for case in images.cases:
        if case.name not in unused:
            cause = f"{case.channels[0].path}: {mask_folder} has no mask called {case.name}."
            failures.setdefault(case.name, f"{cause} Add it (an empty one if it is negative), or remove the image.")
        elif case.name not in failures:
            cases.append(replace(case, mask=unused.pop(case.name)))
    for name, mask in unused.items():
        cause = f"{mask.path}: {image_folder} has no image called {name}."
        failures.setdefault(name, f"{cause} Add it, or remove the mask.")
    return Found.of([*cases, *starmap(Failure, failures.items())], images.notes + masks.notes)


def _the_folders(folder: Path) -> tuple[Path, Path]:
    images, masks = _subfolders(folder, _IMAGE_FOLDERS), _subfolders(folder, _MASK_FOLDERS)
    if not images or not masks:
        tables = sorted(path.name for path in folder.iterdir() if is_table(path)) if folder.is_dir() else []
        hint = f" If {list_some(tables, most=3)} is a case table, give that file." if tables else ""
        raise NnsegError(
            f"{folder}: it is no data set. Give a folder with images/ and masks/, an nnU-Net or Decathlon folder "
            "with imagesTr/ and labelsTr/, a folder with a sub-folder of pictures for each of two or more classes, "
            f"or a case table (CSV or XLSX).{hint}"
        )
    if len(masks) > 1 and masks[0].name.lower() == "masks":
        raise NnsegError(f"{folder}: it has both {masks[0].name}/ and {masks[1].name}/. Rename the one not to use.")
    return images[0], masks[0]


def _listed_paths(declared: Mapping[str, Any], description: Path) -> list[tuple[str, list[Path], Path]]:
    """Return each case's name, images and mask, where the file lists them."""
    try:
        if "dataset" in declared and isinstance(declared["dataset"], dict):
            entries = [(name, entry["images"], entry["label"]) for name, entry in declared["dataset"].items()]
        else:
            entries = [("", entry["image"], entry["label"]) for entry in declared.get("training") or ()]
        listed = []
        for name, images, mask in entries:
            texts = [images] if isinstance(images, str) else images
            paths = [resolve_path(text, description.parent) for text in texts]
            listed.append((Path(name).name or case_name(paths[0]), paths, resolve_path(mask, description.parent)))
    except (AttributeError, IndexError, KeyError, TypeError):
        raise NnsegError(f'{description}: a listed case lacks the path of its "image" or "label". Add it.') from None
    names = sorted(name for name, _, _ in listed)
    if repeated := {name for name, following in pairwise(names) if name == following}:
        raise NnsegError(f"{description}: it lists {list_some(sorted(repeated))} more than once. Keep one entry each.")
    return listed


def _pair_listed(listed: Sequence[tuple[str, list[Path], Path]], folder: Path, options: ReadOptions) -> Found:
    folders = _subfolders(folder, ["imagestr"])
    present = {case.name: case for case in find_images(folders[0], options).cases} if folders else {}

    def opened(name: str, images: list[Path], mask: Path) -> Case:
        numbered = name in present and not images[0].exists()  # nnU-Net v1 lists a.nii.gz for a_0000.nii.gz.
        for path in [mask] if numbered else [*images, mask]:
            if not path.exists():
                raise NnsegError(f"{path}: dataset.json lists it, but it does not exist. Add it, or remove the entry.")
        channels = present[name].channels if numbered else sum((open_images(path, options) for path in images), ())
        return Case(name=name, channels=channels, mask=open_mask(mask, options, channels[0]))

    outcomes = [attempt(entry[0], partial(opened, *entry)) for entry in listed]
    names, paths = {name for name, _, _ in listed}, {path for _, images, _ in listed for path in images}
    for name, case in present.items():
        if name not in names and case.channels[0].path not in paths:
            cause = f"{case.channels[0].path}: dataset.json does not list it. List it there, or move it elsewhere."
            outcomes.append(Failure(name, cause))
    return agree_on_labels(Found.of(outcomes))
