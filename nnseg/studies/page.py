"""What the page of every study shares: the summary, the paper's flaws, the methods and the failures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Final

from nnseg.reports.evaluation import failure_section
from nnseg.reports.page import Block, Items, Section, Text, write_page
from nnseg.runtime.errors import Failure
from nnseg.studies.design import Design
from nnseg.studies.outcome import Study

if TYPE_CHECKING:
    from nnseg.studies.detection.findings import Findings

_SYNTHETIC: Final = (
    "All data here is synthetic. No scan, outline or reader's call is real, and no figure says anything about patients."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """`opening` heads the page, and is the `headlines` by default. `flaws` show only under the protocol 'paper'."""

    paper: str
    headlines: Sequence[str]
    opening: Sequence[Block] = ()
    caveats: Sequence[str]
    flaws: Sequence[str]
    sections: Sequence[Section | None]
    methods: Sequence[Block]
    failures: Sequence[Failure]
    findings: "Findings | None" = None


def write_report(path: Path, design: Design, report: Report) -> Study:
    """Write the page with its tables and figures."""
    failures, synthetic = tuple(dict.fromkeys(report.failures)), [_SYNTHETIC] * design.data.synthetic
    failed = f"{len({each.case for each in failures})} case(s) failed at some stage. The last section says why."
    caveats = list(dict.fromkeys([*([failed] if failures else []), *report.caveats]))
    brackets = Text(f"Brackets hold 95% intervals. The protocol is '{design.protocol}'.")
    summary: list[Block] = [
        *(Text(text, is_caveat=True) for text in synthetic),
        *([Text(design.notice)] if design.notice else []),
        *(report.opening or [Items(report.headlines), brackets]),
        *(Text(caveat, is_caveat=True) for caveat in caveats),
    ]
    follows = f"This study follows the protocol of {report.paper}, flaws included. The protocol 'sound' is the default."
    sections = [
        Section("Summary", summary),
        Section("Flaws of this protocol", [Text(follows), Items(report.flaws)]) if design.protocol == "paper" else None,
        *report.sections,
        Section("Methods", report.methods),
        failure_section(failures) if failures else None,
    ]
    is_unmarked = synthetic and "synthetic" not in design.title.casefold()
    write_page(path, design.title + (" (synthetic data)" if is_unmarked else ""), [each for each in sections if each])
    return Study(
        headlines=tuple(report.headlines),
        failures=failures,
        caveats=(*synthetic, *caveats),
        report=path,
        findings=report.findings,
    )


def joined(items: Iterable[object]) -> str:
    """
    >>> joined("a"), joined("abc")
    ('a', 'a, b and c')
    """
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def spanned(values: Sequence[float], decimals: int = 0) -> str:
    """
    >>> spanned([1200, 1200]), spanned([300, 80.4])
    ('1,200', '80 to 300')
    """
    return " to ".join(dict.fromkeys(f"{value:,.{decimals}f}" for value in (min(values), max(values))))
