"""`nnseg compare`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.arguments import Output
from nnseg.cli.terminal import say


def compare(
    inputs: list[Path],
    /,
    *,
    output: Output,
    truth: str | None = None,
    readers: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    cohort: list[str] | None = None,
    intervals: Literal["wilson", "exact"] = "wilson",
) -> int:
    """Compare readers or models with the truth and each other: exact McNemar tests, kappa, and paired Dice and HD95.

    Example: `nnseg compare calls.csv --truth pathology -o comparison/`

    Example: `nnseg compare scores-unet/ scores-umamba/ -o comparison/`

    Parameters
    ----------
    inputs
        A table (CSV or XLSX) with a row for each case and a yes/no column for each reader, or two or more folders
        that `nnseg evaluate` wrote.
    output
        The folder for readers.csv, mcnemar.csv, kappa.csv, paired.csv and report.html.
    truth
        The table's column of true answers.
    readers
        The columns to compare. By default, every other yes/no column.
    cohort
        Compare only on this cohort. May be repeated.
    intervals
        The interval of a proportion: Wilson's, or Clopper and Pearson's exact one.
    """
    from nnseg.workflows.compare import compare as run

    comparison = run(inputs, output, truth=truth, readers=readers or (), cohorts=cohort or (), intervals=intervals)
    for line in comparison.headlines:
        say(line)
    say(f"Report: {comparison.report}")
    return 0
