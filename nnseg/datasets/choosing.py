"""The cases that a user asks to have scored."""

from collections.abc import Collection, Sequence
from pathlib import Path

from nnseg.datasets.case import Found
from nnseg.datasets.cohorts import cohort_name
from nnseg.datasets.references import names_in_cohorts
from nnseg.runtime.errors import NnsegError, list_some


def chosen_names(
    found: Found, cases: Collection[str] | None, cohorts: Sequence[str], table: Path | None
) -> set[str] | None:
    """Return those of `cases` that are in `cohorts`, or None if neither is given."""
    known = {case.name for case in found.cases} | {failure.case for failure in found.failures}
    if cases is not None and (unknown := sorted(set(cases) - known)):
        raise NnsegError(f"The references have no case called {list_some(unknown)}. Check the names.")
    if cases is None and not cohorts:
        return None
    return (known if cases is None else set(cases)) & (_in_cohorts(found, cohorts, table) if cohorts else known)


def _in_cohorts(found: Found, cohorts: Sequence[str], table: Path | None) -> set[str]:
    """Without a table to ask, a case that failed is in no known cohort, and so is never left out."""
    wanted = {cohort_name(cohort).casefold() for cohort in cohorts}
    of_case = {case.name: (case.cohort or "").casefold() for case in found.cases}
    if table or not wanted <= set(of_case.values()):
        return names_in_cohorts(cohorts, table)
    return {name for name, cohort in of_case.items() if cohort in wanted} | {each.case for each in found.failures}
