"""Training a detection study's models, and predicting its test cohorts. Only this part of it loads torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnseg.datasets.case import Case, Found
from nnseg.datasets.references import restricted
from nnseg.imaging.sources import VolumeFile
from nnseg.plans.plan import Configuration
from nnseg.plans.project import Project
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.studies.detection.candidates import Candidate
from nnseg.studies.enrolment import Enrolment
from nnseg.studies.training import Trainer, model_title, network_family
from nnseg.tasks.concluding import TrainedModel
from nnseg.tasks.segmentation.records import FoldRecord, ModelFolder
from nnseg.workflows.predict import predict


@dataclass(frozen=True, slots=True)
class TrainingRecord:
    folder: Path
    folds: Mapping[int, FoldRecord]
    planned: Configuration

    @property
    def is_scaled(self) -> bool:
        return self.first.setup.configuration != self.planned

    @property
    def first(self) -> FoldRecord:
        return next(iter(self.folds.values()))


def trained_folds(trainer: Trainer, project: Project) -> list[int]:
    if not project.splits:
        raise NnsegError(f"{trainer.design.data.dataset}: too few patients have a label to validate on any. Add cases.")
    wanted = trainer.training.trained_folds or trainer.design.rules.trained_folds or range(len(project.splits))
    if max(wanted) >= len(project.splits):
        raise NnsegError(f"The plan has {len(project.splits)} fold(s), counted from 0. Correct trained_folds.")
    return sorted(set(wanted))


def train_candidates(trainer: Trainer, project: Project) -> list[Candidate]:
    """Return the models in the file's order."""
    folds = trained_folds(trainer, project)
    validation = {name for fold in folds for name in project.splits[fold].val}
    trained = trainer.run(folds)
    # A spent budget cuts validation short, and the second call finishes it.
    if any(not ModelFolder(model.folder).mask_path(name).exists() for model in trained.models for name in validation):
        trained = trainer.run(folds)
    configs, networks = trainer.training.configs, trainer.training.networks
    models = sorted(
        # A cascade also trains its low-resolution stage, which competes only if it is asked for.
        (model for model in trained.models if not configs or model.configuration in configs),
        key=lambda model: (networks.index(model.network), configs.index(model.configuration) if configs else 0),
    )
    return [_candidate(model, project, folds, trained.failures) for model in models]


def predict_tests(trainer: Trainer, candidate: Candidate, record: TrainingRecord, enrolment: Enrolment) -> Found:
    predicted = predict(
        record.folder,
        trainer.design.data.dataset,
        trainer.request.folder.predictions(candidate.name),
        scans=Found(restricted(enrolment.references.found, set(enrolment.test)).cases),
        raw=True,
        folds=list(record.folds),
        device=trainer.request.device,
        options=trainer.design.reading,
        on_progress=trainer.request.on_progress,
    )
    cases = tuple(Case(name=name, mask=VolumeFile(path)) for name, path in predicted.masks.items())
    return Found(cases, predicted.failures)


def _candidate(model: TrainedModel, project: Project, folds: Sequence[int], failures: Sequence[Failure]) -> Candidate:
    folder = ModelFolder(model.folder)
    records = {fold: record for fold in folds if (record := folder.finished_folds()[fold])}
    paths = {name: folder.mask_path(name) for fold in folds for name in project.splits[fold].val}
    cases = tuple(Case(name=name, mask=VolumeFile(path)) for name, path in paths.items() if path.exists())
    return Candidate(
        name=model.name,
        title=model_title(model.configuration, model.network),
        family=network_family(model.network),
        masks=Found(cases, tuple(failures)),
        training=TrainingRecord(model.folder, records, project.plan.configurations[model.configuration]),
    )
