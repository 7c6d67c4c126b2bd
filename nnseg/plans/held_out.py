"""The case table of a project's test cohorts, which `predict` and `evaluate` take as it is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case
from nnseg.datasets.cohorts import is_test
from nnseg.datasets.layouts import Dataset
from nnseg.plans.inventory import relative_path
from nnseg.runtime.files import require_inputs_spared
from nnseg.runtime.tables import Row, write_csv

TEST_TABLE: Final = "tables/test_cases.csv"


def write_test_table(project: Path, dataset: Dataset, cases: Sequence[Case]) -> None:
    """Where none of `cases` is a test case, there is no table."""
    path = project / TEST_TABLE
    require_inputs_spared([path], [dataset.path])
    path.unlink(missing_ok=True)
    if rows := [_row(case, dataset.channel_names, path.parent) for case in cases if is_test(case.cohort)]:
        write_csv(path, rows)


def _row(case: Case, channel_names: Sequence[str], folder: Path) -> Row:
    def cell(path: Path) -> str:
        return relative_path(path.parent.resolve() / path.name, folder)

    names = channel_names if len(channel_names) == len(case.channels) else range(len(case.channels))
    columns = ["image"] if len(case.channels) == 1 else [f"image_{name}" for name in names]
    row = {
        "case": case.name,
        **{column: cell(source.path) for column, source in zip(columns, case.channels, strict=True)},
        "mask": case.mask and cell(case.mask.path),
        "class": case.class_name,
        **{name: getattr(case, name) for name in ("status", "patient", "cohort", "site", "date", "group")},
    }
    return {name: value for name, value in row.items() if value} | dict(case.columns)
