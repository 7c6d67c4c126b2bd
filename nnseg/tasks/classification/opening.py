"""From a request to the runs of its classifiers."""

from nnseg.networks.classifiers import locate_backbone
from nnseg.plans.classes.plan import ClassProject
from nnseg.runtime.errors import NnsegError
from nnseg.tasks.classification.recipes import find_class_recipe
from nnseg.tasks.classification.run import ClassifierRun
from nnseg.tasks.classification.settling import ClassSettings
from nnseg.tasks.request import Request
from nnseg.tasks.session import Session


def classifier_runs(request: Request) -> list[ClassifierRun]:
    """The pretrained weights are found before any work is done."""
    project, recipe = ClassProject.open(request.project), find_class_recipe(request.recipe)
    networks = list(dict.fromkeys(request.networks or [project.plan.network]))
    if set(request.configs) - {"2d"}:
        raise NnsegError(
            f"{project.folder}: it classifies pictures, so its one configuration is 2d. Leave out --config."
        )
    if request.encoder_weights and len(networks) > 1:
        raise NnsegError("--encoder-weights is for one --network. Train each with its own command.")
    files = {network: path for network in networks if (path := locate_backbone(network, request.encoder_weights))}
    cases = {case.name: case for case in project.read_cases(request.session["on_progress"])}
    session = Session(project=project, cases=cases, encoder_files=files, **request.session)
    variants = request.settings(ClassSettings, session, [("2d", network) for network in networks], recipe=recipe)
    return [ClassifierRun(session, settings, session.choose_folds(request.folds)) for settings in variants]
