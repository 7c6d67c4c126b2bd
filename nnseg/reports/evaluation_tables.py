"""An evaluation's statistics, laid out as a paper's tables are."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from nnseg.evaluation.groups import ALL, group_title
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import MEAN, Statistics
from nnseg.reports.page import format_cell
from nnseg.runtime.tables import Row

STAGE_TITLES: Final = {"raw": "before", "processed": "after"}
INTERVAL_TITLES: Final = {"wilson": "Wilson's", "exact": "Clopper and Pearson's exact"}
SIZE_TITLES: Final = {
    "length_mm": "Length (mm)",
    "width_mm": "Width (mm)",
    "height_mm": "Height (mm)",
    "volume_mm3": "Volume (mm³)",
    "volume_percent": "Volume (% of the mean)",
}
_RATE_TITLES: Final = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "ppv": "PPV",
    "npv": "NPV",
}


def with_interval(value: float, low: float, high: float) -> str:
    """Show all three numbers to one precision.

    >>> with_interval(0.9, 0.8123, 1), with_interval(9.51, -2, 12.26), with_interval(0.5, math.nan, math.nan)
    ('0.900 (0.812–1.000)', '9.51 (−2.00 to 12.26)', '0.500')
    """
    if math.isnan(value):
        return format_cell(value)
    size = max(abs(number) for number in (value, low / 10, high / 10) if not math.isnan(number))
    decimals = 0 if size >= 100 else 1 if size >= 10 else 2 if size > 1 else 3
    middle, first, last = (f"{number:z,.{decimals}f}".replace("-", "−") for number in (value, low, high))
    between = " to " if low < 0 else "–"
    return middle if math.isnan(low) else f"{middle} ({first}{between}{last})"


def estimate_cell(row: Mapping[str, Any], name: str, interval: str = "ci") -> str:
    return with_interval(
        *(row.get(key, math.nan) for key in (name, f"{name}_{interval}_low", f"{name}_{interval}_high"))
    )


def segmentation_table(rows: Sequence[Statistics], results: Results) -> list[Row]:
    def cells(row: Statistics) -> Row:
        def quartiles(name: str) -> str:
            return with_interval(*(row.get(f"{name}_{part}", math.nan) for part in ("median", "q1", "q3")))

        before = {} if results.steps is None else {"Mean Dice before": estimate_cell(row, "raw_dice")}
        return {
            "Cases": row["cases"],
            "Missed": row.get("missed"),
            **before,
            "Mean Dice": estimate_cell(row, "dice"),
            "Median Dice (IQR)": quartiles("dice"),
            "Mean HD95, mm": estimate_cell(row, "hd95_mm"),
            "Median HD95, mm (IQR)": quartiles("hd95_mm"),
            "Surface Dice": estimate_cell(row, "surface_dice"),
            "Mean surface distance, mm": estimate_cell(row, "mean_surface_distance_mm"),
        }

    return _laid_out([row for row in rows if row["cases"]], results, cells)


def detection_table(rows: Sequence[Statistics], results: Results) -> list[Row]:
    def cells(row: Statistics) -> Row:
        counts = (row[name] for name in ("true_positives", "false_negatives", "false_positives", "true_negatives"))
        return {
            **dict(zip(("TP", "FN", "FP", "TN"), counts, strict=True)),
            **_rate_cells(row, "ci"),
            "AUC": estimate_cell(row, "auc"),
        }

    return _laid_out(rows, results, cells)


def patient_table(rows: Sequence[Statistics], results: Results) -> list[Row]:
    def cells(row: Statistics) -> Row:
        return {
            "Patients with a positive case": row["positive_patients"],
            "Patients with a negative case": row["negative_patients"],
            **_rate_cells(row, "patient_ci"),
        }

    return _laid_out([row for row in rows if row["patients"] < row["cases"]], results, cells)


def lesion_table(rows: Sequence[Statistics], results: Results) -> list[Row]:
    def cells(row: Statistics) -> Row:
        return {
            "Scans": row["cases"],
            "Lesions": row["lesions"],
            "Found": row["true_positives"],
            "False": row["false_positives"],
            "Sensitivity": estimate_cell(row, "sensitivity"),
            "Precision": estimate_cell(row, "precision"),
            "F1": estimate_cell(row, "f1"),
            "False for each scan": estimate_cell(row, "false_positives_per_scan"),
            "FROC score": row["froc_score"],
        }

    return _laid_out(rows, results, cells)


def agreement_table(rows: Sequence[Statistics], results: Results) -> list[Row]:
    def cells(row: Statistics) -> Row:
        return {
            "Measure": results.units.say(SIZE_TITLES[row["measure"]]),
            "Lesions": row["n"],
            "Bias": estimate_cell(row, "bias"),
            "Lower limit": estimate_cell(row, "lower_limit"),
            "Upper limit": estimate_cell(row, "upper_limit"),
        }

    return _laid_out(rows, results, cells)


def _rate_cells(row: Statistics, interval: str) -> Row:
    """With one class only, the predictive values are 0 or 1 whatever the model does, so they are not shown."""
    hidden = () if row["positives"] and row["negatives"] else ("ppv", "npv")
    return {
        title: None if name in hidden else estimate_cell(row, name, interval) for name, title in _RATE_TITLES.items()
    }


def _laid_out(rows: Sequence[Statistics], results: Results, cells: Callable[[Statistics], Row]) -> list[Row]:
    """Lead with the group, the label and the stage, each only where it tells something."""
    is_grouped = any(row["group_by"] != ALL for row in rows)
    is_labelled = len(results.structures) > 1 and any(row["label"] != ANY for row in rows)
    table: list[Row] = []
    for row in rows:
        lead: dict[str, object] = {"Group": group_title(row["group_by"], row["group"])} if is_grouped else {}
        if is_labelled:
            lead["Label"] = "mean of labels" if row["label"] == MEAN else results.title_of(row["label"])
        if "stage" in row and results.steps is not None:
            lead["Stage"] = STAGE_TITLES[row["stage"]]
        table.append(lead | {results.units.say(title): cell for title, cell in cells(row).items()})
    return table
