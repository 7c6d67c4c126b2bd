"""Finding the images or the masks under a path, and naming their cases."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.naming import case_name, describe_clash, folder_name, name_files, name_masks, name_series, shortened
from nnseg.datasets.numbering import agree_on_labels
from nnseg.imaging.dicom.masks import DicomMask
from nnseg.imaging.dicom.scanning import Scan, describe_left_out, scan
from nnseg.imaging.grouping import grouped
from nnseg.imaging.io import is_picture, known_ending
from nnseg.imaging.opening import disc_folder, nothing_found
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.sources import ImageSource, MaskSource, VolumeFile
from nnseg.imaging.walking import Tree, walk
from nnseg.runtime.errors import Failure

__all__ = ["case_name", "find_dicom", "find_images", "find_masks"]

_BESIDE_MASKS: Final = ("probabilities", "overlays", "figures", "tables", "raw")
_UNREAD_SCANS: Final = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar", ".hdr", ".img", ".mgz", ".mnc", ".par", ".rec")


@dataclass(frozen=True, slots=True)
class _Entry:
    """`longer_name` serves if another entry has the same `name`."""

    name: str
    longer_name: str
    path: Path
    channels: tuple[ImageSource, ...] = ()
    mask: MaskSource | None = None
    problem: str = ""


def find_images(
    path: Path,
    options: ReadOptions = DEFAULT_READING,
    *,
    channels: bool = True,
    pictures: bool = False,
    skipped: Collection[Path] = (),
) -> Found:
    """Return a case for each image in a file or a folder tree, sorted by name. No voxel is read yet.

    Without `channels`, `a_0000` and `a_0001` are two cases. The folders in `skipped`, such as an output folder
    inside the input, are not entered. Pictures that lie among scans are left out, unless `pictures` are wanted.
    """
    root, tree, dicom = _survey(path, options, skipped)
    files, junk = _sort_files(tree, dicom, pictures=pictures)
    entries = [*_volume_files(root, files, options, channels=channels), *_series(root, dicom)]
    masks = [(file, "a mask, not an image") for file in dicom.masks]
    return _found(root, "image", [*entries, *_broken(root, tree, dicom)], _notes(dicom, masks + junk))


def find_masks(path: Path, options: ReadOptions = DEFAULT_READING, *, skipped: Collection[Path] = ()) -> Found:
    """Return a case for each mask in a file or a folder tree, such as the output of `predict`."""
    root, tree, dicom = _survey(path, options, [*skipped, *(path / name for name in _BESIDE_MASKS)])
    files, junk = _sort_files(tree, dicom, pictures=False)
    entries = [*_volume_files(root, files, options, masks=True), *_dicom_masks(root, dicom, options)]
    images = [(series.path, "an image, not a mask") for series in dicom.series]
    return agree_on_labels(_found(root, "mask", [*entries, *_broken(root, tree, dicom)], _notes(dicom, images + junk)))


def find_dicom(path: Path, options: ReadOptions = DEFAULT_READING) -> tuple[Found, tuple[Path, ...]]:
    """Return a case for each DICOM volume, even one that will fail to read, and the SEG and RTSTRUCT files."""
    root, tree, dicom = _survey(path, options, ())
    entries = [*(replace(entry, problem="") for entry in _series(root, dicom)), *_broken(root, tree, dicom)]
    if dicom.masks and not entries:
        return Found((), (), _notes(dicom)), dicom.masks
    return _found(root, "DICOM series or mask", entries, _notes(dicom)), dicom.masks


def _survey(path: Path, options: ReadOptions, skipped: Collection[Path]) -> tuple[Path, Tree, Scan]:
    root = disc_folder(path)
    tree = walk(root, skipped=skipped)
    return root, tree, scan((file for file in tree.files if not known_ending(file)), options)


def _sort_files(tree: Tree, dicom: Scan, *, pictures: bool) -> tuple[list[Path], list[tuple[Path, str]]]:
    """Return the files that are cases, and the pictures that are not: screenshots and figures beside scans."""
    known = [file for file in tree.files if known_ending(file)]
    volumes = [file for file in known if not is_picture(file)]
    if pictures or not (volumes or dicom.series or dicom.masks):
        return known, []
    return volumes, [(file, "a picture among scans") for file in known if is_picture(file)]


def _volume_files(
    root: Path, files: Sequence[Path], options: ReadOptions, *, channels: bool = False, masks: bool = False
) -> Iterator[_Entry]:
    for folder, paths in grouped(files, lambda path: path.parent).items():
        for named in name_files(paths, channels=channels):
            sources = tuple(VolumeFile(path, options) for path in named.paths)
            longer = folder_name(folder, root, named.name)
            channel_sources, mask = ((), sources[0]) if masks else (sources, None)
            yield _Entry(named.name, longer, named.paths[0], channel_sources, mask, named.problem)


def _series(root: Path, dicom: Scan) -> Iterator[_Entry]:
    for name, series in name_series(dicom.series, root):
        yield _Entry(name, f"{name}_dicom", series.path, channels=(series,), problem=series.problem)


def _dicom_masks(root: Path, dicom: Scan, options: ReadOptions) -> Iterator[_Entry]:
    for name, path in name_masks(dicom.masks, root):
        longer = folder_name(path.parent, root, case_name(path))
        yield _Entry(name, longer, path, mask=DicomMask(path, options))


def _broken(root: Path, tree: Tree, dicom: Scan) -> Iterator[_Entry]:
    for path, message in (*dicom.broken, *tree.unreadable):
        name = folder_name(path.parent, root, case_name(path))
        yield _Entry(name, name, path, problem=message)


def _notes(dicom: Scan, left_out: Iterable[tuple[Path, str]] = ()) -> tuple[str, ...]:
    what = "an archive to unpack, or a format that nnseg does not read"
    unread = [(path, what) for path in dicom.others if path.suffix.lower() in _UNREAD_SCANS]
    return dicom.notes + describe_left_out([*left_out, *unread])


def _found(root: Path, what: str, entries: Sequence[_Entry], notes: tuple[str, ...]) -> Found:
    if not entries:
        raise nothing_found(root, what, list(notes))
    uses = Counter(entry.name for entry in entries)
    named = grouped(entries, lambda entry: shortened(entry.name if uses[entry.name] == 1 else entry.longer_name))
    cases, failures = [], []
    for name, (entry, *others) in sorted(named.items()):
        if others:
            failures.append(Failure(name, describe_clash(name, [each.path for each in (entry, *others)])))
        elif entry.problem:
            failures.append(Failure(name, entry.problem))
        else:
            cases.append(Case(name=name, channels=entry.channels, mask=entry.mask))
    return Found(tuple(cases), tuple(failures), notes)
