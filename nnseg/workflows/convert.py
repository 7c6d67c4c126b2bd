"""DICOM series, SEG and RTSTRUCT to NIfTI."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.finding import find_dicom
from nnseg.datasets.naming import counted, shortened, stem
from nnseg.datasets.numbering import agree_on_labels
from nnseg.imaging.dicom.masks import DicomMask
from nnseg.imaging.dicom.series import DicomSeries
from nnseg.imaging.grouping import grouped
from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_image, write_mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.structures import OverlapError
from nnseg.runtime.errors import Failure
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.outputs import supersede
from nnseg.runtime.parallel import attempt, run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.tables import Row, unescape_cell, write_csv

logger = logging.getLogger(__name__)

_TABLE: Final = "converted.csv"
_STRUCTURE: Final = re.compile(r"(?<=_mask)_\d+(_.*)?$")  # What `_structure_name` adds.
_COLUMNS: Final = ("case", "status", "message", "file", "modality", "series", "grid", "labels")


@dataclass(frozen=True, slots=True)
class Converted:
    files: tuple[Path, ...]
    table: Path
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]  # What was left out, and why.


def convert(
    source: str | Path,
    output: str | Path,
    *,
    images: str | Path | None = None,
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Converted:
    """Write one NIfTI for each DICOM volume under `source`, and one for each SEG or RTSTRUCT, on its series' grid.

    Structures that overlap get a file each, unless `options.structures` orders them. The masks' series are also
    looked for under `images`.
    """
    output = Path(output)
    scans, mask_files = find_dicom(Path(source), options)
    known = [*scans.cases, *(find_dicom(Path(images), options)[0].cases if images else ())]
    masks = agree_on_labels(_mask_cases(mask_files, known, options), one_data_set=False)
    for note in scans.notes + masks.notes:
        logger.info("%s", note)
    with exclusive_folder(output):
        cases = scans.cases + masks.cases
        _claim(output, cases)
        done, failed = run_cases(
            lambda case: _convert(case, output), cases, stage="converting", on_progress=on_progress
        )
        failures = (*scans.failures, *masks.failures, *failed)
        rows = [row for written in done for row in written]
        _record(
            [*rows, *({"case": each.case, "status": "failed", "message": each.message} for each in failures)], output
        )
    return Converted(
        tuple(output / str(row["file"]) for row in rows), output / _TABLE, failures, scans.notes + masks.notes
    )


def _mask_cases(paths: Sequence[Path], scans: Sequence[Case], options: ReadOptions) -> Found:
    """Name each mask after its series, where that is among `scans`."""
    names = {series: case.name for case in scans for series in case.channels if isinstance(series, DicomSeries)}
    named = []
    for path in paths:
        mask = DicomMask(path, options)
        series = attempt(stem(path), lambda: mask.nearest_series(list(names)))  # noqa: B023
        if isinstance(series, DicomSeries):
            named.append((f"{names[series]}_mask", replace(mask, series=series)))
        else:
            named.append((f"{stem(path)}_mask", mask))
    longer = [
        (shortened(f"{name}_{stem(mask.path)}") if len(same) > 1 and mask.series else name, mask)
        for name, same in grouped(named, lambda item: item[0]).items()
        for _, mask in same
    ]
    unique = list(counted([*names.values(), *(name for name, _ in longer)]))[len(names) :]
    return Found(tuple(Case(name=name, mask=mask) for name, (_, mask) in zip(unique, longer, strict=True)))


def _claim(output: Path, cases: Sequence[Case]) -> None:
    """List the cases as unfinished, so that a run that is killed leaves no table that vouches for their files."""
    names = {case.name for case in cases}
    listed = {row["file"] for row in _earlier_rows(output)}
    in_the_way = (
        path
        for path in output.glob("*.nii.gz")
        if path.name not in listed and {name := path.name.removesuffix(".nii.gz"), _STRUCTURE.sub("", name)} & names
    )
    supersede(output, in_the_way, because="no earlier run of convert lists them")
    _record([{"case": case.name, "status": "unfinished", "file": f"{case.name}.nii.gz"} for case in cases], output)


def _convert(case: Case, output: Path) -> list[Row]:
    rows = list(
        _write_masks(case.name, case.mask, output) if isinstance(case.mask, DicomMask) else _write_scan(case, output)
    )
    if rows[0]["message"]:
        logger.info("%s: %s", case.name, rows[0]["message"])
    return [{"case": case.name, "status": "ok", **row} for row in rows]


def _write_scan(case: Case, output: Path) -> Iterator[Row]:
    series, image, file = case.channels[0], case.read_image(), f"{case.name}.nii.gz"
    assert isinstance(series, DicomSeries)
    write_image(image, output / file)
    about = {"modality": series.modality, "series": series.number, "grid": str(image.grid)}
    yield {"file": file, "message": " ".join(image.notes), **about}


def _write_masks(name: str, source: DicomMask, output: Path) -> Iterator[Row]:
    masks: Iterable[tuple[str, Mask]]
    notes = (
        [] if source.series else ["Its series was not found, so its grid runs only from its first frame to its last."]
    )
    try:
        masks = [(name, source.read_mask())]
    except OverlapError:
        masks = ((_structure_name(name, mask), mask) for mask in source.read_each())
        notes.append("Its structures overlap, so each has a file of its own.")
    for file_name, mask in masks:
        write_mask(mask, output / f"{file_name}.nii.gz")
        labels = "; ".join(f"{number}: {label}" for number, label in mask.names.items())
        message = " ".join([*notes, *mask.notes])
        yield {"file": f"{file_name}.nii.gz", "message": message, "grid": str(mask.grid), "labels": labels}


def _structure_name(name: str, mask: Mask) -> str:
    ((number, label),) = mask.names.items()
    return shortened("_".join([name, str(number), *re.findall(r"[^\W_]+", label)]))


def _record(rows: Sequence[Row], output: Path) -> None:
    """Write the table. What an earlier run wrote for these cases, and this one did not, goes; other cases stay."""
    cases, files = {row["case"] for row in rows}, {row.get("file") for row in rows}
    untouched = {path.name for path in output.glob("*.nii.gz")} - files
    earlier = [row for row in _earlier_rows(output) if row["file"] in untouched]
    for row in earlier:
        if row["case"] in cases:
            (output / row["file"]).unlink(missing_ok=True)
    write_csv(output / _TABLE, [*(row for row in earlier if row["case"] not in cases), *rows], _COLUMNS)


def _earlier_rows(output: Path) -> list[dict[str, str]]:
    if not (output / _TABLE).is_file():
        return []
    with (output / _TABLE).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return [{key: unescape_cell(row.get(key) or "") for key in _COLUMNS} for row in csv.DictReader(file)]
