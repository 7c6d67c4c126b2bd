"""The order of the report's sections."""

from pathlib import Path

from nnseg.reports.evaluation import failure_section
from nnseg.reports.page import Block, Items, Section, Table, Text, write_page
from nnseg.studies.findings import Findings
from nnseg.studies.report import summary
from nnseg.studies.report.cases import cases_section
from nnseg.studies.report.detection import detection_section, readers_section, validation_section
from nnseg.studies.report.methods import methods_section
from nnseg.studies.report.segmentation import radiomics_section, segmentation_section, worst_sections


def write_report(path: Path, findings: Findings) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Write the page with its tables and figures, and return its headlines and caveats."""
    design = findings.design
    rows, verdicts = summary.main_rows(findings), list(summary.verdicts(findings))
    caveats = tuple(dict.fromkeys(summary.caveats(findings)))
    caption = f"The main results under the protocol '{design.protocol}'. Brackets hold 95% intervals, here and below."
    opening: list[Block] = [Text(summary.SYNTHETIC, is_caveat=True)] if design.data.synthetic else []
    opening += [Text(design.notice)] if design.notice else []
    opening += [Table(caption, rows, "summary"), Items(verdicts)]
    opening += [Text(caveat, is_caveat=True) for caveat in caveats if caveat != summary.SYNTHETIC]
    flaws: list[Block] = [Text(summary.introduce_flaws()), Items(list(summary.flaws(findings)))]
    sections = [
        Section("Summary", opening),
        Section("Flaws of this protocol", flaws) if design.protocol == "paper" else None,
        cases_section(findings),
        validation_section(findings),
        detection_section(findings),
        readers_section(findings),
        segmentation_section(findings),
        radiomics_section(findings),
        *worst_sections(findings),
        methods_section(findings),
        failure_section(findings.failures) if findings.failures else None,
    ]
    unmarked = design.data.synthetic and "synthetic" not in design.title.casefold()
    write_page(path, design.title + (" (synthetic data)" if unmarked else ""), [each for each in sections if each])
    return (*map(summary.spell_row, rows), *verdicts), caveats
