"""The page that `plan` writes: the data, what is odd about it, the folds, and the reason for each choice."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from nnseg.datasets.grouping import Patients
from nnseg.datasets.labels import Label
from nnseg.imaging.units import Units
from nnseg.plans.audit import format_sizes
from nnseg.plans.explaining import explain_plan
from nnseg.plans.plan import Plan
from nnseg.plans.planning import Examined
from nnseg.plans.splits import Folds
from nnseg.plans.survey import Survey, read_labelled
from nnseg.reports.auditing import audit_blocks, described_case
from nnseg.reports.charts import as_picture, chart
from nnseg.reports.overlays import OUTLINES, overlay
from nnseg.reports.page import Block, Gallery, Items, Picture, Section, Table, Text, write_page
from nnseg.runtime.errors import list_some
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.tables import Row

_TYPICAL_SHOWN: Final = 4
_FLAGGED_SHOWN: Final = 4


@dataclass(frozen=True, slots=True)
class DataSections:
    """The slow part of the page, which does not wait for the plan."""

    data: Section
    audit: Section


def data_sections(examined: Examined) -> DataSections:
    return DataSections(_data(examined), _audit(examined))


def write_plan_page(
    path: Path, examined: Examined, sections: DataSections, folds: Folds, plan: Plan, *, gpu_memory_gb: float
) -> None:
    reasons = explain_plan(plan, examined.fingerprint, examined.modalities, gpu_memory_gb=gpu_memory_gb)
    choices = Section(
        "Plan", [Table("The ways to train. The first is the default.", _configurations(plan)), Items(reasons)]
    )
    sizes = "width x height" if plan.data.pictures else "left-right, front-back, head-foot"
    cases = Section(
        "Cases",
        [
            Table(
                f"Every usable case. Sizes are {sizes}.",
                _cases(examined, folds),
                "planned_cases",
                most_rows=20,
            )
        ],
    )
    title = f"Plan for {examined.dataset.path.absolute().name}"
    write_page(path, title, [sections.data, sections.audit, _folds(examined, folds), choices, cases])


def _data(examined: Examined) -> Section:
    cohorts = defaultdict(list)
    for survey in examined.surveys:
        cohorts[survey.case.cohort].append(survey)
    training = examined.training
    by_size = sorted((survey for survey in training if survey.is_positive), key=_volume_mm3)
    typical = dict.fromkeys(by_size[round(place)] for place in np.linspace(0, len(by_size) - 1, _TYPICAL_SHOWN))
    colours = list(OUTLINES)
    key = list_some(f"{each.name} in {colours[(each.value - 1) % len(colours)]}" for each in examined.labels)
    return Section(
        "Data",
        [
            Text(
                f"The data set is {examined.dataset.layout}, with {len(examined.surveys)} usable case(s). Every figure "
                f"and choice below comes from the {len(training)} training and validation case(s) alone."
            ),
            Table("Cohorts", [{"cohort": name} | _census(each, examined.patients) for name, each in cohorts.items()]),
            Table("Labels", [_label_row(label, training, examined.units) for label in examined.labels]),
            *([Text(colouring)] if examined.pictures and (colouring := examined.pictures.palette.describe()) else []),
            _distributions(examined),
            Text(f"From the smallest mask to the largest: {key}."),
            _gallery(examined, list(typical)),
        ],
    )


def _volume_mm3(survey: Survey, label: Label | None = None) -> float:
    values = label.covered if label else survey.label_voxels
    return sum(survey.label_voxels.get(value, 0) for value in values) * math.prod(survey.spacing_mm)


def _census(surveys: Sequence[Survey], patients: Patients) -> dict[str, object]:
    sites = Counter(survey.case.site for survey in surveys if survey.case.site)
    known = [survey for survey in surveys if survey.case.mask or survey.case.status]
    positives = sum(survey.is_positive for survey in known)
    return {
        "cases": len(surveys),
        "patients": len({patients.numbers[survey.name] for survey in surveys}),
        "positive": positives,
        "negative": len(known) - positives,
    } | ({"sites": list_some(f"{site}: {sites[site]}" for site in sorted(sites))} if sites else {})


def _label_row(label: Label, surveys: Sequence[Survey], units: Units) -> Row:
    volumes_mm3 = [volume for survey in surveys if (volume := _volume_mm3(survey, label))]
    sizes = np.percentile(volumes_mm3, [0, 50, 100]).tolist() if volumes_mm3 else [None] * 3
    region = {"covers": list_some(label.region)} if label.region else {}
    named = dict(zip(map(units.say, ("smallest (mm³)", "median (mm³)", "largest (mm³)")), sizes, strict=True))
    return {"label": label.value, "name": label.name, **region, "cases": len(volumes_mm3), **named}


def _distributions(examined: Examined) -> Picture:
    training = examined.training
    if examined.pictures:
        points, across, up = np.array([survey.shape[:0:-1] for survey in training]), "width (px)", "height (px)"
    else:
        points = np.sort([survey.spacing_mm for survey in training])[:, ::2].round(2)
        across, up = "finest spacing (mm)", "coarsest spacing (mm)"
    means = [inside.mean for survey in training if (inside := survey.foreground[0])]
    decades = np.log10([_volume_mm3(survey) for survey in training if survey.is_positive])
    with chart(9.0, 2.6) as figure:
        figure.set_layout_engine("none")  # Solving a layout takes longer than drawing.
        spacing, volume, intensity = figure.subplots(
            1, 3, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.2, "top": 0.95, "wspace": 0.3}
        )
        spacing.plot(*np.unique(points, axis=0).T, "o", markersize=4, alpha=0.6)
        spacing.set(xlabel=across, ylabel=up)
        volume.hist(decades, bins=24, histtype="stepfilled")
        volume.set(xlabel=examined.units.say("labelled volume (mm³, log scale)"), ylabel="cases")
        volume.xaxis.set_major_formatter(lambda decade, _: f"{float(f'{10**decade:.2g}'):,.10g}")
        intensity.hist(means, bins=24, histtype="stepfilled")
        unit = "HU" if examined.modalities[0].is_ct else examined.modalities[0].channel
        intensity.set(xlabel=f"mean under the mask ({unit})", ylabel="cases")
        for axes in (spacing, volume, intensity):
            axes.locator_params(nbins=4)
        for axes in (volume, intensity):
            axes.locator_params(axis="y", integer=True)
        what = "Size, labelled area" if examined.pictures else "Spacing, labelled volume"
        return as_picture(figure, f"{what} and intensity of the training cases.")


def _gallery(examined: Examined, surveys: Sequence[Survey]) -> Gallery:
    def draw(survey: Survey) -> Picture:
        image = survey.case.read_image()
        caption = f"{survey.name}: {_volume_mm3(survey):,.0f} {examined.units.say('mm³')}"
        return overlay(image, read_labelled(survey.case, image.grid, examined.dataset.ignore_label), caption=caption)

    return Gallery(run_cases(draw, surveys, stage="Drawing")[0])


def _audit(examined: Examined) -> Section:
    sought = "duplicates, outlying spacing or intensity, rare labels and masks off their image"
    blocks = audit_blocks(examined.dataset.found.notes, examined.failures, examined.findings, sought)
    first_of_kind = {each.kind: each.cases[0] for each in reversed(examined.findings) if each.cases}
    flagged = [survey for survey in examined.training if survey.name in first_of_kind.values()]
    return Section("Audit", [*blocks, _gallery(examined, flagged[:_FLAGGED_SHOWN])] if flagged else blocks)


def _folds(examined: Examined, folds: Folds) -> Section:
    surveys = {survey.name: survey for survey in examined.surveys}
    rows = [
        {"fold": fold, "trains on": len(split.train)}
        | _census([surveys[name] for name in split.val], examined.patients)
        for fold, split in enumerate(folds.splits)
    ]
    blocks: list[Block] = [Text(f"{_grouping(examined.patients)} {folds.how}")]
    blocks += [Text(caveat, is_caveat=True) for caveat in folds.caveats]
    if unknown := len(surveys) - examined.patients.identified:
        cure = "If some share a patient, scores will be too high: use a case table with a patient column."
        blocks.append(Text(f"{unknown} case(s) name no patient, and count as one patient each. {cure}", is_caveat=True))
    return Section("Folds", blocks + ([Table("What each fold validates on", rows)] if rows else []))


def _grouping(patients: Patients) -> str:
    joined = [
        f"{evidence} ({sum(map(len, sets))} cases in {len(sets)} groups)" for evidence, sets in patients.links.items()
    ]
    if not joined:
        return "No two cases share a patient in the table, DICOM patient tags or equal voxels."
    counts = f"{len(patients.numbers)} cases were grouped into {len(set(patients.numbers.values()))} patients"
    return f"{counts}, by {' and '.join(joined)}."


def _configurations(plan: Plan) -> list[Row]:
    return [
        {
            "configuration": name,
            plan.data.units.say("spacing (mm)"): format_sizes(each.spacing_mm),
            plan.data.units.say("median scan"): format_sizes(each.median_shape),
            "patch": format_sizes(each.patch_size),
            "batch": each.batch_size,
            "features by stage": ", ".join(map(str, each.architecture.features)),
        }
        for name, each in plan.configurations.items()
    ]


def _cases(examined: Examined, folds: Folds) -> list[Row]:
    fold_of = {name: fold for fold, split in enumerate(folds.splits) for name in split.val}
    rows = []
    for survey in examined.surveys:
        sizes: dict[str, object] = {"pixels": format_sizes(survey.shape[:0:-1])}
        if not examined.pictures:
            sizes = {"voxels": format_sizes(survey.shape[::-1]), "spacing (mm)": format_sizes(survey.spacing_mm[::-1])}
        sizes[examined.units.say("labelled (mm³)")] = _volume_mm3(survey) if survey.case.mask else None
        rows.append(described_case(survey.case, fold_of.get(survey.name), sizes))
    return rows
