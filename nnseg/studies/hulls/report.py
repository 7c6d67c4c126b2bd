"""The convex-hull study's page: the paper's two tables, with intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Final

from nnseg.datasets.case import Case
from nnseg.datasets.subjects import subject_of
from nnseg.evaluation.intervals import RESAMPLES
from nnseg.reports.charts import COLOURS, as_picture, chart
from nnseg.reports.classes import shown
from nnseg.reports.overlays import overlay
from nnseg.reports.page import Gallery, Picture, Section, Table, Text
from nnseg.runtime.tables import Row, write_csv
from nnseg.studies.hulls.running import HullFindings
from nnseg.studies.hulls.scores import HULL, MEASURES, Cell, TestSet, estimate
from nnseg.studies.hulls.splits import SHARES
from nnseg.studies.page import Report
from nnseg.studies.training import network_title

PAPER: Final = "Trinh et al., “CovHuSeg: An Enhanced Approach for Kidney Pathology Segmentation”"

_TEST_SETS: Final[tuple[TestSet, ...]] = ("normal", "noisy")
_TITLES: Final = ("Without hull", "With hull", "Increase", "Increase, %", "With tuned steps", "Their increase")
_FEW_SUBJECTS: Final = 10
_FEW_STEPS: Final = 1_000
_FLAWS: Final = (
    "The hull goes on every mask, with no validation set to show that it helps. The 'sound' protocol lets validation "
    "choose the steps, a selective hull among them.",
    "The hull is compared only with no post-processing. Filling holes alone may give the same increase.",
    "The paper gives one training run for each row and no interval. The intervals here are an addition.",
)
_NO_AUGMENTATION: Final = "It names no augmentation, so none is used, and the models never see noise before the test."


def report_of(findings: HullFindings) -> Report:
    tables = [_dice_table(findings, test_set) for test_set in _TEST_SETS]
    return Report(
        paper=PAPER,
        headlines=list(_headlines(findings)),
        caveats=list(_caveats(findings)),
        flaws=[*_FLAWS, *([_NO_AUGMENTATION] if findings.entrants[0].model.recipe == "covhuseg" else [])],
        sections=[
            Section("Dice with and without the hull", [*tables, _increase_chart(findings)]),
            Section("What the hull does", [Gallery(examples)]) if (examples := _examples(findings)) else None,
            Section("Splits and training", [_split_table(findings), _training_table(findings)]),
        ],
        methods=[Text(paragraph) for paragraph in _methods(findings)],
        failures=findings.failures,
    )


def _measures(findings: HullFindings) -> tuple[str, ...]:
    return MEASURES if findings.draw.validation else MEASURES[:4]


def _headlines(findings: HullFindings) -> Iterator[str]:
    for test_set in _TEST_SETS:
        cells = findings.cells_on(test_set)
        mean, rows = estimate(cells), [estimate([cell])["increase"] for cell in cells]
        gains, losses = sum(row.low > 0 for row in rows), sum(row.high < 0 for row in rows)
        tuned = f" The steps chosen on validation change it by {shown(mean['tuned_increase'])}."
        yield (
            f"On the {test_set} test set, the {len(cells)} model(s) have a mean Dice of "
            f"{shown(mean['without_hull'])}, "
            f"and the hull changes it by {shown(mean['increase'])}. The interval lies above 0 for {gains} of them and "
            f"below 0 for {losses}.{tuned if findings.draw.validation else ''}"
        )


def _caveats(findings: HullFindings) -> Iterator[str]:
    draw = findings.draw
    if unknown := sum(not case.patient for case in (*draw.pool, *draw.validation, *draw.test)):
        yield (
            f"{unknown} picture(s) have no patient, so each counts as a subject of its own. If some share a slide, the "
            "scores are too high and the intervals too narrow. Give a case table with a 'patient' column."
        )
    subjects = {subject_of(picture.pair.case) for cell in findings.cells for picture in cell.pictures}
    if len(subjects) < _FEW_SUBJECTS:
        yield f"The scores rest on {len(subjects)} test subject(s), which is too few for trustworthy intervals."
    if (fewest := min(entrant.model.steps for entrant in findings.entrants)) < _FEW_STEPS:
        yield f"The shortest training took {fewest:,} steps. Runs so short do not rank the networks, or judge the hull."


def _dice_table(findings: HullFindings, test_set: TestSet) -> Table:
    def row(network: str, split: str, cells: Sequence[Cell]) -> Row:
        values = estimate(cells)
        figures = {title: shown(values[name]) for name, title in zip(_measures(findings), _TITLES, strict=False)}
        return {"Model": network, "Split": split, **figures}

    cells = findings.cells_on(test_set)
    rows = [row(network_title(cell.network), cell.split, [cell]) for cell in cells]
    counts = " to ".join(map(str, sorted({extreme(len(cell.pictures) for cell in cells) for extreme in (min, max)})))
    noise = f", with Gaussian noise of {findings.hull.noise_std:g}" if test_set == "noisy" else ""
    caption = f"Mean Dice on the {test_set} test set{noise}, over the {counts} picture(s) whose reference has a label."
    return Table(caption, rows, f"dice_{test_set}")


def _increase_chart(findings: HullFindings) -> Picture:
    labels = [f"{network_title(cell.network)}, {cell.split}" for cell in findings.cells_on("normal")]
    with chart(6, 1.1 + 0.25 * len(labels)) as figure:
        axes = figure.subplots()
        for test_set, shift, colour in zip(_TEST_SETS, (-0.15, 0.15), COLOURS, strict=False):
            values, lows, highs = zip(
                *(astuple(estimate([cell])["increase"]) for cell in findings.cells_on(test_set)), strict=True
            )
            places = [row + shift for row in range(len(labels))]
            axes.hlines(places, lows, highs, color=colour)
            axes.plot(values, places, "o", color=colour, markersize=4, label=f"{test_set} test set")
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set(xlabel="Change in mean Dice", ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), labels)
        figure.legend(loc="outside upper center", ncols=2)
        return as_picture(figure, "What the hull adds to each model, with 95% intervals.", "hull_increase")


def _examples(findings: HullFindings) -> list[Picture]:
    scored = [
        (each.with_hull - each.without_hull, cell, each)
        for cell in findings.cells_on("normal")
        for each in cell.pictures
    ]
    pictures = []
    for sign, title in ((1, "gain"), (-1, "loss")):
        if changed := [item for item in scored if sign * item[0] > 0]:
            _, cell, picture = max(changed, key=lambda item: abs(item[0]))
            image = picture.pair.case.read_image()
            raw, hull, reference = picture.pair.read_processed(HULL.apply, image.grid)
            caption = (
                f"The largest {title}: {picture.pair.name}, by {network_title(cell.network)} on split {cell.split}. "
                f"Dice goes from {picture.without_hull:.3f} to {picture.with_hull:.3f}. "
                "The reference is blue, the prediction orange and its hull green."
            )
            pictures.append(overlay(image, reference, raw, hull, caption=caption))
    return pictures


def _split_table(findings: HullFindings) -> Table:
    def row(title: str, cases: Sequence[Case]) -> Row:
        groups = {(case.group or "").casefold() for case in cases} - {""}
        return {
            "Set": title,
            "Groups": len(groups) or None,
            "Subjects": len(set(map(subject_of, cases))),
            "Pictures": len(cases),
        }

    draw = findings.draw
    sets = {"All training pictures": draw.pool}
    for name, cases in draw.splits.items():
        sets[f"Split {name}: {SHARES[name][0]:.0%} of subjects, {SHARES[name][1]:.0%} of their pictures"] = cases
    sets |= {"Validation": draw.validation, "Test": draw.test}
    return Table("The sets. Shares are rounded up.", [row(*item) for item in sets.items() if item[1]], "splits")


def _training_table(findings: HullFindings) -> Table:
    rows: list[Row] = []
    for entrant in findings.entrants:
        model, card = entrant.model, entrant.card
        tuned = {
            "Validation Dice": model.validation_dice,
            "Tuned steps": "; ".join(card.postprocessing.describe()) or "none",
        }
        rows.append(
            {
                "Model": network_title(model.network),
                "Split": entrant.split,
                "Steps": model.steps,
                "Minutes": model.seconds / 60,
                "Patch": " × ".join(map(str, card.configuration.patch_size)),
                "Downscaled by": f"{card.configuration.spacing_mm[0]:.1f}",
                **(tuned if findings.draw.validation else {}),
            }
        )
    return Table(f"Each model's training, with the recipe '{findings.entrants[0].model.recipe}'.", rows, "training")


def _methods(findings: HullFindings) -> Iterator[str]:
    yield (
        f"The design is that of {PAPER}. Subjects are drawn within each group, and no subject is in more than one of "
        "the training, validation and test sets. Every split is planned on its own pictures, and all share "
        "one test set."
    )
    yield (
        "The hull is filled around each connected component of each label. The noisy test set adds Gaussian noise with "
        f"a standard deviation of {findings.hull.noise_std:g} to each channel, on a scale from 0 for black to 1 for "
        "white, and clips to that scale."
    )
    if findings.draw.validation:
        yield (
            "Each model's tuned steps are chosen on the validation pictures, which have no added noise, and on no "
            "test picture."
        )
    yield (
        "Dice is the mean over the pictures whose reference has a label, and a miss counts as 0. Intervals come from "
        f"{RESAMPLES:,} resamples of whole test subjects, and increases are paired by picture. They cover "
        "the choice of "
        "test subjects, but not the chance in training or in the draw of a split, and are not corrected for the "
        "number of rows."
    )


def save_scores(folder: Path, findings: HullFindings) -> None:
    """Write the numbers at full precision."""
    means, pictures = [], []
    measures = _measures(findings)
    for cell in findings.cells:
        which = {"test_set": cell.test_set, "network": cell.network, "split": cell.split}
        values = estimate([cell])
        columns = {key: value for name in measures for key, value in values[name].columns(name).items()}
        means.append({**which, "pictures": len(cell.pictures), **columns})
        for each in cell.pictures:
            dice = {name: getattr(each, name) for name in measures if hasattr(each, name)}
            pictures.append({**which, "case": each.pair.name, "patient": each.pair.case.patient, **dice})
    write_csv(folder / "means.csv", means)
    write_csv(folder / "pictures.csv", pictures)
