"""Planning a study's project, unless its data and settings are those of the last plan."""

import logging
from dataclasses import dataclass
from typing import ClassVar, Final

from nnseg.datasets.case import Case
from nnseg.plans.project import Project
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.hashing import hash_files, hash_text
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.runtime.stored import Stored
from nnseg.studies.design import Design, Training
from nnseg.studies.enrolment import Enrolment
from nnseg.studies.folder import StudyFolder
from nnseg.workflows.plan import plan

logger = logging.getLogger(__name__)

_RECEIPT_NAME: Final = "study.json"


class PlanReceipt(Stored):
    """What planning found, with the hash of all that it read."""

    CURE: ClassVar[str] = "Delete it."

    inputs: str
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Planning:
    project: Project
    failures: tuple[Failure, ...]
    notes: tuple[str, ...]


def plan_study(
    design: Design, training: Training, enrolment: Enrolment, folder: StudyFolder, on_progress: OnProgress
) -> Planning:
    data, path = design.data, folder.project / _RECEIPT_NAME
    states, unreadable = run_cases(_state, enrolment.cases, stage="Checking files", on_progress=on_progress)
    settings = (data.dataset.resolve(), data.modality, data.cohort_rule, data.date_order, training.folds, training.seed)
    listing = (enrolment.references.labels, enrolment.references.ignore_label, enrolment.failures, unreadable)
    inputs = hash_text(repr(settings), repr(design.reading), repr(listing), *states)
    try:
        receipt = PlanReceipt.load(path)
        if receipt.inputs == inputs:
            project = Project.open(folder.project)
            project.read_cases(on_progress)
            logger.info("The plan is current.")
            return Planning(project, receipt.failures, receipt.notes)
    except NnsegError:
        logger.debug("There is no current plan.", exc_info=True)
    path.unlink(missing_ok=True)
    planned = plan(
        data.dataset,
        folder.project,
        task="segmentation",
        modality=data.modality or None,
        folds=training.folds,
        test_sites=data.test_sites,
        test_from=data.test_from,
        date_order=data.date_order,
        seed=training.seed,
        options=design.reading,
        on_progress=on_progress,
    )
    assert isinstance(planned.project, Project)
    PlanReceipt(inputs=inputs, failures=planned.failures, notes=planned.notes).save(path)
    return Planning(planned.project, planned.failures, planned.notes)


def _state(case: Case) -> str:
    return repr((case.name, case.patient, case.status, case.cohort, case.site, hash_files(case.files)))
