"""Fine-tuning a study's backbones and testing them. Each variant of the pictures is a project of its own."""

import itertools
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nnseg.datasets.case import Case, Found
from nnseg.datasets.cohorts import TRAIN
from nnseg.datasets.layouts import Dataset
from nnseg.evaluation.classes.calls import Calls
from nnseg.evaluation.classes.predictions import read_predictions
from nnseg.inference.card import CARD_NAME
from nnseg.inference.classes.loading import ClassifierCard
from nnseg.networks.compute import choose_compute
from nnseg.runtime.durations import parse_duration
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.tables import write_csv
from nnseg.studies.classes.backbones import Backbone, backbone_title, check_backbones
from nnseg.studies.classes.pictures import TEST, Pictures
from nnseg.studies.design import Training
from nnseg.studies.folder import StudyFolder
from nnseg.studies.outcome import Request
from nnseg.studies.page import joined, spanned
from nnseg.studies.training import TRAINING_SHARE, train_current
from nnseg.tasks.classification.recipes import ClassRecipe, find_class_recipe
from nnseg.tasks.classification.records import ClassifierFolder
from nnseg.trainers.state import Point
from nnseg.workflows.plan import plan
from nnseg.workflows.predict import predict

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuned:
    """One backbone on one variant. `calls` are on the test set, and calibrated if there is a `temperature`."""

    backbone: Backbone
    variant: str
    recipe: ClassRecipe
    folder: Path
    steps: int
    epochs: float
    seconds: float
    curve: Sequence[Point]
    temperature: float | None
    calls: Calls
    raw_calls: Calls
    failures: tuple[Failure, ...]


@dataclass(frozen=True, slots=True)
class Tuner:
    request: Request
    training: Training
    networks: Sequence[str]
    recipe: ClassRecipe
    calibrates: bool = False

    @classmethod
    def checked(cls, request: Request, *, networks: Sequence[str], recipe: str) -> Self:
        """Refuse unknown names before any work is done. `networks` and `recipe` are the paper's."""
        training = request.design.training or Training()
        asked = training.networks if "networks" in training.model_fields_set else networks
        check_backbones(asked, request.design.classes)
        choose_compute(request.device)
        chosen = find_class_recipe(training.recipe or recipe)
        if chosen.method != "fine-tune":
            raise NnsegError(f"This study fine-tunes, and the recipe '{chosen.name}' may not. Choose 'fine-tune'.")
        return cls(request, training, asked, chosen)

    def intentions(self, dataset: Dataset) -> Iterator[str]:
        design, counts = self.request.design, Counter(case.class_name for case in dataset.found.cases)
        yield f"Classes: {', '.join(f'{name} {count}' for name, count in counts.items() if name)}."
        shares = "/".join(f"{100 * share:.0f}" for share in design.classes.shares)
        yield f"Split: {shares}, {'by patient or group of slices' if design.protocol == 'sound' else 'at random'}."
        titles = ", ".join(map(backbone_title, self.networks))
        yield f"Fine-tuning: {titles}, by the recipe '{self.recipe.name}', with {self.training.length}."

    def fine_tune(
        self, pictures: Pictures, backbones: Mapping[str, Backbone], variants: Mapping[str, Sequence[Case]]
    ) -> list[Tuned]:
        """Each of `variants` has the cases of `pictures`, with files of its own."""
        self.request.folder.keep_splits(variants)
        projects = {name: self._plan(pictures, name, cases) for name, cases in variants.items()}
        runs = list(itertools.product(dict.fromkeys(backbones.values()), variants))
        tuned = []
        for done, (backbone, variant) in enumerate(runs):
            logger.info("Fine-tuning %s on the %s pictures: %d of %d.", backbone.title, variant, done + 1, len(runs))
            budget_s, begun_s = self._share_of_budget(len(runs), len(runs) - done)
            request = replace(self.request, folder=projects[variant], begun_s=begun_s)
            tuned.append(self._run(request, pictures, backbone, variant, variants[variant], budget_s))
        return tuned

    def _share_of_budget(self, run_count: int, runs_left: int) -> tuple[float | None, float]:
        """Return a run's budget, which is the same on every call so that it resumes, and when that began to run.

        What the work before it has taken comes off the runs that are left, in equal parts.
        """
        now_s = time.monotonic()
        if self.training.budget is None:
            return None, now_s
        whole_s = TRAINING_SHARE * parse_duration(self.training.budget)
        own_s = max(0, self.request.begun_s + whole_s - now_s) / runs_left
        return whole_s / run_count, now_s - max(0, whole_s / run_count - own_s)

    def _plan(self, pictures: Pictures, variant: str, cases: Sequence[Case]) -> StudyFolder:
        """The split is settled, so each picture's `patient` only tells the plan what belongs together within a set."""
        design, folder = self.request.design, StudyFolder(self.request.folder.split(variant))
        units, table = pictures.units(grouped=pictures.is_grouped), folder.path / "cases.csv"
        rows = [
            {"case": _listed_name(case), "image": str(case.channels[0].path.absolute()), "class": case.class_name}
            | {"patient": f"{part} {unit}", "cohort": part}
            for case, part, unit in zip(cases, pictures.parts.tolist(), units, strict=True)
            if part != TEST
        ]
        write_csv(table, rows)
        planned = plan(
            table,
            folder.project,
            task="classification",
            group_by="patients" if pictures.is_grouped else "none",
            size_px=design.classes.size_px,
            seed=design.seed,
            options=design.reading,
            on_progress=self.request.on_progress,
        )
        if planned.failures:  # Each has just been read.
            raise NnsegError(planned.failures[0].message)
        return folder

    def _run(
        self,
        request: Request,
        pictures: Pictures,
        backbone: Backbone,
        variant: str,
        cases: Sequence[Case],
        budget_s: float | None,
    ) -> Tuned:
        trained = train_current(
            request,
            networks=[backbone.name],
            recipe=self.recipe,
            folds=[0],
            budget_s=budget_s,
            steps=self.training.steps,
            seed=self.training.seed,
            as_planned=True,
            encoder_weights=backbone.weights,
        )
        (model,) = trained.models
        record = ClassifierFolder(model.folder).finished_folds()[0]
        assert record
        standing = record.standing
        raw, failures = _test(request, model.folder, pictures, cases, raw=True)
        count = len(pictures.part(TRAIN))
        return Tuned(
            backbone=backbone,
            variant=variant,
            recipe=self.recipe,
            folder=model.folder,
            steps=standing.step,
            epochs=standing.step * min(self.recipe.batch_size, count) / count,
            seconds=standing.seconds,
            curve=standing.curve,
            temperature=ClassifierCard.load(model.folder / CARD_NAME).temperature if self.calibrates else None,
            calls=_test(request, model.folder, pictures, cases, raw=False)[0] if self.calibrates else raw,
            raw_calls=raw,
            failures=(*trained.failures, *failures),
        )


