"""The page that `plan` writes for classes: the pictures, what is odd about them, their groups, and the plan."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
from PIL import Image as Bitmap

from nnseg.datasets.case import Case
from nnseg.datasets.squares import Look, read_squares
from nnseg.imaging.grouping import grouped
from nnseg.plans.audit import Finding, format_sizes
from nnseg.plans.classes.choosing import explain_class_plan
from nnseg.plans.classes.examining import ExaminedClasses
from nnseg.plans.classes.plan import ClassFingerprint, ClassPlan
from nnseg.plans.splits import Folds
from nnseg.reports.auditing import audit_blocks, described_case
from nnseg.reports.page import Block, Items, Picture, Section, Table, Text, write_page
from nnseg.runtime.tables import Row

_SHOWN_ACROSS: Final = 8
_SHOWN_PX: Final = 112
_MOST_CLASSES_SHOWN: Final = 8
_GROUPS_SHOWN: Final = 3


def write_class_plan_page(
    path: Path,
    examined: ExaminedClasses,
    findings: Sequence[Finding],
    folds: Folds,
    plan: ClassPlan,
    fingerprint: ClassFingerprint,
) -> None:
    notes = [note for note in examined.notes if note not in examined.groups.caveats]
    sought = "duplicates, blank pictures, rare classes, and sizes or formats that give a class away"
    cases = Table("Every usable picture.", _cases(examined, folds), "planned_cases", most_rows=20)
    sections = [
        _data(examined, fingerprint),
        Section("Audit", audit_blocks(notes, examined.failures, findings, sought)),
        _folds(examined, folds),
        Section("Plan", [Items(explain_class_plan(plan, fingerprint))]),
        Section("Cases", [cases]),
    ]
    write_page(path, f"Plan for {examined.dataset.path.absolute().name}", sections)


def picture_strip(cases: Sequence[Case], look: Look, caption: str) -> Picture:
    """Show some of `cases`, evenly spread, side by side."""
    chosen = [
        cases[index] for index in dict.fromkeys(np.linspace(0, len(cases) - 1, _SHOWN_ACROSS).round().astype(int))
    ]
    strip = np.concatenate(list(read_squares(chosen, look.sized(_SHOWN_PX))), axis=2)
    strip = np.pad(strip, ((0, 0), (0, 0), (0, _SHOWN_PX * (_SHOWN_ACROSS - len(chosen)))), constant_values=255)
    content = io.BytesIO()
    Bitmap.fromarray(np.moveaxis(strip, 0, -1).squeeze()).save(content, "JPEG", quality=85)
    return Picture(caption, content.getvalue(), "jpeg")


def _data(examined: ExaminedClasses, fingerprint: ClassFingerprint) -> Section:
    counts = Counter((case.class_name, case.cohort) for case in examined.cases)
    cohorts = dict.fromkeys(case.cohort for case in examined.cases)
    rows = [
        {"class": name or "not given"}
        | {f"in '{cohort}'": counts[name, cohort] for cohort in cohorts}
        | {"groups": fingerprint.groups_by_class.get(name or "")}
        for name in dict.fromkeys([*examined.classes, *(name for name, _ in counts)])
    ]
    members = grouped((survey.case for survey in examined.training), lambda case: case.class_name)
    sizes = " to ".join(dict.fromkeys(map(format_sizes, (fingerprint.smallest_px, fingerprint.largest_px))))
    summary = (
        f"The data set is {examined.dataset.layout}, with {len(examined.surveys)} usable picture(s) of {sizes} pixels. "
        f"Every choice below comes from the {len(examined.training)} training and validation picture(s) alone."
    )
    strips = [picture_strip(members[name], examined.look, name) for name in examined.classes[:_MOST_CLASSES_SHOWN]]
    return Section("Data", [Text(summary), Table("Classes", rows), *strips])


def _folds(examined: ExaminedClasses, folds: Folds) -> Section:
    numbers, cases = examined.groups.numbers, {case.name: case for case in examined.cases}
    rows: list[Row] = []
    for fold, split in enumerate(folds.splits):
        counts = Counter(cases[name].class_name for name in split.val)
        sizes = {"trains on": len(split.train), "validates on": len(split.val)}
        shown = {f"class {name}": counts[name] for name in examined.classes[:_MOST_CLASSES_SHOWN]}
        rows.append({"fold": fold, **sizes, "groups": len({numbers[name] for name in split.val}), **shown})
    blocks: list[Block] = [Text(f"{examined.grouping} {folds.how}")]
    blocks += [Text(caveat, is_caveat=True) for caveat in (*examined.groups.caveats, *folds.caveats)]
    blocks += [Table("What each fold validates on", rows)] if rows else []
    groups = grouped((survey.case for survey in examined.training), lambda case: numbers[case.name])
    for number, members in sorted(groups.items(), key=lambda item: -len(item[1]))[:_GROUPS_SHOWN]:
        if len(members) > 1:
            caption = (
                f"Group {number}, one of the largest, has {len(members)} pictures. A group may join several scans."
            )
            blocks.append(picture_strip(members, examined.look, caption))
    return Section("Folds", blocks)


def _cases(examined: ExaminedClasses, folds: Folds) -> list[Row]:
    fold_of = {name: fold for fold, split in enumerate(folds.splits) for name in split.val}
    return [
        described_case(
            each.case,
            fold_of.get(each.name),
            {
                "class": each.case.class_name,
                "kept with": examined.groups.numbers[each.name],
                "pixels": format_sizes(each.size_px),
            },
        )
        for each in examined.surveys
    ]
