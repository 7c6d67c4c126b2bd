"""The detection study: cohorts, planning, training, tuning, the test cohorts, readers, radiomics and the report."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from nnseg.datasets.cohorts import is_test
from nnseg.imaging.io import is_picture
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.runtime.tables import write_csv
from nnseg.studies.design import Design
from nnseg.studies.detection.candidates import Candidate, Examiner, Scored, choose, open_masks
from nnseg.studies.detection.findings import Findings
from nnseg.studies.detection.report.page import report_of
from nnseg.studies.detection.stability import measure_stability
from nnseg.studies.enrolment import Enrolment, enrol, survey
from nnseg.studies.folder import StudyFolder
from nnseg.studies.outcome import Prepared, Request
from nnseg.studies.page import Report

if TYPE_CHECKING:
    from nnseg.studies.training import Trainer

logger = logging.getLogger(__name__)


def prepare(request: Request) -> Prepared:
    design, enrolment = request.design, enrol(request.design)
    given = [open_masks(masks, design.reading, enrolment) for masks in design.masks]
    trainer = _trainer(request)
    titles = [*(trainer.check() if trainer else ()), *(each.title for each in given)]
    if any(is_picture(path) for case in enrolment.cases for path in case.files):
        raise NnsegError(
            f"{design.data.dataset}: a detection study measures volumes, and these are pictures. "
            "Use `nnseg evaluate` and `nnseg compare` on them, or a study with a [hull] section."
        )

    def run() -> Report:
        findings = _run(Examiner(design, enrolment, request.folder, request.on_progress), given, trainer)
        _save_comparisons(findings, request.folder)
        return report_of(findings)

    return Prepared(enrolment.references.found, list(_intentions(design, enrolment, titles, trainer)), run)


def _trainer(request: Request) -> "Trainer | None":
    if request.design.training is None:
        return None
    from nnseg.studies.training import Trainer

    return Trainer(request)


def _run(examiner: Examiner, given: Sequence[Candidate], trainer: "Trainer | None") -> Findings:
    design, enrolment, folder, on_progress = examiner.design, examiner.enrolment, examiner.folder, examiner.on_progress
    candidates, fold_count, notes = list(given), 0, enrolment.references.found.notes
    if trainer:
        from nnseg.studies.detection.training import train_candidates, trained_folds
        from nnseg.studies.planning import plan_study

        planning = plan_study(design, trainer.training, enrolment, folder, on_progress)
        splits, notes = planning.project.splits, planning.notes
        validation = {name for fold in trained_folds(trainer, planning.project) for name in splits[fold].val}
        enrolment, fold_count = enrolment.without(planning.failures).validating_on(validation), len(splits)
    elif not enrolment.validation:
        enrolment, notes = _validating_on_masks(enrolment, given, notes)
    surveyed, unreadable = survey(enrolment, on_progress)
    examiner = replace(examiner, enrolment=enrolment.without(unreadable))
    if trainer:
        candidates[:0] = train_candidates(trainer, planning.project)
    validated = [examiner.validate(each) for each in candidates] if examiner.enrolment.validation else []
    finalists = _examine_finalists(examiner, candidates, validated, trainer)
    return Findings(
        design=design,
        enrolment=examiner.enrolment,
        surveyed=surveyed,
        fold_count=fold_count,
        notes=notes,
        validated=validated,
        finalists=finalists,
        stability=measure_stability(design, finalists, folder, on_progress),
    )


def _validating_on_masks(
    enrolment: Enrolment, given: Sequence[Candidate], notes: tuple[str, ...]
) -> tuple[Enrolment, tuple[str, ...]]:
    """With no validation cohort in the table, the masks of training cases can only be meant as out-of-fold ones."""
    masked = {case.name for each in given for case in each.masks.cases}
    masked |= {failure.case for each in given for failure in each.masks.failures}
    enrolment = enrolment.validating_on(masked)
    if not enrolment.validation:
        return enrolment, notes
    unmasked = len(enrolment.cases) - len(enrolment.validation) - len(enrolment.test)
    note = (
        f"The table names no validation cohort, so the {len(enrolment.validation)} cases outside the test cohorts that "
        "have a mask serve as one. nnseg cannot check that no model was trained on them."
    )
    rest = f" The {unmasked} with no mask from any model count as training cases, not as misses." if unmasked else ""
    return enrolment, (*notes, note + rest)


def _examine_finalists(
    examiner: Examiner, candidates: Sequence[Candidate], validated: Sequence[Scored], trainer: "Trainer | None"
) -> list[Scored]:
    enrolment = examiner.enrolment
    if not enrolment.test and not enrolment.validation:
        raise NnsegError(f"No case is left to score. {enrolment.failures[0].message}")
    chosen = validated if examiner.design.selection.test_every_model else choose(validated)
    tuned = {each.candidate.name: each for each in chosen}
    entrants = [each for each in candidates if each.name in tuned or not validated]
    examiner.folder.keep_predictions([each.name for each in entrants if each.training and enrolment.test])
    finalists, names = [], enrolment.test or enrolment.validation
    for candidate in entrants:
        masks = candidate.masks
        if trainer and candidate.training and enrolment.test:
            logger.info("%s goes on to the test cohorts. Its masks are saved raw, and filtered after.", candidate.title)
            from nnseg.studies.detection.training import predict_tests

            masks = predict_tests(trainer, candidate, candidate.training, enrolment)
        finalists.append(examiner.examine(candidate, tuned.get(candidate.name), masks, names))
    return finalists


def _save_comparisons(findings: Findings, folder: StudyFolder) -> None:
    """Write the tables of `nnseg compare` at full precision, with a column for the cohort."""
    tables = {
        name: [
            {"cohort": cohort, **row} for cohort, each in findings.comparisons.items() for row in getattr(each, name)
        ]
        for name in ("readers", "mcnemar", "kappa")
    }
    for name, rows in (tables | {"paired": findings.paired}).items():
        if rows:
            write_csv(folder.comparison(name), rows)


def _intentions(
    design: Design, enrolment: Enrolment, titles: Sequence[str], trainer: "Trainer | None"
) -> Iterator[str]:
    counts = Counter(case.cohort for case in enrolment.cases)
    tests = [cohort for cohort in enrolment.cohorts if is_test(cohort)]
    yield f"Cohorts: {', '.join(f'{cohort} {counts[cohort]}' for cohort in enrolment.cohorts)}."
    yield f"Models: {', '.join(titles)}."
    if trainer:
        training = trainer.training
        folds = training.trained_folds or design.rules.trained_folds or range(training.folds)
        split = "the table's split" if enrolment.validation else f"fold {list_some(folds)} of {training.folds}"
        yield f"Training: the recipe '{trainer.recipe}' on {split}, with {training.length}."
    steps = "the volume filter" if design.rules.tunes_only_the_filter else "the volume filter and the other steps"
    yield f"Validation: tune {steps}, by {design.selection.per}, for each model."
    who = "every model" if design.selection.test_every_model else "the most accurate model of each family"
    yield f"Test: {who} on {', '.join(tests)}." if tests else "Test: none. The report will rest on validation alone."
    yield f"Readers: {', '.join(enrolment.readers) or 'none'}."
    yield f"Radiomics: {design.radiomics.icc_form if design.radiomics.run else 'none'}."