def describe_tuning(runs: Sequence[Tuned]) -> str:
    recipe = runs[0].recipe
    changes = recipe.augmentation
    varied = {
        "horizontal and vertical flips": recipe.mirror == "all",
        f"turns of up to {changes.flat_rotation_degrees:g}°": changes.rotation_chance,
        f"fields of view from {changes.zoom[0]:.2f} to {changes.zoom[1]:.2f} of the picture": changes.zoom_chance,
        f"brightness from {changes.brightness[0]:g} to {changes.brightness[1]:g}": changes.brightness_chance,
        f"contrast from {changes.contrast[0]:g} to {changes.contrast[1]:g}": changes.contrast_chance,
    }
    head = "three dense layers with batch norm" if recipe.head == "dense" else "one linear layer"
    return (
        f"{joined(dict.fromkeys(run.backbone.title for run in runs))}, under a head of {head}, learnt by the recipe "
        f"'{recipe.name}': Adam at {recipe.rate:g} with a weight decay of {recipe.weight_decay:g}, on cross-entropy, "
        f"in batches of up to {recipe.batch_size}, for {spanned([run.epochs for run in runs], decimals=1)} epochs. The "
        f"augmentation was {joined([name for name, is_used in varied.items() if is_used] or ['none'])}. The last "
        "weights were tested."
    )


def _listed_name(case: Case) -> str:
    """A file's name may hold what a case table refuses, such as the colon of a time."""
    return re.sub(r'[\\:*?"<>|\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", case.name)


def _test(
    request: Request, model: Path, pictures: Pictures, cases: Sequence[Case], *, raw: bool
) -> tuple[Calls, tuple[Failure, ...]]:
    rows = pictures.part(TEST)
    tested, output = [cases[row] for row in rows], request.folder.predictions(model.name + "-raw" * raw)
    predicted = predict(
        model,
        request.folder.path / "cases.csv",
        output,
        scans=Found(tuple(tested)),
        raw=raw,
        device=request.device,
        options=request.design.reading,
        on_progress=request.on_progress,
    )
    found = read_predictions(output / "results.csv").rows
    chances = [found[case.name].probabilities or [math.nan] * len(pictures.classes) for case in tested]
    units = pictures.units(grouped=pictures.is_grouped)[rows].tolist()
    return Calls.of(pictures.classes, pictures.truth[rows], chances, units), predicted.failures
