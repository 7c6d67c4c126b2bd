"""What `nnseg study` does with a file that has a [brain] section."""

from dataclasses import replace

from nnseg.evaluation.classes.metrics import score_calls
from nnseg.runtime.errors import NnsegError
from nnseg.studies.brain.report import BrainFindings, report_of, save_brain_scores
from nnseg.studies.brain.similarity import measure_similarity
from nnseg.studies.classes.backbones import find_backbones
from nnseg.studies.classes.pictures import list_pictures, read_pictures
from nnseg.studies.classes.tuning import Tuner
from nnseg.studies.outcome import Prepared, Request
from nnseg.studies.page import Report


def prepare(request: Request) -> Prepared:
    design, tuner = request.design, Tuner.checked(request, networks=["vgg16-bn"], recipe="brain")
    if len(tuner.networks) > 1:
        raise NnsegError("The brain study trains one network. Name one in training.networks.")
    tuner, dataset = replace(tuner, calibrates=design.protocol == "sound"), list_pictures(design)

    def run() -> Report:
        backbones, pictures = find_backbones(tuner.networks, design.classes), read_pictures(request, dataset)
        similarities = measure_similarity(pictures, tuner.recipe, design.seed)
        (tuned,) = tuner.fine_tune(pictures, backbones, {"raw": pictures.cases})
        findings = BrainFindings(
            pictures=pictures,
            backbones=backbones,
            tuned=tuned,
            scores=score_calls(tuned.calls, pictures.positive),
            similarities=similarities,
        )
        save_brain_scores(request.folder.all_scores, findings)
        return report_of(findings)

    return Prepared(dataset.found, list(tuner.intentions(dataset)), run)
