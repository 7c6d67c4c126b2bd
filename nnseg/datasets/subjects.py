"""Whose a case is, as far as the user says."""

from nnseg.datasets.case import Case


def subject_of(case: Case) -> str:
    """A case with no patient is a subject of its own."""
    return f"patient {case.patient.casefold()}" if case.patient else f"case {case.name}"
