"""What `nnseg study` does with a file that has a [hull] section."""

from collections.abc import Iterator

from nnseg.runtime.files import exclusive_folder
from nnseg.studies.design import Hull
from nnseg.studies.enrolment import Enrolment
from nnseg.studies.hulls.running import draw_study, run_splits
from nnseg.studies.hulls.splits import Draw, subject_of
from nnseg.studies.outcome import Study
from nnseg.studies.training import Trainer, network_title


def hull_study(trainer: Trainer, hull: Hull, enrolment: Enrolment, *, dry_run: bool, begun_s: float) -> Study:
    draw, folder = draw_study(trainer, hull, enrolment), trainer.folder
    if dry_run:
        return Study(headlines=tuple(_intentions(trainer, hull, draw)), failures=enrolment.failures)
    with exclusive_folder(folder.path):
        folder.clear_results()
        findings = run_splits(trainer, hull, draw, enrolment.failures, begun_s)
        from nnseg.studies.hulls.report import write_report

        headlines, caveats = write_report(folder.report, findings)
    return Study(headlines=headlines, failures=findings.failures, caveats=caveats, report=folder.report)


def _intentions(trainer: Trainer, hull: Hull, draw: Draw) -> Iterator[str]:
    design, training = trainer.design, trainer.training
    yield f"{design.title}: the {design.protocol} protocol. This dry run reads no pixel and writes nothing."
    sets = {f"Split {name}": cases for name, cases in draw.splits.items()}
    for title, cases in (sets | {"Validation": draw.validation, "Test": draw.test}).items():
        if cases:
            yield f"{title}: {len(cases)} picture(s) of {len(set(map(subject_of, cases)))} subject(s)."
    networks = ", ".join(map(network_title, training.networks))
    yield f"Training: {networks} on each split, by the recipe '{trainer.recipe}', with {training.length}."
    yield f"Scores: Dice with and without the hull, on the test set as it is and with noise of {hull.noise_std:g}."
