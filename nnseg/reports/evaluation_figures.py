"""Which charts an evaluation's page shows. Each function returns none where the cases cannot fill one."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Final

from nnseg.evaluation.detection import roc_curve
from nnseg.evaluation.groups import ALL, Group
from nnseg.evaluation.results import Results
from nnseg.evaluation.scoring import ANY, Structure
from nnseg.evaluation.summary import Summary, confusion_of, lesion_froc, size_agreements
from nnseg.reports.agreement import bland_altman_chart
from nnseg.reports.evaluation_charts import MOST_CURVES, Curve, Panels, confusion_chart, froc_chart, roc_chart
from nnseg.reports.evaluation_tables import SIZE_TITLES, STAGE_TITLES
from nnseg.reports.page import Picture

_MOST_AGREEMENT_CHARTS: Final = 3
_FEWEST_AGREEMENT_CASES: Final = 3


def roc_figures(results: Results, summary: Summary, prefix: str = "") -> Iterator[Picture]:
    def curve(group: Group, target: Structure) -> tuple[str, Curve] | None:
        row = summary.detection_of(group, target, "raw")
        if not row["positives"] or not row["negatives"]:
            return None
        scores = (group if target == ANY else group.outlined()).scores
        line = roc_curve(
            [each.has(target) for each in scores], [each.rank(target, "raw", results.per) for each in scores]
        )
        made = summary.detection_of(group, target, results.stages[-1])
        return f", AUC {row['auc']:.3f}", Curve(line, (1 - made["specificity"], made["sensitivity"]))

    if panels := _panels(results, summary, curve):
        score = "predicted volume" if results.per == "case" else "largest predicted lesion's volume"
        cut = (
            f"the cut at {results.min_volume_mm3:,.6g} mm³"
            if results.min_volume_mm3
            else "the calls as made, with no cut"
        )
        stage = "" if results.steps is None else ", before post-processing"
        caption = results.units.say(f"ROC curves of each case's {score}{stage}. Dots mark {cut}.")
        yield roc_chart(panels, caption, f"{prefix}roc")


def confusion_figures(results: Results, summary: Summary, prefix: str = "") -> Iterator[Picture]:
    whole = summary.detection_of(summary.groups[0], ANY, "raw")
    if not whole["positives"] or not whole["negatives"]:
        return
    rows = {
        group.title: {
            "" if results.steps is None else f"{STAGE_TITLES[stage]} post-processing": confusion_of(group, ANY, stage)
            for stage in results.stages
        }
        for group in [group for group in summary.groups if group.by in (ALL, "cohort")][:MOST_CURVES]
    }
    yield confusion_chart(rows, "Calls against the truth: cases, and their share of each row.", f"{prefix}confusion")


def froc_figures(results: Results, summary: Summary, prefix: str = "") -> Iterator[Picture]:
    def curve(group: Group, target: Structure) -> tuple[str, Curve] | None:
        line = lesion_froc(group.scores, target)
        made = summary.lesion_detection_of(group, target, results.stages[-1])
        return None if line is None else ("", Curve(line, (made["false_positives_per_scan"], made["sensitivity"])))

    if panels := _panels(results, summary, curve):
        stage = "" if results.steps is None else ", before post-processing"
        dots = "the masks as they are" if results.steps is None else "the masks after it"
        caption = f"FROC curves{stage}, as ever smaller predicted lesions are let in. Dots mark {dots}."
        yield froc_chart(panels, caption, f"{prefix}froc")


def agreement_figures(results: Results, prefix: str = "") -> Iterator[Picture]:
    def case_count(structure: Structure) -> int:
        return sum(any(each.match for each in score.candidates(structure)) for score in results.scores)

    shown = [structure for structure in results.structures if case_count(structure) >= _FEWEST_AGREEMENT_CASES]
    for position, structure in enumerate(shown if len(shown) <= _MOST_AGREEMENT_CHARTS else [ANY], start=1):
        agreements = {
            results.units.say(SIZE_TITLES[size]): each
            for size, each in size_agreements(results.scores, structure).items()
        }
        what = "all labels together" if structure == ANY else f"label {results.title_of(structure)}"
        caption = f"Prediction minus reference against their mean, for the matched lesions of {what}."
        yield bland_altman_chart(agreements, caption, f"{prefix}bland_altman_{position}")


def _panels(
    results: Results, summary: Summary, curve: Callable[[Group, Structure], tuple[str, Curve] | None]
) -> Panels:
    """One panel for all cases, one for each way of grouping them, and one for the labels. None that is too crowded."""
    panels: dict[str, dict[str, Curve]] = defaultdict(dict)
    wanted: list[tuple[str, str, Group, Structure]] = [
        ("All cases" if group.by == ALL else f"By {group.by}", group.name, group, ANY) for group in summary.groups
    ]
    if len(results.structures) <= MOST_CURVES:
        wanted += [("By label", results.title_of(each), summary.groups[0], each) for each in results.targets[1:]]
    for title, name, group, target in wanted:
        if drawn := curve(group, target):
            panels[title][name + drawn[0]] = drawn[1]
    return {title: curves for title, curves in panels.items() if len(curves) <= MOST_CURVES}
