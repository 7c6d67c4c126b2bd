"""What `compare` takes in: a user's table of calls, or the tables that `evaluate` wrote for several models."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from nnseg.datasets.case_table import patient_column
from nnseg.datasets.cells import CellError, is_blank, parse_yes_no
from nnseg.datasets.cohorts import cohort_name
from nnseg.datasets.table import Table, column_key, read_table
from nnseg.evaluation.paired import Outline, Outlines
from nnseg.evaluation.readers import Calls, Readings
from nnseg.imaging.units import MILLIMETRES, Units
from nnseg.runtime.errors import NnsegError, list_some

MOST_READERS: Final = 200

_CASE_SPELLINGS: Final = ("case", "case_id", "caseid", "case_name", "case_number", "case_no")
_VOLUME_TOLERANCE: Final = 1e-3


@dataclass(frozen=True, slots=True)
class Inputs:
    """`notes` says what was taken, and `caveats` what was left out."""

    readings: Readings
    notes: tuple[str, ...]
    caveats: tuple[str, ...] = ()
    outlines: Mapping[str, Outlines] = field(default_factory=dict)
    units: Units = MILLIMETRES


def read_calls(path: Path, *, truth: str | None, readers: Sequence[str] = (), cohorts: Sequence[str] = ()) -> Inputs:
    """Every yes/no column but the truth is a reader, unless `readers` names them."""
    table = read_table(path, needed=[truth, *readers] if truth else [])
    if not truth:
        columns = list_some(table.columns, most=20)
        raise NnsegError(f"{path}: name the column that holds the truth with --truth. Its columns are {columns}.")
    case_column = _case_column(table)
    if case_column:
        table.require_unique(case_column)
    table, truth = _in_cohorts(table, cohorts), table.require(truth)
    truths = table.yes_no(truth)
    if all(each is None for each in truths):
        raise NnsegError(f"{path}: column '{truth}' is blank throughout. Name the column of true answers with --truth.")
    named = list(dict.fromkeys(map(table.require, readers)))
    taken, caveats = (
        (named, []) if named else _find_readers(table, truths, but={truth, case_column, patient_column(table)})
    )
    _require_readers(taken, truth, path)
    readings = Readings(truths, {reader: table.yes_no(reader) for reader in taken}, _patients(table))
    return Inputs(readings, (f"The truth is '{truth}'. The readers are {', '.join(taken)}.",), tuple(caveats))


def read_evaluations(folders: Mapping[str, Path], *, cohorts: Sequence[str] = ()) -> Inputs:
    """Take each model's calls and scores on the cases that every evaluation holds."""
    calls = {name: _in_cohorts(_evaluation_table(folder, "calls.csv"), cohorts) for name, folder in folders.items()}
    names = [set(table.texts("case")) for table in calls.values()]
    shared, unshared = set.intersection(*names), sorted(set.union(*names) - set.intersection(*names))
    if not shared:
        raise NnsegError(f"{list_some(folders.values())} have no case in common. Evaluate all on the same cases.")
    calls = {name: _of_cases(table, shared) for name, table in calls.items()}
    scores = {name: _of_cases(_evaluation_table(folder, "cases.csv"), shared) for name, folder in folders.items()}
    _require_same_references(list(calls.values()), list(scores.values()))
    first = next(iter(calls.values()))
    answers = {name: table.yes_no("call") for name, table in calls.items()}
    caveat = f"{len(unshared)} case(s) are not in every evaluation, and are left out: {list_some(unshared)}."
    return Inputs(
        Readings(first.yes_no("truth"), answers, _patients(first)),
        (f"The models are {', '.join(folders)}, on the {len(shared)} cases that all were evaluated on.",),
        (caveat,) if unshared else (),
        {name: _outlines(table) for name, table in scores.items()},
        _units(next(iter(scores.values()))),
    )


def _case_column(table: Table) -> str | None:
    """A first column such as `id` names the cases too, unless it names patients, who may have several."""
    first = table.columns[0]
    is_named = column_key(first) in ("id", "name", "scan", "study", "exam", "accession")
    return next(filter(None, map(table.find, _CASE_SPELLINGS)), first if is_named else None)


def _kept(table: Table, positions: Sequence[int]) -> Table:
    rows, lines = tuple(table.rows[at] for at in positions), tuple(table.lines[at] for at in positions)
    return replace(table, rows=rows, lines=lines)


def _in_cohorts(table: Table, cohorts: Sequence[str]) -> Table:
    if not cohorts:
        return table
    keys = [cohort_name(text).casefold() for text in table.texts("cohort")]
    wanted = {cohort_name(cohort).casefold(): cohort for cohort in cohorts}
    if unknown := [cohort for key, cohort in wanted.items() if key not in keys]:
        known = list_some(sorted(set(table.texts("cohort")) - {""}))
        raise NnsegError(f"{table.path}: no case is in the cohort {list_some(unknown)}. Choose among {known}.")
    return _kept(table, [at for at, key in enumerate(keys) if key in wanted])


