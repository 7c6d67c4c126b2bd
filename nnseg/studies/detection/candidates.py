"""The models of a study, trained or given as masks: tuning them, choosing among them and scoring them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cohorts import TRAIN, is_test
from nnseg.datasets.finding import find_masks
from nnseg.datasets.pairing import Pair, Pairing
from nnseg.evaluation.groups import Group
from nnseg.evaluation.results import Results
from nnseg.evaluation.saving import save_results
from nnseg.evaluation.scoring import ANY
from nnseg.evaluation.summary import Statistics, Summary, summarise
from nnseg.imaging.io import write_mask
from nnseg.imaging.options import ReadOptions
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import StepsFile
from nnseg.postprocessing.tuning import tune_steps
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.studies.design import Design, Masks
from nnseg.studies.enrolment import Enrolment, cohorts_in_order
from nnseg.studies.folder import StudyFolder
from nnseg.workflows.evaluate import Evaluation, evaluate_pairs
from nnseg.workflows.scoring import score_pairs

if TYPE_CHECKING:
    from nnseg.studies.detection.training import TrainingRecord


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """`name` is safe as a folder's name. A trained model's `masks` are those of the validation cases."""

    name: str
    title: str
    family: str
    masks: Found
    training: "TrainingRecord | None" = None


@dataclass(frozen=True, slots=True)
class Scored:
    """A model on one set of cases, with the steps that were chosen on validation and the reasons for them."""

    candidate: Candidate
    steps: Steps
    reasons: tuple[str, ...]
    evaluation: Evaluation
    summary: Summary

    @property
    def title(self) -> str:
        return self.candidate.title

    @property
    def detection(self) -> Statistics:
        """Over all of its cases, after the steps."""
        return self.summary.detection_of(self.summary.groups[0], ANY, "processed")

    @property
    def results(self) -> Results:
        return self.evaluation.results

    @property
    def cohorts(self) -> dict[str, Group]:
        groups = self.summary.groups
        by_name = {group.name: group for group in groups if group.by == "cohort"}
        return {name: by_name.get(name, groups[0]) for name in cohorts_in_order(each.case for each in groups[0].scores)}

    @property
    def dice(self) -> float:
        return (self.summary.overall_segmentation() or {}).get("dice", math.nan)


def open_masks(given: Masks, reading: ReadOptions, enrolment: Enrolment) -> Candidate:
    parts = [find_masks(path, reading) for path in given.path]
    outcomes: dict[str, Case | Failure] = {}
    for part in parts:
        named = {case.name: case for case in part.cases} | {failure.case: failure for failure in part.failures}
        if repeated := sorted(outcomes.keys() & named.keys()):
            raise NnsegError(f"{list_some(given.path)}: {list_some(repeated)} has a mask in two of them. Keep one.")
        outcomes |= named
    cohorts = {case.cohort for case in enrolment.cases if case.name in outcomes}
    if not cohorts or (enrolment.test and not any(map(is_test, cohorts))):
        wanted = enrolment.test or [case.name for case in enrolment.cases]
        raise NnsegError(
            f"{list_some(given.path)}: it has no mask of the cases to score, such as {list_some(wanted, 3)}. "
            "Name each mask as its case, and list every folder of this model in its path."
        )
    masks = Found.of(list(outcomes.values()), [note for part in parts for note in part.notes])
    return Candidate(name=given.name, title=given.name, family=given.family or given.name, masks=masks)


def choose(validated: Sequence[Scored]) -> list[Scored]:
    """Return the most accurate model of each family. Mean Dice breaks a tie, and then the order of the models."""
    best: dict[str, Scored] = {}
    for each in sorted(validated, key=lambda each: (-each.detection["accuracy"], -_or_zero(each.dice))):
        best.setdefault(each.candidate.family.casefold(), each)
    return [each for each in validated if any(each is winner for winner in best.values())]


@dataclass(frozen=True, slots=True)
class Examiner:
    design: Design
    enrolment: Enrolment
    folder: StudyFolder
    on_progress: OnProgress

    def validate(self, candidate: Candidate) -> Scored:
        pairing = self._pairing(candidate, candidate.masks, self.enrolment.validation)
        ignored = self.enrolment.references.ignore_label
        further = [Pair(case, None, ignore_label=ignored) for case in self.enrolment.cases if case.cohort == TRAIN]
        tuning = tune_steps(pairing.pairs, per=self.design.selection.per, further=further, on_progress=self.on_progress)
        steps, reasons = tuning.steps, tuning.notes
        if self.design.rules.tunes_only_the_filter:
            steps = Steps(min_volume_mm3=steps.min_volume_mm3, per=steps.per)
            reasons = tuple(note for note in reasons if note.startswith("Volume filter"))
        StepsFile(**dict(steps), notes=reasons).save(self.folder.steps(candidate.name))
        results, failures = score_pairs(pairing, steps=steps, **self._settings())
        summary = summarise(results) if any(not score.problem for score in results.scores) else None
        return _scored(candidate, steps, reasons, Evaluation(results=results, summary=summary, failures=(*failures,)))

    def examine(self, candidate: Candidate, tuned: Scored | None, masks: Found, names: Sequence[str]) -> Scored:
        """Score the cases that the study reports on, and write their tables and their processed masks."""
        steps, reasons = (tuned.steps, tuned.reasons) if tuned else (Steps(per=self.design.selection.per), ())
        pairing = self._pairing(candidate, masks, names)
        scored = _scored(candidate, steps, reasons, evaluate_pairs(pairing, steps=steps, **self._settings()))
        evaluation, processed = scored.evaluation, self.folder.processed(candidate.name)
        save_results(
            self.folder.scores(candidate.name), evaluation.results, scored.summary, failures=evaluation.failures
        )

        def write(pair: Pair) -> None:
            write_mask(pair.read_processed(steps.apply)[1], processed / f"{pair.name}.nii.gz")

        usable = {score.case.name for score in evaluation.results.scores if score.is_outlined and not score.problem}
        pairs = [pair for pair in pairing.pairs if pair.name in usable]
        if failures := run_cases(write, pairs, stage="Writing masks", on_progress=self.on_progress)[1]:
            raise NnsegError(failures[0].message)  # It has just been read, so the fault lies with the output.
        return scored

    def _pairing(self, candidate: Candidate, masks: Found, names: Sequence[str]) -> Pairing:
        try:
            return self.enrolment.pair(masks, names)
        except NnsegError as error:
            raise NnsegError(f"{candidate.title}: {error}") from None

    def _settings(self) -> dict[str, Any]:
        labels = self.enrolment.references.labels
        return {"labels": labels, "metrics": self.design.metrics, "on_progress": self.on_progress}


def _scored(candidate: Candidate, steps: Steps, reasons: tuple[str, ...], evaluation: Evaluation) -> Scored:
    if evaluation.summary is None:
        causes = list_some((failure.message for failure in evaluation.failures), most=2)
        raise NnsegError(f"{candidate.title}: none of its masks can be scored. {causes}")
    return Scored(candidate, steps, reasons, evaluation, evaluation.summary)


def _or_zero(value: float) -> float:
    return 0 if math.isnan(value) else value
