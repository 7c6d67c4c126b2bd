"""`nnseg train`: from a planned project to scored and ranked models."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError

from nnseg.evaluation.lesions import Per
from nnseg.inference.card import Fold
from nnseg.networks.catalogue import require_network_fits
from nnseg.networks.compute import Compute, Precision, choose_compute
from nnseg.networks.pretrained import is_pretrained, locate_pretrained
from nnseg.networks.team import Team, joined_team
from nnseg.plans.plan import Plan
from nnseg.plans.project import Project
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.hashing import hash_files
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.stored import describe_invalid
from nnseg.tasks.segmentation.concluding import TrainedModel, conclude, rank_models
from nnseg.tasks.segmentation.ensembling import try_ensemble
from nnseg.tasks.segmentation.fold import train_fold
from nnseg.tasks.segmentation.guides import CASCADE, FIRST_STAGE, FirstStage
from nnseg.tasks.segmentation.model_run import ModelRun
from nnseg.tasks.segmentation.session import Session
from nnseg.tasks.segmentation.starting import StartingModel
from nnseg.trainers.budget import Budget
from nnseg.trainers.recipe import Recipe, find_recipe
from nnseg.trainers.settings import Settings
from nnseg.trainers.watching import require_tensorboard

logger = logging.getLogger(__name__)

_REPORT_S: Final = 2.5  # Kept back from the budget for the page and the kernels that only validation uses.
_ENSEMBLE_SHARE: Final = 0.1  # Kept back for validating the ensemble.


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
        opened = Project.open(project)
        start = StartingModel.open(Path(start_from)) if start_from else None
        variants = _variants(opened.plan, configs, networks, start)
        encoder_files = _encoder_files(variants, start, encoder_weights)
        session = Session(
            project=opened,
            cases={case.name: case for case in opened.read_cases(on_progress)},
            compute=compute,
            team=team,
            on_progress=on_progress,
            start=start,
            encoder_files=encoder_files,
            overwrite=overwrite,
            per=per,
            tensorboard=tensorboard,
        )
        chosen = session.choose_folds(folds)
        shared = {
            "recipe": find_recipe(recipe),
            "inputs": session.inputs,
            "steps": steps,
            "fold_budget_s": budget_s and round(budget_s / len(variants) / len(chosen), 6),
            "as_planned": as_planned,
            "start_from": start and start.stored.content_hash(),
            "seed": seed,
            "patience": patience,
        }
        runs = _runs(
            session,
            [_settings(*variant, shared, encoder_files) for variant in variants],
            chosen,
            FIRST_STAGE in configs,
        )
        for run in runs:
            held.enter_context(run.holding_folds())
            run.require_nothing_lost()
        # Time that earlier runs of this command trained for is not spent again.
        share_left = sum(run.work_left() for run in runs) / len(runs) / len(chosen)
        share_left *= 1 - _ENSEMBLE_SHARE * ensemble
        models = _train_all(runs, begun.less(-budget_s * share_left) if budget_s else Budget())
        team.gather(None)  # No more jobs.
        order = rank_models(session)
        if ensemble and (together := try_ensemble(session, order)):
            models, order = [*models, together], rank_models(session)
    models.sort(key=lambda model: (*order, model.name).index(model.name))
    return Trained(tuple(models), tuple(dict.fromkeys(session.failures)))


def _runs(session: Session, variants: Sequence[Settings], folds: Sequence[Fold], asks_lowres: bool) -> list[ModelRun]:
    """A first stage that only a cascade asks for is trained on just the folds that it lacks."""
    runs: dict[tuple[str, str], ModelRun] = {}
    for settings in variants:
        run = ModelRun(session, settings, folds)
        if settings.configuration == FIRST_STAGE and not asks_lowres:
            run = replace(run, folds=[fold for fold in folds if fold not in run.current_records()])
        if settings.configuration == CASCADE:
            run = replace(run, first_stage=FirstStage(runs[FIRST_STAGE, settings.network].folder))
        runs[settings.configuration, settings.network] = run
    return [run for run in runs.values() if run.folds]


def _train_all(runs: Sequence[ModelRun], budget: Budget) -> list[TrainedModel]:
    logger.info("Training on %s.", runs[0].session.compute)
    models, budget = [], budget.less(_REPORT_S)
    for index, run in enumerate(runs):
        run.train(budget.share(run.work_left(), sum(later.work_left() for later in runs[index:])))
        models.append(conclude(run))
    return models


def _follow(compute: Compute, team: Team) -> Trained:
    while job := team.gather(None)[0]:
        train_fold(job, compute, team, lambda standing: None)
    return Trained()


def _variants(
    plan: Plan, configs: Sequence[str], networks: Sequence[str], start: StartingModel | None
) -> list[tuple[str, str]]:
    """Return each (configuration, network) to train."""
    configs = configs or ["3d_fullres" if "3d_fullres" in plan.configurations else "2d"]
    networks = networks or [start.stored.card.network if start else plan.network]
    for config in configs:
        if config not in plan.configurations:
            raise NnsegError(
                f"The plan has no configuration '{config}'. Choose among {', '.join(plan.configurations)}. "
                "Low resolution and the cascade are planned only where a patch shows too little of a scan."
            )
        if start:
            start.require_fit(plan.data, plan.configurations[config])
    for network in networks:
        for config in configs:
            require_network_fits(network, plan.configurations[config])
        if start and network != start.stored.card.network:
            raise NnsegError(f"{start.stored.source}: it is a {start.stored.card.network}. Leave out --network.")
    staged = (stage for config in configs for stage in ((FIRST_STAGE, CASCADE) if config == CASCADE else (config,)))
    return list(dict.fromkeys(itertools.product(staged, networks)))


def _encoder_files(
    variants: Sequence[tuple[str, str]], start: StartingModel | None, given: str | Path | None
) -> dict[str, Path]:
    """Find the pretrained weights before any work is done. A model to start from brings its own."""
    networks = {network for _, network in variants if is_pretrained(network) and not start}
    if given and len(networks) != 1:
        raise NnsegError(
            "--encoder-weights is for one --network whose name ends in -pretrained, and not beside --start-from."
        )
    return {network: locate_pretrained(network, Path(given) if given else None) for network in networks}


def _settings(configuration: str, network: str, shared: dict[str, Any], encoder_files: Mapping[str, Path]) -> Settings:
    if network in encoder_files:
        shared = shared | {"start_from": hash_files([encoder_files[network]])}
    try:
        return Settings(configuration=configuration, network=network, **shared)
    except ValidationError as error:
        raise NnsegError(f"An option is out of range: {describe_invalid(error)}.") from None
