"""From a request to the runs of its models that segment."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnseg.evaluation.lesions import Per
from nnseg.inference.card import Fold
from nnseg.networks.catalogue import require_network_fits
from nnseg.networks.pretrained import is_pretrained, locate_pretrained
from nnseg.plans.plan import Plan
from nnseg.plans.project import Project
from nnseg.runtime.errors import NnsegError
from nnseg.tasks.request import Request, Variant
from nnseg.tasks.segmentation.guides import CASCADE, FIRST_STAGE, FirstStage
from nnseg.tasks.segmentation.run import SegmentationRun
from nnseg.tasks.segmentation.session import SegmentationSession
from nnseg.tasks.segmentation.starting import StartingModel
from nnseg.trainers.recipe import find_recipe
from nnseg.trainers.settings import Settings


def segmentation_runs(request: Request, start_from: str | Path | None, per: Per) -> list[SegmentationRun]:
    project = Project.open(request.project)
    start = StartingModel.open(Path(start_from)) if start_from else None
    variants = _variants(project.plan, request.configs, request.networks, start)
    files = _encoder_files(variants, start, request.encoder_weights)
    cases = {case.name: case for case in project.read_cases(request.session["on_progress"])}
    session = SegmentationSession(
        project=project, cases=cases, encoder_files=files, start=start, per=per, **request.session
    )
    own = {"recipe": find_recipe(request.recipe), "start_from": start and start.stored.content_hash()}
    settings = request.settings(Settings, session, variants, **own)
    return _runs(session, settings, session.choose_folds(request.folds), FIRST_STAGE in request.configs)


def _runs(
    session: SegmentationSession, variants: Sequence[Settings], folds: Sequence[Fold], asks_lowres: bool
) -> list[SegmentationRun]:
    """A first stage that only a cascade asks for is trained on just the folds that it lacks."""
    runs: dict[tuple[str, str], SegmentationRun] = {}
    for settings in variants:
        run = SegmentationRun(session, settings, folds)
        if settings.configuration == FIRST_STAGE and not asks_lowres:
            run = replace(run, folds=[fold for fold in folds if fold not in run.current_records()])
        if settings.configuration == CASCADE:
            run = replace(run, first_stage=FirstStage(runs[FIRST_STAGE, settings.network].folder))
        runs[settings.configuration, settings.network] = run
    return [run for run in runs.values() if run.folds]


def _variants(
    plan: Plan, configs: Sequence[str], networks: Sequence[str], start: StartingModel | None
) -> list[Variant]:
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


def _encoder_files(variants: Sequence[Variant], start: StartingModel | None, given: Path | None) -> dict[str, Path]:
    """Find the pretrained weights before any work is done. A model to start from brings its own."""
    networks = {network for _, network in variants if is_pretrained(network) and not start}
    if given and len(networks) != 1:
        raise NnsegError(
            "--encoder-weights is for one --network whose name ends in -pretrained, and not beside --start-from."
        )
    return {network: locate_pretrained(network, given) for network in networks}
