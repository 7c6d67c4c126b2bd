"""What a classifier adds to the bookkeeping of folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from nnseg.inference.card import Fold
from nnseg.inference.classes.features import extract_features
from nnseg.inference.classes.loading import open_classifier
from nnseg.networks.classifiers import build_classifier
from nnseg.plans.classes.plan import ClassProject
from nnseg.runtime.errors import NnsegError, list_some
from nnseg.tasks.classification.cache import CachedSquares, cache_squares
from nnseg.tasks.classification.fold import ClassJob
from nnseg.tasks.classification.records import ClassifierFolder, HeldOut
from nnseg.tasks.classification.settling import ClassSettings, ClassSetup, Workload, settle
from nnseg.tasks.classification.task import LEAST_SCORES, closing_steps
from nnseg.tasks.model_run import ModelRun
from nnseg.tasks.session import Session
from nnseg.trainers.budget import Budget

_SCORING_S: Final = 2  # The intervals, and the page's charts.
_STORING_S: Final = 0.7  # Writing a fold's weights, and reading them back for its validation.


@dataclass(frozen=True)
class ClassifierRun(ModelRun):
    FOLDER, SETUP = ClassifierFolder, ClassSetup

    session: Session[ClassProject]
    settings: ClassSettings

    def settle(self) -> ClassSetup:
        session = self.session
        work = Workload(
            training_count=len(session.split(self.folds[0]).train),
            picture_count=len(session.cases),
            fold_count=len(self.folds),
            team_size=session.team.size,
        )
        return settle(session.project.plan, self.settings, session.compute, work)

    def closing_s(self, setup: ClassSetup) -> float:
        return _SCORING_S

    def prepare(self, names: Sequence[str], setup: ClassSetup) -> CachedSquares:
        """Frozen features go into their cache here, once for all folds and processes."""
        session, name = self.session, self.settings.network
        squares = cache_squares(session, setup.look)
        if setup.method == "frozen" and (weights := session.encoder_files.get(name)):
            network, cache = build_classifier(name, 2, weights=weights, head=setup.head), squares.features_folder
            extract_features(network, squares.open(), session.compute, cache=cache, on_progress=session.on_progress)
        return squares

    def job(self, fold: Fold, setup: ClassSetup, prepared: CachedSquares, budget: Budget) -> ClassJob:
        session, plan = self.session, self.session.project.plan
        training, validation = self._rows(session.split(fold).train), self._rows(self.unseen(fold))
        targets = self.targets(prepared.names)
        if len(set(targets[training])) < 2:
            raise NnsegError(f"Fold {fold} trains on one class only, and a classifier needs two. Check splits.json.")
        predicted = len(validation) * 2 ** len(setup.card(plan, self.settings).averaged_axes())
        reserved_steps = closing_steps(setup.recipe(self.settings), predicted)
        return ClassJob(
            settings=self.settings,
            setup=setup,
            plan=plan,
            number=session.fold_number(fold),
            squares=prepared,
            targets=targets,
            training=training,
            validation=validation,
            weights=session.encoder_files.get(self.settings.network),
            schedule=self.schedule(
                fold, setup, budget.less(_STORING_S), reserved_steps=reserved_steps, least_scores=LEAST_SCORES
            ),
        )

    def validate(self, fold: Fold, budget: Budget) -> None:
        names, path = self.unseen(fold), self.folder.held_out_path(fold)
        if not names or path.exists():
            return
        stored, session = open_classifier(self.folder.path, folds=[fold]), self.session
        squares, is_frozen = (
            cache_squares(session, stored.card.look),
            self.current_records()[fold].setup.method == "frozen",
        )
        logits = extract_features(
            stored.networks[fold],
            squares.open(),
            session.compute,
            rows=self._rows(names).tolist(),
            cache=squares.features_folder if is_frozen else None,
            mirror_axes=stored.card.averaged_axes(),
        ).logits
        if not np.isfinite(logits).all():
            raise NnsegError(f"{self.folder.path}: fold {fold} gives NaN. Delete it, and train with --precision fp32.")
        HeldOut(logits=dict(zip(names, logits.tolist(), strict=True))).save(path)

    def targets(self, names: Sequence[str]) -> NDArray[np.intp]:
        indices = {name: index for index, name in enumerate(self.session.project.plan.classes)}
        classes = [str(self.session.cases[name].case.class_name) for name in names]
        if unknown := sorted(set(classes) - indices.keys()):
            raise NnsegError(
                f"{self.session.project.folder}: its plan lacks {list_some(unknown)}. Run `nnseg plan` again."
            )
        return np.array([indices[name] for name in classes], np.intp)

    def _rows(self, names: Sequence[str]) -> NDArray[np.intp]:
        rows = {name: row for row, name in enumerate(self.session.cases)}
        return np.array([rows[name] for name in names], np.intp)
