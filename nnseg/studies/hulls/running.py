"""Training every network on every split, and scoring it on both test sets. Each split is a project of its own."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cohorts import TRAIN, VALIDATION
from nnseg.imaging.io import is_picture
from nnseg.imaging.sources import VolumeFile
from nnseg.inference.card import CARD_NAME, ModelCard
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.tables import write_csv
from nnseg.studies.design import Data, Design, Hull
from nnseg.studies.enrolment import Enrolment, enrol
from nnseg.studies.folder import StudyFolder
from nnseg.studies.hulls.noise import write_noisy
from nnseg.studies.hulls.scores import Cell, TestSet, score_pictures
from nnseg.studies.hulls.splits import Draw, draw_splits
from nnseg.studies.planning import plan_study
from nnseg.studies.training import Trainer
from nnseg.tasks.concluding import TrainedModel
from nnseg.workflows.predict import predict

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Entrant:
    split: str
    model: TrainedModel
    card: ModelCard


@dataclass(frozen=True, slots=True, kw_only=True)
class HullFindings:
    design: Design
    hull: Hull
    draw: Draw
    entrants: Sequence[Entrant]
    cells: Sequence[Cell]
    failures: tuple[Failure, ...]

    def cells_on(self, test_set: TestSet) -> list[Cell]:
        return [cell for cell in self.cells if cell.test_set == test_set]


def draw_study(trainer: Trainer, hull: Hull, enrolment: Enrolment) -> Draw:
    dataset, training = trainer.design.data.dataset, trainer.training
    if others := [case.name for case in enrolment.cases if [is_picture(each.path) for each in case.channels] != [True]]:
        raise NnsegError(
            f"{dataset}: the convex-hull study takes one picture for each case, and {list_some(others, 3)} is not one. "
            "Give PNG, JPEG or TIFF files."
        )
    validation_share = 1 / training.folds if trainer.design.protocol == "sound" else 0
    try:
        return draw_splits(
            enrolment.cases,
            hull.splits,
            test_share=hull.test_share,
            validation_share=validation_share,
            seed=training.seed,
        )
    except NnsegError as error:
        raise NnsegError(f"{dataset}: {error}") from None


def run_splits(trainer: Trainer, hull: Hull, draw: Draw, failures: Sequence[Failure]) -> HullFindings:
    request, training, failed = trainer.request, trainer.training, list(failures)
    request.folder.keep_splits(draw.splits)
    noisy = write_noisy(
        draw.test, request.folder.noisy, std=hull.noise_std, seed=training.seed, on_progress=request.on_progress
    )
    test_sets: dict[TestSet, Found] = {"normal": Found(tuple(draw.test)), "noisy": noisy}
    entrants: list[Entrant] = []
    cells: list[Cell] = []
    for name in draw.splits:
        logger.info("Split %s: %d training pictures.", name, len(draw.splits[name]))
        split = _Split.prepare(Trainer(request), draw, name, failed)
        for entrant in split.train(draw):
            entrants.append(entrant)
            cells += split.test(entrant, test_sets)
        request = replace(request, begun_s=time.monotonic())
    cells.sort(key=lambda cell: training.networks.index(cell.network))
    entrants.sort(key=lambda entrant: training.networks.index(entrant.model.network))
    return HullFindings(
        design=trainer.design, hull=hull, draw=draw, entrants=entrants, cells=cells, failures=(*failed,)
    )


@dataclass(frozen=True, slots=True)
class _Split:
    name: str
    trainer: Trainer
    enrolment: Enrolment
    failures: list[Failure]

    @classmethod
    def prepare(cls, whole: Trainer, draw: Draw, name: str, failures: list[Failure]) -> "_Split":
        """The test cases are listed too, so that planning refuses a picture that lies on both sides."""
        folder = StudyFolder(whole.request.folder.split(name))
        table = folder.path / "cases.csv"
        write_csv(table, _rows({TRAIN: draw.splits[name], VALIDATION: draw.validation, "test": draw.test}))
        budget = whole.training.budget and f"{parse_duration(whole.training.budget) / len(draw.splits):.3f}s"
        training = whole.training.model_copy(update={"budget": budget})
        data = Data(dataset=table, modality=whole.design.data.modality)
        design = whole.design.model_copy(update={"data": data, "training": training})
        enrolment = enrol(design)
        try:
            failures += plan_study(design, training, enrolment, folder, whole.request.on_progress).failures
        except NnsegError as error:
            raise NnsegError(f"Split {name}: {error}") from None
        return cls(name, Trainer(replace(whole.request, design=design, folder=folder)), enrolment, failures)

    def train(self, draw: Draw) -> list[Entrant]:
        trained = self.trainer.run([0] if draw.validation else ["all"])
        if draw.validation and self.trainer.training.budget:  # A spent budget cuts validation short.
            trained = self.trainer.run([0])
        self.failures.extend(trained.failures)
        self.trainer.request.folder.keep_predictions(
            [f"{model.name}-{each}" for model in trained.models for each in ("normal", "noisy")]
        )
        return [Entrant(self.name, model, ModelCard.load(model.folder / CARD_NAME)) for model in trained.models]

    def test(self, entrant: Entrant, test_sets: Mapping[TestSet, Found]) -> Iterator[Cell]:
        request, model = self.trainer.request, entrant.model
        for test_set, pictures in test_sets.items():
            predicted = predict(
                model.folder,
                request.design.data.dataset,
                request.folder.predictions(f"{model.name}-{test_set}"),
                scans=pictures,
                raw=True,
                device=request.device,
                options=request.design.reading,
                on_progress=request.on_progress,
            )
            masks = tuple(Case(name=name, mask=VolumeFile(path)) for name, path in predicted.masks.items())
            pairing = self.enrolment.pair(Found(masks, predicted.failures), self.enrolment.test)
            scored, failures = score_pictures(pairing.pairs, entrant.card.postprocessing, request.on_progress)
            self.failures.extend(failures)
            yield Cell(network=model.network, split=self.name, test_set=test_set, pictures=scored)


def _rows(cohorts: Mapping[str, Sequence[Case]]) -> Iterator[dict[str, object]]:
    for cohort, cases in cohorts.items():
        for case in cases:
            files = {
                "image": str(case.channels[0].path.absolute()),
                "mask": case.mask and str(case.mask.path.absolute()),
            }
            known = {"status": case.status, "patient": case.patient, "group": case.group}
            yield {"case": case.name, **files, **known, "cohort": cohort}
