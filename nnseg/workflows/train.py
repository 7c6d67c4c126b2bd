"""`nnseg train`: from a planned project to scored and ranked models."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from nnseg.evaluation.lesions import Per
from nnseg.inference.card import Fold
from nnseg.networks.compute import Compute, Precision, choose_compute
from nnseg.networks.team import Team, joined_team
from nnseg.plans.project import project_task
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.tasks.concluding import TrainedModel, rank_models
from nnseg.tasks.model_run import ModelRun
from nnseg.tasks.request import Request
from nnseg.trainers.budget import Budget
from nnseg.trainers.recipe import Recipe
from nnseg.trainers.watching import require_tensorboard
from nnseg.workflows.options import refuse_options

logger = logging.getLogger(__name__)

_REPORT_S: Final = 2.5  # Kept back from the budget for the page and the kernels that only validation uses.
_ENSEMBLE_SHARE: Final = 0.1  # Kept back for validating the ensemble.

_Conclude = Callable[[Any], TrainedModel]


@dataclass(frozen=True, slots=True)
class Trained:
    """`models` are best first. Under torchrun, only the first process gets them."""

    models: tuple[TrainedModel, ...] = ()
    failures: tuple[Failure, ...] = ()


def train(
    project: str | Path,
    *,
    configs: Sequence[str] = (),
    networks: Sequence[str] = (),
    recipe: str | Recipe = "default",
    folds: Sequence[Fold] | None = None,
    budget_s: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    as_planned: bool = False,
    start_from: str | Path | None = None,
    encoder_weights: str | Path | None = None,
    patience: float | None = None,
    ensemble: bool = False,
    per: Per = "case",
    tensorboard: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    spent_s: float = 0,
    on_progress: OnProgress = ignore_progress,
) -> Trained:
    """Train each network in each configuration, on every fold or on `folds`. A stopped run resumes.

    `budget_s` is the wall time of it all, of which the caller has used `spent_s`. `steps` counts for each fold.
    """
    if budget_s is not None and steps is not None:
        raise NnsegError("A run has one length. Give --budget or --steps, not both.")
    if tensorboard:
        require_tensorboard()
    begun, compute = Budget.of(-spent_s), choose_compute(device, precision)
    with joined_team(compute.device) as team, ExitStack() as held:
        if not team.leads:
            return _follow(compute, team)
        runs, conclude = _open_runs(
            Request(
                project=Path(project),
                configs=configs,
                networks=networks,
                recipe=recipe,
                folds=folds,
                budget_s=budget_s,
                encoder_weights=Path(encoder_weights) if encoder_weights else None,
                session={"compute": compute, "team": team, "on_progress": on_progress}
                | {"overwrite": overwrite, "tensorboard": tensorboard},
                shared={"steps": steps, "as_planned": as_planned, "seed": seed, "patience": patience},
            ),
            start_from,
            per,
            ensemble,
        )
        session: Any = runs[0].session
        for run in runs:
            held.enter_context(run.holding_folds())
            run.require_nothing_lost()
        # Time that earlier runs of this command trained for is not spent again.
        share_left = sum(run.work_left() for run in runs) / len(runs) / len(session.choose_folds(folds))
        share_left *= 1 - _ENSEMBLE_SHARE * ensemble
        models = _train_all(runs, conclude, begun.less(-budget_s * share_left) if budget_s else Budget())
        team.gather(None)  # No more jobs.
        order = rank_models(session, runs[0].FOLDER)
        if ensemble:
            from nnseg.tasks.segmentation.ensembling import try_ensemble

            models += filter(None, [try_ensemble(session, order)])
            order = rank_models(session, runs[0].FOLDER)
    models.sort(key=lambda model: (*order, model.name).index(model.name))
    return Trained(tuple(models), tuple(dict.fromkeys(session.failures)))


def _open_runs(
    request: Request, start_from: str | Path | None, per: Per, ensemble: bool
) -> tuple[Sequence[ModelRun], _Conclude]:
    """Each task's modules are slow to import, so only the project's are."""
    if project_task(request.project) == "classification":
        from nnseg.tasks.classification.concluding import conclude as conclude_classifier
        from nnseg.tasks.classification.opening import classifier_runs

        unused = {"--start-from": start_from, "--per": per != "case", "--ensemble": ensemble}
        refuse_options(f"{request.project}: it is planned for classification", unused)
        return classifier_runs(request), conclude_classifier
    from nnseg.tasks.segmentation.concluding import conclude
    from nnseg.tasks.segmentation.opening import segmentation_runs

    return segmentation_runs(request, start_from, per), conclude


def _train_all(runs: Sequence[ModelRun], conclude: _Conclude, budget: Budget) -> list[TrainedModel]:
    logger.info("Training on %s.", runs[0].session.compute)
    models, budget = [], budget.less(_REPORT_S)
    for index, run in enumerate(runs):
        run.train(budget.share(run.work_left(), sum(later.work_left() for later in runs[index:])))
        models.append(conclude(run))
    return models


def _follow(compute: Compute, team: Team) -> Trained:
    while job := team.gather(None)[0]:
        job.train(compute, team, lambda standing: None)
    return Trained()
