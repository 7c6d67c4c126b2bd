"""Pairing predicted classes with true ones, by the cases' names."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.datasets.case import Case
from nnseg.datasets.naming import case_name
from nnseg.datasets.subjects import subject_of
from nnseg.evaluation.classes.calls import NO_CALL, Calls
from nnseg.evaluation.classes.predictions import Prediction, Predictions, class_key
from nnseg.runtime.errors import Failure, NnsegError, list_some

_MOST_CLASSES: Final = 1_000


@dataclass(frozen=True, slots=True)
class Paired:
    """`calls` follows the order of `cases`. Each of `failures` is one of them, with no call."""

    cases: Sequence[Case]
    calls: Calls
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]


def match_names(predicted: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map known names to predicted ones: equal, or else alone in being equal but for leading folders and an ending.

    >>> match_names(["a.png", "set/cat/b", "c", "cat/d"], ["cat/a", "cat/b", "cat/c", "dog/c", "dog/d"])
    {'cat/a': 'a.png', 'cat/b': 'set/cat/b'}
    """
    matched = {name: name for name in known if name in predicted}
    whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
    ending_in: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in (name for name in predicted if name not in matched):
        tails = _tails(name)
        whole[tails[0]].append(name)
        for tail in tails:
            ending_in[tail].append(name)
    sole = {}
    for name in (name for name in known if name not in matched):
        full, *shorter = _tails(name)
        lots = [lot for lot in (ending_in.get(full), *map(whole.get, shorter)) if lot]
        if sum(map(len, lots)) == 1:
            sole[name] = lots[0][0]
    claims = Counter(sole.values())
    return matched | {name: other for name, other in sole.items() if claims[other] == 1}


def pair_classes(predictions: Predictions, matched: Mapping[str, str], cases: Sequence[Case]) -> Paired:
    cure = "Predict it, or add --only-predicted to leave out such cases. It counts as wrong."
    missing = Prediction(problem=f"{predictions.path} has no row that is this case's alone. {cure}")
    rows = [predictions.rows[matched[case.name]] if case.name in matched else missing for case in cases]
    cases = [replace(case, patient=case.patient or row.patient or None) for case, row in zip(cases, rows, strict=True)]
    true_names = [case.class_name or "" for case in cases]
    classes = _all_classes(predictions, true_names, [row.predicted for row in rows if not row.problem])
    place = {class_key(name): index for index, name in enumerate(classes)}
    calls = Calls(
        classes=classes,
        truth=np.array([place[class_key(name)] for name in true_names]),
        predicted=np.array([NO_CALL if row.problem else place[class_key(row.predicted)] for row in rows]),
        patients=list(map(subject_of, cases)),
        probabilities=_probabilities(predictions, rows, place) if predictions.classes else None,
    )
    failures = [Failure(case.name, row.problem) for case, row in zip(cases, rows, strict=True) if row.problem]
    return Paired(cases, calls, tuple(failures), _notes(predictions, calls))


def _tails(name: str) -> list[tuple[str, ...]]:
    *folders, last = unicodedata.normalize("NFC", name).replace("\\", "/").casefold().split("/")
    parts = (*folders, case_name(Path(last)))
    return [parts[start:] for start in range(len(parts))]


def _all_classes(predictions: Predictions, true: Iterable[str], called: Iterable[str]) -> tuple[str, ...]:
    """The references' spelling of a class wins."""
    of_truth = {class_key(name): name for name in sorted(set(true), reverse=True)}
    of_model = {class_key(name): name for name in (*sorted(set(called)), *predictions.classes)}
    if of_model and of_model.keys().isdisjoint(of_truth):
        raise NnsegError(
            f"{predictions.path}: its classes are {list_some(sorted(of_model.values()))}, but those of the references "
            f"are {list_some(sorted(of_truth.values()))}. Name the classes alike in both."
        )
    classes = sorted(
        (of_model | of_truth).values(), key=lambda name: (not name.isdigit() or len(name), name.casefold())
    )
    if len(classes) > _MOST_CLASSES:
        raise NnsegError(
            f"{predictions.path}: with the references it names {len(classes):,} classes, past the limit of "
            f"{_MOST_CLASSES:,}. Check that the columns 'class' and 'predicted' hold classes."
        )
    return tuple(classes)


def _probabilities(predictions: Predictions, rows: Sequence[Prediction], place: Mapping[str, int]) -> NDArray:
    columns = [place[class_key(name)] for name in predictions.classes]
    if len(set(columns)) < len(columns) or (len(columns) == 1 and len(place) != 2):
        raise NnsegError(
            f"{predictions.path}: it has probabilities of {list_some(predictions.classes)}. "
            "Give one column of them for each class, or none."
        )
    given = np.array([row.probabilities or [np.nan] * len(columns) for row in rows])
    if len(columns) == 1:
        given, columns = np.hstack([given, 1 - given]), [columns[0], 1 - columns[0]]
    probabilities = np.zeros((len(rows), len(place)))
    probabilities[:, columns] = given
    probabilities[np.isnan(given[:, 0])] = np.nan
    return probabilities


def _notes(predictions: Predictions, calls: Calls) -> tuple[str, ...]:
    counts, notes = calls.confusion(), []
    offered = set(map(class_key, predictions.classes))
    if absent := [name for name, row in zip(calls.classes, counts, strict=True) if not row.any()]:
        notes.append(f"No reference is of the class {list_some(absent)}, so the means over classes leave it out.")
    if len(offered) > 1 and (unknown := [name for name in calls.classes if class_key(name) not in offered]):
        notes.append(f"The predictions give no probability to the class {list_some(unknown)}. Check its spelling.")
    answered = int(counts[:, :-1].sum())
    scored = len(given[0]) if (given := calls.with_probabilities()) else 0
    if scored < answered:
        notes.append(f"{answered - scored} call(s) have no probabilities, and are in no ROC or calibration figure.")
    if answered < len(calls):
        notes.append(f"{len(calls) - answered} case(s) failed or have no prediction, and count as wrong.")
    return tuple(notes)
