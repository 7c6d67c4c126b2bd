"""All that a study has found, and the comparisons that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nnseg.evaluation.paired import Outline, Outlines, compare_outlines
from nnseg.evaluation.readers import ReaderComparison, Readings, compare_readers
from nnseg.evaluation.scoring import CaseScore
from nnseg.runtime.errors import Failure
from nnseg.studies.design import Design
from nnseg.studies.detection.candidates import Scored
from nnseg.studies.detection.stability import Stability
from nnseg.studies.enrolment import Enrolled, Enrolment

if TYPE_CHECKING:
    from nnseg.studies.detection.training import TrainingRecord


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """`finalists` are scored on the test cohorts or, in a study that has none, on the validation cohort."""

    design: Design
    enrolment: Enrolment
    surveyed: Mapping[str, Enrolled]
    fold_count: int  # Of the plan; 0 where nothing was trained.
    notes: Sequence[str]
    validated: Sequence[Scored]
    finalists: Sequence[Scored]
    stability: Stability

    @property
    def is_tested(self) -> bool:
        return bool(self.enrolment.test)

    @cached_property
    def trainings(self) -> dict[str, "TrainingRecord"]:
        """By title, for the models that the study trained."""
        return {each.title: each.candidate.training for each in self.validated if each.candidate.training}

    @property
    def trained_folds(self) -> list[int]:
        return next((list(training.folds) for training in self.trainings.values()), [])

    @property
    def scaled_models(self) -> list[str]:
        return [title for title, training in self.trainings.items() if training.is_scaled]

    @cached_property
    def cohorts(self) -> list[str]:
        """Those that the finalists are scored on."""
        return list(self.finalists[0].cohorts)

    @cached_property
    def failures(self) -> tuple[Failure, ...]:
        scoring = [
            Failure(failure.case, f"{each.title}: {failure.message}")
            for each in (*self.validated, *self.finalists)
            for failure in each.evaluation.failures
        ]
        return tuple(dict.fromkeys([*self.enrolment.failures, *scoring, *self.stability.failures]))

    @cached_property
    def readings(self) -> dict[str, Readings]:
        """By cohort, the finalists' calls and those of each reader who read any of it."""
        return {cohort: self._readings(cohort) for cohort in self.cohorts}

    @cached_property
    def comparisons(self) -> dict[str, ReaderComparison]:
        """By cohort, wherever there are two to compare."""
        interval = self.design.metrics.intervals
        return {name: compare_readers(each, interval) for name, each in self.readings.items() if len(each.calls) > 1}

    @cached_property
    def paired(self) -> list[dict[str, Any]]:
        return [
            {"cohort": cohort, **row}
            for cohort in self.cohorts
            for row in compare_outlines({each.title: _outlines(each, cohort) for each in self.finalists})
        ]

    def _readings(self, cohort: str) -> Readings:
        scores = _scores_in(self.finalists[0], cohort)
        names = [score.case.name for score in scores]
        models = {
            each.title: {score.case.name: score.call() for score in _scores_in(each, cohort)} for each in self.finalists
        }
        calls = {
            who: [by_case.get(name) for name in names] for who, by_case in {**models, **self.enrolment.readers}.items()
        }
        given = {who: column for who, column in calls.items() if any(call is not None for call in column)}
        return Readings([score.has() for score in scores], given, [score.patient for score in scores])


def _scores_in(model: Scored, cohort: str) -> list[CaseScore]:
    return [score for score in model.results.scores if score.case.cohort == cohort]


def _outlines(model: Scored, cohort: str) -> Outlines:
    results = model.results
    return {
        str(label): {
            score.case.name: Outline(
                patient=score.patient,
                is_found=score.call(label),
                dice=score.of(label).processed.overlap.dice,
                hd95_mm=min(score.of(label).surfaces.hd95_mm, score.diagonal_mm),
            )
            for score in _scores_in(model, cohort)
            if score.is_outlined and score.has(label)
        }
        for label in results.structures
    }
