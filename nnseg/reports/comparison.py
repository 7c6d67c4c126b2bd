"""The tables and the chart that compare readers or models. `prefix` goes before the names of their files."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from nnseg.evaluation.intervals import RESAMPLES, ProportionMethod
from nnseg.evaluation.readers import ReaderComparison, Readings
from nnseg.reports.evaluation_tables import INTERVAL_TITLES, estimate_cell
from nnseg.reports.page import Block, Picture, Table
from nnseg.runtime.errors import list_some

LEVEL: Final = 0.05
MEASURE_TITLES: Final = {"dice": "Dice", "hd95_mm": "HD95, mm", "hd95_px": "HD95, px"}

_RATES: Final = {"sensitivity": "Sensitivity", "specificity": "Specificity", "accuracy": "Accuracy"}
_COUNTS: Final = {"true_positives": "TP", "false_negatives": "FN", "false_positives": "FP", "true_negatives": "TN"}
_MOST_CHARTED: Final = 40

Statistics = Mapping[str, Any]


def reader_blocks(comparison: ReaderComparison, *, where: str = "", prefix: str = "") -> Iterator[Block]:
    """`where` ends each caption's first words, as in " in the external cohort"."""
    caption = (
        f"Each reader against the truth{where}, with 95% intervals, over the cases that have both. TP, FN, FP, TN: "
        "true and false positives and negatives. PPV, NPV: predictive values."
    )
    yield Table(caption, [_reader_cells(row) for row in comparison.readers], f"{prefix}readers")
    if not comparison.mcnemar:
        return
    caption = (
        f"Exact McNemar tests{where}. The difference is first minus second, with its 95% interval. "
        "Holm's correction covers all pairs on one measure."
    )
    yield Table(caption, [_mcnemar_cells(row) for row in comparison.mcnemar if row["n"]], f"{prefix}mcnemar")
    rows = [
        {**_pair(row), "Same call": row["agreement"], "Kappa": estimate_cell(row, "kappa")} for row in comparison.kappa
    ]
    yield Table(f"Agreement between readers{where}: Cohen's kappa with its 95% interval.", rows, f"{prefix}kappa")


def readers_chart(readers: Sequence[Statistics], caption: str, name: str) -> Picture:
    from nnseg.reports.charts import as_picture, chart, elided

    shown = readers[:_MOST_CHARTED]
    with chart(9, 0.9 + 0.28 * len(shown)) as figure:
        panels = figure.subplots(1, len(_RATES), sharey=True, sharex=True)
        for axes, (rate, title) in zip(panels, _RATES.items(), strict=True):
            values, lows, highs = ([row[rate + end] for row in shown] for end in ("", "_ci_low", "_ci_high"))
            axes.hlines(range(len(shown)), lows, highs)
            axes.plot(values, range(len(shown)), "o")
            axes.set(xlabel=title, ylim=(len(shown) - 0.5, -0.5))
        panels[0].set_yticks(range(len(shown)), [elided(row["reader"]) for row in shown])
        panels[0].set_xlim(max(panels[0].get_xlim()[0], -0.02), 1.02)
        return as_picture(figure, caption, name)


def paired_cells(row: Statistics) -> dict[str, object]:
    means = {title: estimate_cell(row, f"{title.lower()}_mean") for title in ("First", "Second")}
    return {
        "Measure": MEASURE_TITLES[row["measure"]],
        "Cases": row["n"],
        **{f"{title}: mean": cell for title, cell in means.items()},
        **_test_cells(row),
    }


def paired_table(rows: Sequence[Statistics]) -> Table:
    caption = (
        "Dice and HD95, first against second, with 95% intervals and Wilcoxon's signed-rank test. Over all positives, "
        "a miss has Dice 0 and the image's diagonal as HD95. The cases found by both leave out the hardest ones."
    )
    cells = [
        {"First": row["first"], "Second": row["second"], "Label": row["label"], "Over": row["over"]} | paired_cells(row)
        for row in rows
    ]
    return Table(caption, cells, "paired")


