"""The parts of the page of `plan` that are the same for every task."""

from collections.abc import Mapping, Sequence

from nnseg.datasets.case import Case
from nnseg.plans.audit import Finding
from nnseg.reports.page import Block, Table, Text
from nnseg.runtime.errors import Failure
from nnseg.runtime.tables import Row


def audit_blocks(
    notes: Sequence[str], failures: Sequence[Failure], findings: Sequence[Finding], sought: str
) -> list[Block]:
    blocks: list[Block] = [Text(note, is_caveat=True) for note in notes]
    if failures:
        blocks.append(Text(f"{len(failures)} case(s) are left out. Correct them and plan again.", is_caveat=True))
        blocks.append(Table("Left out", [{"case": each.case, "why": each.message} for each in failures]))
    if not findings:
        return [*blocks, Text(f"The usable cases were checked for {sought}. None was found.")]
    rows = [{"finding": each.kind, "detail": each.detail, "cases": ", ".join(each.cases)} for each in findings]
    return [*blocks, Table("Worth a look. These cases are still used.", rows, most_rows=len(rows))]


def described_case(case: Case, fold: int | None, measured: Mapping[str, object]) -> Row:
    told = {"patient": case.patient, "site": case.site, "date": case.date, "group": case.group}
    row: dict[str, object] = {"case": case.name, "cohort": case.cohort, "fold": fold}
    row |= {name: str(value) for name, value in told.items() if value} | dict(measured)
    return row | {name: text for name, text in case.columns.items() if name not in row}
