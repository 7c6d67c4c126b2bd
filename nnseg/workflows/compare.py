"""Comparing readers in a table, or models that `evaluate` has scored."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from nnseg.evaluation.intervals import ProportionMethod
from nnseg.evaluation.paired import compare_outlines
from nnseg.evaluation.reader_tables import Inputs, read_calls, read_evaluations
from nnseg.evaluation.readers import ReaderComparison, compare_readers
from nnseg.radiomics.matching import name_mask_sets
from nnseg.reports import comparison as page
from nnseg.reports.page import Items, Section, Text, write_page
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.outputs import Outputs
from nnseg.runtime.tables import Row, write_csv

logger = logging.getLogger(__name__)

_TABLES: Final = ("readers.csv", "mcnemar.csv", "kappa.csv", "paired.csv")
_OUTPUTS: Final = Outputs(
    "compare", (*_TABLES, *(f"tables/{name}" for name in _TABLES), "figures/readers.svg", "report.html")
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """The rows of the four tables. `paired` is empty for a table of calls."""

    readers: tuple[Row, ...]
    mcnemar: tuple[Row, ...]
    kappa: tuple[Row, ...]
    paired: tuple[Row, ...]
    headlines: tuple[str, ...]
    report: Path
    failures: tuple[Failure, ...] = ()


def compare(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    truth: str | None = None,
    readers: Sequence[str] = (),
    cohorts: Sequence[str] = (),
    intervals: ProportionMethod = "wilson",
) -> Comparison:
    """Write `readers.csv`, `mcnemar.csv`, `kappa.csv` and `report.html`, and for evaluations `paired.csv`.

    `inputs` is one table, whose column `truth` holds the true answers, or several output folders of `evaluate`.
    """
    paths, output = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)], Path(output)
    given = _read(paths, truth, readers, cohorts)
    _OUTPUTS.require_free(output, paths)
    found = compare_readers(given.readings, intervals)
    paired = [{**row, "measure": given.units.column(str(row["measure"]))} for row in compare_outlines(given.outlines)]
    headlines = [*given.notes, *([page.verdict(found.mcnemar)] if found.mcnemar else [])]
    caveats = [*given.caveats, *page.reading_caveats(given.readings)]
    summary = Section("Summary", [Items(headlines), *(Text(caveat, is_caveat=True) for caveat in caveats)])
    with exclusive_folder(output):
        _OUTPUTS.clear(output)
        write_csv(output / "readers.csv", found.readers)
        write_csv(output / "mcnemar.csv", found.mcnemar, ("first", "second", "on", "p_value", "p_holm"))
        write_csv(output / "kappa.csv", found.kappa, ("first", "second", "kappa"))
        if paired:
            write_csv(output / "paired.csv", paired)
        title = f"Comparison of {'models' if given.outlines else 'readers'}"
        write_page(output / "report.html", title, [summary, *_sections(found, paired, intervals)])
    for caveat in caveats:
        logger.warning("%s", caveat)
    return Comparison(
        readers=found.readers,
        mcnemar=found.mcnemar,
        kappa=found.kappa,
        paired=tuple(paired),
        headlines=tuple(headlines),
        report=output / "report.html",
    )


def _read(paths: Sequence[Path], truth: str | None, readers: Sequence[str], cohorts: Sequence[str]) -> Inputs:
    if len(paths) == 1 and not paths[0].is_dir():
        return read_calls(paths[0], truth=truth, readers=readers, cohorts=cohorts)
    if len(paths) < 2 or truth or readers:
        raise NnsegError(
            "Give one table with --truth, or else two or more folders that `nnseg evaluate` wrote, "
            "with neither --truth nor --readers."
        )
    return read_evaluations(name_mask_sets(paths), cohorts=cohorts)


def _sections(found: ReaderComparison, paired: Sequence[Row], intervals: ProportionMethod) -> list[Section]:
    chart = page.readers_chart(found.readers, "Each reader's rates, with 95% intervals.", "readers")
    methods = [page.describe_reader_methods(intervals), *([page.describe_paired_methods()] if paired else [])]
    return [
        Section("Detection", [chart, *page.reader_blocks(found)]),
        *([Section("Segmentation", [page.paired_table(paired)])] if paired else []),
        Section("Methods", [Text(paragraph) for paragraph in methods]),
    ]
