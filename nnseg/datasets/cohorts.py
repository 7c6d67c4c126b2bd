"""Which cases train a model, and which are kept to test it."""

import datetime
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cells import CellError, DateOrder, parse_dates
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.stored import Value

TRAIN: Final = "train"
VALIDATION: Final = "validation"
INTERNAL: Final = "internal"
EXTERNAL: Final = "external"

_SPELLINGS: Final = {"training": TRAIN, "val": VALIDATION, "valid": VALIDATION, TRAIN: TRAIN, VALIDATION: VALIDATION}


class CohortRule(Value):
    """`test_sites` make the cohort "external". Of the other cases, those from `test_from` on make "internal"."""

    test_sites: tuple[str, ...] = ()
    test_from: datetime.date | None = None


def parse_cut_off(text: datetime.date | str | None, order: DateOrder | None = None) -> datetime.date | None:
    try:
        return None if text is None else parse_dates([str(text)], order)[0]
    except CellError as error:
        raise NnsegError(f"The cut-off date '{text}' {error}") from None


def cohort_name(text: str) -> str:
    return _SPELLINGS.get(unicodedata.normalize("NFKC", text).casefold().removesuffix("."), text)


def is_test(cohort: str | None) -> bool:
    return cohort not in (None, TRAIN, VALIDATION)


def assign_cohorts(found: Found, rule: CohortRule) -> Found:
    """Give every case a cohort. A case that might belong to a test cohort fails: it is never trained on by default."""
    _require_applicable(rule, found.cases)
    names_training = any(case.cohort == TRAIN for case in found.cases)
    cases, failures = [], list(found.failures)
    for case in found.cases:
        try:
            cases.append(replace(case, cohort=_cohort(case, rule, names_training)))
        except NnsegError as error:
            failures.append(Failure(case.name, str(error)))
    return Found(tuple(cases), tuple(failures), found.notes)


def _cohort(case: Case, rule: CohortRule, names_training: bool) -> str:
    if case.cohort and is_test(case.cohort):
        return case.cohort
    if rule.test_sites and (case.site or "").casefold() in map(str.casefold, rule.test_sites):
        return EXTERNAL
    if rule.test_from and case.date and case.date >= rule.test_from:
        return INTERNAL
    deciding = {"site": (rule.test_sites, case.site), "date": (rule.test_from, case.date)}
    for column, (decides, cell) in (deciding | {"cohort": (names_training, case.cohort)}).items():
        if decides and not cell:
            raise NnsegError(f"{case.name}: its {column} is blank, so it may be a test case. Fill it in the table.")
    return case.cohort or TRAIN


def _require_applicable(rule: CohortRule, cases: Sequence[Case]) -> None:
    sites = sorted({case.site for case in cases if case.site})
    unknown = [site for site in rule.test_sites if site.casefold() not in map(str.casefold, sites)]
    if cases and unknown:
        cure = f"The sites are {list_some(sites)}." if sites else "Use a case table with a 'site' column."
        raise NnsegError(f"No case comes from the test site {list_some(unknown)}. {cure}")
    if cases and rule.test_from and not any(case.date for case in cases):
        raise NnsegError("No case has a date to compare with the cut-off. Use a case table with a 'date' column.")