def _of_cases(table: Table, cases: set[str]) -> Table:
    names = table.texts("case")
    return _kept(table, sorted((at for at, name in enumerate(names) if name in cases), key=names.__getitem__))


def _patients(table: Table) -> list[str]:
    column = patient_column(table)
    given = table.texts(column) if column else [""] * len(table.rows)
    return [f"patient {text.casefold()}" if text else f"row {at}" for at, text in enumerate(given)]


def _find_readers(table: Table, truths: Calls, *, but: set[str | None]) -> tuple[list[str], list[str]]:
    readers, caveats = [], []
    for column in (column for column in table.columns if column not in but):
        texts = table.texts(column)
        distinct = list(dict.fromkeys(texts))
        try:
            if any(call is not None for call in parse_yes_no(distinct)):
                readers.append(column)
        except CellError as error:
            if _is_mostly_yes_no(texts):
                index = texts.index(distinct[error.index])
                place = f"{table.place(index)}, column '{column}': '{texts[index]}'"
                # Counts such as 0, 1, 2 are no calls. A stray word, or a row of totals, would drop a true reader.
                if not texts[index].isdecimal() or truths[index] is None:
                    raise NnsegError(f"{place} {error} If this is no reader, name them with --readers.") from None
                caveats.append(f"{place} is neither yes nor no, so this column is not taken as a reader.")
    return readers, caveats


def _is_mostly_yes_no(texts: Sequence[str]) -> bool:
    def is_code(text: str) -> bool:
        try:
            return parse_yes_no([text]) != [None]
        except CellError:
            return False

    given = [text for text in texts if not is_blank(text)]
    # F and M for sex, or N and S, are letters of another code.
    codes = [text.casefold() for text in given if is_code(text)]
    return len(codes) > len(given) / 2 and (len(set(codes)) > 1 or len(codes[0]) > 1)


def _require_readers(readers: Sequence[str], truth: str, path: Path) -> None:
    if truth in readers:
        raise NnsegError(f"{path}: '{truth}' is the truth, and cannot be a reader too. Leave it out of --readers.")
    if not readers:
        raise NnsegError(f"{path}: no column but '{truth}' holds yes or no. Add one such column for each reader.")
    if len(readers) > MOST_READERS:
        raise NnsegError(
            f"{path}: {len(readers):,} readers is past the limit of {MOST_READERS}. Choose with --readers."
        )


def _evaluation_table(folder: Path, name: str) -> Table:
    if not (folder / name).is_file():
        raise NnsegError(
            f"{folder}: it has no {name}. Give one table of calls, or folders that `nnseg evaluate` wrote."
        )
    return read_table(folder / name, needed=["case"])


def _units(table: Table) -> Units:
    return Units(in_pixels=not table.find("hd95_mm") and bool(table.find("hd95_px")))


def _reference_volumes_mm3(table: Table) -> dict[tuple[str, str], float]:
    keys = zip(table.texts("case"), table.texts("label"), strict=True)
    volumes = table.numbers(_units(table).column("reference_volume_mm3"))
    return {key: volume for key, volume in zip(keys, volumes, strict=True) if volume}


def _require_same_references(calls: Sequence[Table], scores: Sequence[Table]) -> None:
    volumes = [_reference_volumes_mm3(table) for table in scores]
    for table, own in zip(calls[1:], volumes[1:], strict=True):
        truths = zip(table.texts("case"), table.yes_no("truth"), calls[0].yes_no("truth"), strict=True)
        differing = {case for case, one, other in truths if one != other} | {
            key[0]
            for key in own.keys() & volumes[0].keys()
            if not math.isclose(own[key], volumes[0][key], rel_tol=_VOLUME_TOLERANCE)
        }
        if differing:
            raise NnsegError(
                f"{table.path.parent} and {calls[0].path.parent} have different references for "
                f"{list_some(sorted(differing))}. Evaluate every model against the same references."
            )


def _outlines(table: Table) -> Outlines:
    hd95, diagonal = map(_units(table).column, ("hd95_mm", "diagonal_mm"))
    hd95 = table.require(hd95)
    rows = tuple({**row, hd95: row[table.require(diagonal)]} if row[hd95] == "inf" else row for row in table.rows)
    table = replace(table, rows=rows)
    outlines: dict[str, dict[str, Outline]] = defaultdict(dict)
    columns = (*map(table.texts, ("case", "label", "outcome")), _patients(table))
    for case, label, outcome, patient, dice, hd95_mm in zip(*columns, *map(table.numbers, ("dice", hd95)), strict=True):
        if outcome in ("true_positive", "false_negative"):
            is_found = outcome == "true_positive"
            outlines[label][case] = Outline(patient=patient, is_found=is_found, dice=dice, hd95_mm=hd95_mm)
    return outlines
