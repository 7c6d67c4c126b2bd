"""The Methods, written from what ran."""

import statistics
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from typing import Final

from nnseg.radiomics.options import DEFAULT_FEATURES
from nnseg.reports import comparison
from nnseg.reports.evaluation import describe_methods
from nnseg.reports.page import Text
from nnseg.runtime.durations import spell_duration
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report.cases import cohort_title
from nnseg.studies.page import joined, spanned

_OPTIMISERS: Final = {"sgd": "SGD with Nesterov momentum", "adam": "Adam", "muon": "Muon"}


def methods(findings: Findings) -> list[Text]:
    scoring = describe_methods(findings.finalists[0].results)
    paragraphs = [_cohorts(findings), _models(findings), _tuning(findings), scoring, _statistics(findings)]
    unknown = (
        "nnseg cannot know, and a paper must add: the criteria for inclusion, the scanners and contrast protocols, how "
        "the truth and the outlines were established, whether readers were blinded, and the ethical approval."
    )
    return [*(Text(" ".join(sentences)) for sentences in paragraphs), Text(unknown, is_caveat=True)]


def _some_of(titles: Sequence[str], every: Collection[str]) -> str:
    return "every model" if len(titles) == len(every) > 1 else joined(titles)


def _cohorts(findings: Findings) -> Iterator[str]:
    data, enrolment = findings.design.data, findings.enrolment
    positives = sum(findings.surveyed[case.name].is_positive for case in enrolment.cases)
    yield (
        f"The study used {len(enrolment.cases)} {'synthetic ' if data.synthetic else ''}scans, {positives} "
        "positive and "
        f"{len(enrolment.cases) - positives} negative, and was run with nnseg {version('nnseg')}."
    )
    if enrolment.failures:
        yield f"Another {len(enrolment.failures)} could not be used."
    if data.test_sites:
        yield f"The scans of {joined(data.test_sites)} were held out for external testing."
    if data.test_from:
        yield (
            f"{'Other scans' if data.test_sites else 'Scans'} from {data.test_from} on were held out for "
            "internal testing."
        )
    sizes = (
        f"{cohort_title(cohort, findings)} (n = {sum(case.cohort == cohort for case in enrolment.cases)})"
        for cohort in enrolment.cohorts
    )
    yield f"The {'cohorts were' if len(enrolment.cohorts) > 1 else 'cohort was'} {joined(sizes)}."
    if findings.fold_count > 1:
        folds = findings.trained_folds
        which = "each in turn" if len(folds) == findings.fold_count else f"fold {joined(folds)}"
        yield (
            f"The scans not held out were split by patient into {findings.fold_count} folds, and {which} served "
            "for validation."
        )


def _models(findings: Findings) -> Iterator[str]:
    trained = findings.trainings
    if given := [masks.name for masks in findings.design.masks]:
        yield f"The masks of {joined(given)} were made outside this study, which says nothing of their training."
    if not trained:
        return
    records = [record for training in trained.values() for record in training.folds.values()]
    recipe = records[0].settings.recipe
    losses = [
        name
        for name, weight in (("Dice", recipe.dice_weight), ("cross-entropy", recipe.cross_entropy_weight))
        if weight
    ]
    yield (
        f"{joined(trained)} {'were' if len(trained) > 1 else 'was'} trained from a plan made by nnU-Net's planner "
        f"(nnunetv2 {version('nnunetv2')}), with {_OPTIMISERS[recipe.optimiser]} at a learning rate of {recipe.rate:g} "
        f"that {'warmed up and then ' if recipe.warm_up else ''}decayed to zero, on {' plus '.join(losses)} loss."
    )
    yield (
        f"Each fold of each model took {spanned([record.standing.step for record in records])} steps, in "
        f"{spell_duration(statistics.fmean(record.standing.seconds for record in records))} on average, on "
        f"{joined(dict.fromkeys(record.device for record in records))}, with the seed {records[0].settings.seed}."
    )
    if scaled := findings.scaled_models:
        yield (
            f"To fit that length, the plan was scaled down for {_some_of(scaled, trained)}; the table of the training "
            "gives the sizes."
        )
    setups = {title: training.first.setup for title, training in trained.items()}
    mirrored = [title for title, setup in setups.items() if setup.mirror_axes and setup.mirrors_by_default]
    mirroring = f", averaged over mirror images for {_some_of(mirrored, trained)}" if mirrored else ""
    yield f"Masks were predicted with Gaussian-weighted tiles{mirroring}."
    if len(findings.trained_folds) > 1 and findings.is_tested:
        yield (
            "Validation masks came from the fold that had not seen the case, and test masks from the mean of the folds."
        )


def _tuning(findings: Findings) -> Iterator[str]:
    if not findings.validated:
        yield "With no validation cohort, no post-processing was tuned and no model was chosen."
        return
    row = findings.validated[0].detection
    judged = "total predicted volume" if findings.design.selection.per == "case" else "predicted lesions' volumes"
    if row["positives"] and row["negatives"]:
        yield f"On the validation cohort, each model's cut on a case's {judged} was put at the maximum of Youden's J."
    else:
        yield (
            "No volume cut was chosen, as the validation cohort has no "
            f"{'negative' if row['positives'] else 'positive'} case."
        )
    if not findings.design.rules.tunes_only_the_filter and row["positives"]:
        yield (
            "Largest-component selection, hole filling and convex hulls were kept only where they raised "
            "mean Dice there."
        )
    if len(findings.finalists) < len(findings.validated):
        chosen = joined(f"{each.title} for {each.candidate.family}" for each in findings.finalists)
        yield (
            "The model of each family with the best detection accuracy, and on a tie the best Dice, was "
            f"chosen: {chosen}."
        )
    for each in findings.finalists:
        yield f"Post-processing for {each.title}: {'; '.join(each.steps.describe()) or 'none'}."
    if findings.is_tested:
        yield "The test cohorts took no part in this study's planning, training, tuning or choice of models."


def _statistics(findings: Findings) -> Iterator[str]:
    design = findings.design
    yield "Numbers that describe the cohorts are mean ± SD or median (IQR), as the Shapiro-Wilk test at 0.05 decides."
    if readers := [
        name for name in findings.enrolment.readers if any(name in each.calls for each in findings.readings.values())
    ]:
        yield (
            f"The {'synthetic ' if design.data.synthetic else ''}calls of {joined(readers)} were compared with "
            "the models'."
        )
    if findings.comparisons:
        yield comparison.describe_reader_methods(design.metrics.intervals)
        which = "corrected" if design.rules.judged_by == "p_holm" else "uncorrected"
        yield f"Cohorts were tested apart, and a difference is stated where the {which} p is below {comparison.LEVEL}."
    if findings.paired:
        yield comparison.describe_paired_methods()
    if findings.stability.runs:
        run = next(iter(findings.stability.runs.values()))
        settings = (
            "its default settings"
            if design.radiomics.features == DEFAULT_FEATURES
            else "the settings in radiomics/*/parameters.json"
        )
        yield (
            f"{len({row['feature'] for row in run.icc})} radiomic features were extracted by PyRadiomics' "
            "definitions with "
            f"{settings}, from the positives that every chosen model found. A feature counts as stable where its "
            f"{design.radiomics.icc_form} is above {design.radiomics.threshold:g}."
        )
