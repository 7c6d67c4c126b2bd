"""What `evaluate` does with predicted classes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.case_table import describe_rows
from nnseg.datasets.choosing import chosen_names
from nnseg.datasets.classes import open_classes
from nnseg.datasets.references import restricted
from nnseg.datasets.table import is_table, read_table
from nnseg.evaluation.classes.calls import positive_class
from nnseg.evaluation.classes.metrics import ClassScores, score_calls
from nnseg.evaluation.classes.pairing import Paired, match_names, pair_classes
from nnseg.evaluation.classes.predictions import Predictions, read_predictions
from nnseg.evaluation.classes.saving import EVERY_CASE, Grouped, save_scores
from nnseg.evaluation.intervals import ProportionMethod
from nnseg.imaging.options import ReadOptions
from nnseg.reports import classes as page
from nnseg.reports.evaluation import failure_section
from nnseg.reports.page import Items, Section, Text
from nnseg.runtime.errors import Failure, NnsegError, list_some

_MOST_GROUPS: Final = 100
_FEW_PATIENTS: Final = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassEvaluation:
    """`summary` is None where no prediction could be scored; nothing is written then."""

    cases: Sequence[Case]
    grouped: Grouped
    failures: tuple[Failure, ...]
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> ClassScores | None:
        return self.grouped.get(EVERY_CASE)

    @property
    def scored_count(self) -> int:
        return int(self.summary.calls.confusion()[:, :-1].sum()) if self.summary else 0

    def headlines(self) -> list[str]:
        return page.headlines(self.summary) if self.summary else []

    def caveats(self) -> list[str]:
        return list(self.notes)

    def save(self, folder: Path) -> None:
        save_scores(folder, self.cases, self.grouped, failures=self.failures, caveats=self.notes)

    def sections(self) -> list[Section]:
        sections = []
        if self.summary:
            caveats = [Text(note, is_caveat=True) for note in self.notes]
            sections.append(
                Section("Summary", [Items(self.headlines()), Text("Brackets hold 95% intervals."), *caveats])
            )
            sections += page.class_sections(self.summary)
            sections += [Section("Subgroups", [page.group_table(self.grouped)])] * (len(self.grouped) > 1)
            sections.append(Section("Methods", [Text(paragraph) for paragraph in page.METHODS]))
        return sections + [failure_section(self.failures)] * bool(self.failures)


def evaluate_classes(
    predictions: Path,
    references: Path,
    *,
    table: Path | None,
    cohorts: Sequence[str],
    cases: Collection[str] | None,
    only_predicted: bool,
    positive: str | None,
    intervals: ProportionMethod,
    options: ReadOptions,
) -> ClassEvaluation:
    """Score the table `predictions`, and write nothing. The options are those of `evaluate`."""
    predicted = read_predictions(predictions)
    found = _open_references(references, table, options)
    known = [*(case.name for case in found.cases), *(failure.case for failure in found.failures)]
    matched = match_names(predicted.rows, known)
    if (
        chosen := chosen_names(found, cases, cohorts, references if is_table(references) and not table else None)
    ) is not None:
        found = restricted(found, chosen)
    else:
        found = _with_unreferenced(found, predicted, set(matched.values()), is_listed=is_table(references))
    if not any(case.name in matched for case in found.cases):
        raise _unlike(predictions, predicted.rows, (case.name for case in found.cases))
    if only_predicted and (skipped := [case.name for case in found.cases if case.name not in matched]):
        note = f"On request, {len(skipped)} cases with no prediction are left out: {list_some(skipped)}."
        found = Found(restricted(found, matched).cases, found.failures, (*found.notes, note))
    paired = pair_classes(predicted, matched, found.cases)
    is_scored = len(paired.failures) < len(paired.cases)
    return ClassEvaluation(
        cases=paired.cases,
        grouped=dict(_score_groups(paired, positive, intervals)) if is_scored else {},
        failures=(*paired.failures, *found.failures),
        notes=(*found.notes, *paired.notes, *_caveats(paired, found.failures)),
    )


def _open_references(path: Path, table: Path | None, options: ReadOptions) -> Found:
    found = open_classes(path, options, needs_images=False).found
    blank = f"{path}: its class is blank. Fill it in, or drop the row."
    outcomes = [case if case.class_name else Failure(case.name, blank) for case in found.cases]
    found = Found.of([*outcomes, *found.failures], found.notes)
    if not found.cases:
        cause = found.failures[0].message if found.failures else "Give a folder for each class, or a table."
        raise NnsegError(f"{path}: it gives no case a class. {cause}")
    return _described(found, table) if table else found


def _described(found: Found, table: Path) -> Found:
    described = describe_rows(read_table(table, needed=["case"]), date_order=None, dated=False)
    rows, names = {row.name: row for row in described}, [case.name for case in found.cases]
    if not (matched := match_names(rows, names)):
        raise _unlike(table, rows, names)
    cases = tuple(_told(case, rows[matched[case.name]]) if case.name in matched else case for case in found.cases)
    unlisted = [name for name in names if name not in matched]
    notes = (f"{table.name} does not list {list_some(unlisted)}.",) if unlisted else ()
    return Found(cases, found.failures, found.notes + notes)


def _told(case: Case, row: Case) -> Case:
    return replace(case, **{name: value for name in ("patient", "cohort", "site") if (value := getattr(row, name))})


def _unlike(table: Path, listed: Iterable[str], known: Iterable[str]) -> NnsegError:
    return NnsegError(
        f"{table}: none of its cases ({list_some(listed, 3)}) is among the references ({list_some(known, 3)}). "
        "Name the cases alike in both."
    )


def _with_unreferenced(found: Found, predicted: Predictions, used: Collection[str], *, is_listed: bool) -> Found:
    others = [name for name in predicted.rows if name not in used]
    if others and is_listed:
        note = f"The table does not list these predictions, so they are left out: {list_some(others)}."
        return replace(found, notes=(*found.notes, note))
    cure = "it has a prediction but no reference of its own. Put its picture in the folder of its class."
    return replace(found, failures=(*found.failures, *(Failure(name, cure) for name in others)))


def _score_groups(
    paired: Paired, positive: str | None, intervals: ProportionMethod
) -> Iterator[tuple[tuple[str, str], ClassScores]]:
    leading = positive_class(paired.calls.classes, positive)
    yield EVERY_CASE, score_calls(paired.calls, leading, intervals)
    for by in ("cohort", "site"):
        keys = [getattr(case, by) or "unknown" for case in paired.cases]
        for name in sorted(set(keys)) if 1 < len(set(keys)) <= _MOST_GROUPS else ():
            yield (by, name), score_calls(paired.calls.subset([key == name for key in keys]), leading, intervals)


def _caveats(paired: Paired, unreferenced: Sequence[Failure]) -> Iterator[str]:
    if unreferenced:
        names = list_some(failure.case for failure in unreferenced)
        yield f"These cases have no usable reference, and are in no figure: {names}."
    if unknown := sum(not case.patient for case in paired.cases):
        yield (
            f"{unknown} case(s) have no patient, so each counts as independent. If some are slices of one scan, the "
            "intervals are too narrow. Give a table with a 'patient' column, with --cases."
        )
    if paired.calls.patient_count < _FEW_PATIENTS:
        yield f"The scores rest on {paired.calls.patient_count} patient(s), too few for trustworthy intervals."