def verdict(tests: Sequence[Statistics], *, by: str = "p_holm") -> str:
    """Say which McNemar tests find a difference, judged by the column `by`."""
    tests = [row for row in tests if row["n"]]
    correction = "after Holm's correction" if by == "p_holm" else "with no correction"
    found = []
    for row in (row for row in tests if row[by] < LEVEL):
        better, worse = (row[side] for side in (("first", "second") if row["difference"] > 0 else ("second", "first")))
        found.append(f"{better} has a higher {row['on']} than {worse} (p {p_phrase(row[by])})")
    if found:
        return f"{len(found)} of {len(tests)} McNemar tests find a difference {correction}: {list_some(found)}."
    return (
        f"None of {len(tests)} McNemar tests finds a difference at {LEVEL} {correction}. That does not show "
        "equivalence: the intervals say how large a difference remains possible."
    )


def reading_caveats(readings: Readings) -> Iterator[str]:
    if unknown := sum(truth is None for truth in readings.truth):
        yield f"{unknown} case(s) have no truth, and count only in the agreement between readers."
    blanks = {reader: sum(call is None for call in calls) for reader, calls in readings.calls.items()}
    if listed := [f"{reader} ({count})" for reader, count in blanks.items() if count]:
        yield f"Blank calls are left out, never taken as negative, so counts differ: {', '.join(listed)}."
    for side, name, rate in ((True, "positive", "sensitivity"), (False, "negative", "specificity")):
        patients = [patient for patient, truth in zip(readings.patients, readings.truth, strict=True) if truth is side]
        if not patients:
            yield f"There is no {name} case, so {rate} cannot be measured or tested."
        elif len(set(patients)) == 1 < len(patients):
            yield f"All {len(patients)} {name} cases come from one patient, so {rate} says little about others."
    if (count := len(set(readings.patients))) < len(readings.patients):
        yield (
            f"The {len(readings.patients)} cases come from {count} patient(s). McNemar's test and the readers' "
            "intervals take cases as independent, so their p-values may be too small and the intervals too narrow."
        )


def describe_reader_methods(interval: ProportionMethod) -> str:
    proportions = INTERVAL_TITLES[interval]
    return (
        f"In the comparison of calls, proportions have {proportions} 95% intervals. Each pair was compared by the "
        "exact, two-sided McNemar test on all cases (accuracy), on the positives (sensitivity) and on the negatives "
        "(specificity). Holm's correction was applied across the pairs, for each measure. Differences have Bonett and "
        "Price's intervals, and Cohen's kappa the large-sample interval of Fleiss, Cohen and Everitt."
    )


def describe_paired_methods() -> str:
    return (
        "Dice and HD95 were compared between models by Wilcoxon's two-sided signed-rank test on each patient's mean "
        "difference, with Holm's correction across pairs and labels. Means and differences have percentile intervals "
        f"from {RESAMPLES:,} bootstrap resamples of whole patients."
    )


def _reader_cells(row: Statistics) -> dict[str, object]:
    # With one class only, these three do not depend on how good the reader is.
    has_both = not math.isnan(row["sensitivity"] + row["specificity"])
    estimates = _RATES | ({"ppv": "PPV", "npv": "NPV", "kappa": "Kappa"} if has_both else {})
    return {
        "Reader": row["reader"],
        "Cases": row["n"],
        **{title: row[name] for name, title in _COUNTS.items()},
        **{title: estimate_cell(row, name) for name, title in estimates.items()},
    }


def _mcnemar_cells(row: Statistics) -> dict[str, object]:
    counts = {"Only first right": row["only_first_right"], "Only second right": row["only_second_right"]}
    return {"On": row["on"], **_pair(row), **counts, **_test_cells(row)}


def _pair(row: Statistics) -> dict[str, object]:
    return {"First": row["first"], "Second": row["second"], "Cases": row["n"]}


def _test_cells(row: Statistics) -> dict[str, object]:
    difference = estimate_cell(row, "difference")
    return {"Difference": difference, "p": _p_cell(row["p_value"]), "p, Holm": _p_cell(row["p_holm"])}


def _p_cell(p: float) -> str:
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"
