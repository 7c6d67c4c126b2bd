"""What `nnseg study` does with a file that has a [hull] section."""

from collections.abc import Iterator

from nnseg.datasets.subjects import subject_of
from nnseg.studies.design import Hull
from nnseg.studies.enrolment import enrol
from nnseg.studies.hulls.report import report_of, save_scores
from nnseg.studies.hulls.running import draw_study, run_splits
from nnseg.studies.hulls.splits import Draw
from nnseg.studies.outcome import Prepared, Request
from nnseg.studies.page import Report
from nnseg.studies.training import Trainer, network_title


def prepare(request: Request) -> Prepared:
    hull, trainer, enrolment = request.design.hull, Trainer(request), enrol(request.design)
    assert hull
    trainer.check()
    draw = draw_study(trainer, hull, enrolment)

    def run() -> Report:
        findings = run_splits(trainer, hull, draw, enrolment.failures)
        save_scores(request.folder.all_scores, findings)
        return report_of(findings)

    return Prepared(enrolment.references.found, list(_intentions(trainer, hull, draw)), run)


def _intentions(trainer: Trainer, hull: Hull, draw: Draw) -> Iterator[str]:
    training = trainer.training
    sets = {f"Split {name}": cases for name, cases in draw.splits.items()}
    for title, cases in (sets | {"Validation": draw.validation, "Test": draw.test}).items():
        if cases:
            yield f"{title}: {len(cases)} picture(s) of {len(set(map(subject_of, cases)))} subject(s)."
    networks = ", ".join(map(network_title, training.networks))
    yield f"Training: {networks} on each split, by the recipe '{trainer.recipe}', with {training.length}."
    yield f"Scores: Dice with and without the hull, on the test set as it is and with noise of {hull.noise_std:g}."
