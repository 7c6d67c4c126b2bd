"""The order of the report's sections."""

from nnseg.reports.page import Items, Table
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report import summary
from nnseg.studies.detection.report.cases import cases_section
from nnseg.studies.detection.report.detection import detection_section, readers_section, validation_section
from nnseg.studies.detection.report.methods import methods
from nnseg.studies.detection.report.segmentation import radiomics_section, segmentation_section, worst_sections
from nnseg.studies.page import Report

_PAPER = (
    "“Comparative analysis of U-Mamba and no new U-Net for the detection and segmentation of esophageal cancer in "
    "contrast-enhanced computed tomography images” (Quantitative Imaging in Medicine and Surgery, "
    "doi:10.21037/qims-24-1116)"
)


def report_of(findings: Findings) -> Report:
    rows, verdicts = summary.main_rows(findings), list(summary.verdicts(findings))
    protocol = findings.design.protocol
    caption = f"The main results under the protocol '{protocol}'. Brackets hold 95% intervals, here and below."
    return Report(
        paper=_PAPER,
        headlines=[*map(summary.spell_row, rows), *verdicts],
        opening=[Table(caption, rows, "summary"), Items(verdicts)],
        caveats=list(summary.caveats(findings)),
        flaws=list(summary.flaws(findings)),
        sections=[
            cases_section(findings),
            validation_section(findings),
            detection_section(findings),
            readers_section(findings),
            segmentation_section(findings),
            radiomics_section(findings),
            *worst_sections(findings),
        ],
        methods=methods(findings),
        failures=findings.failures,
        findings=findings,
    )
