"""Radiomics in a study: the models against each other and against the reference, on the cases that all found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nnseg.radiomics.icc import FEWEST_CASES
from nnseg.runtime.errors import Failure, NnsegError
from nnseg.runtime.progress import OnProgress
from nnseg.studies.design import REFERENCE, Design
from nnseg.studies.detection.candidates import Scored
from nnseg.studies.folder import StudyFolder
from nnseg.workflows.radiomics import Radiomics, radiomics


@dataclass(frozen=True, slots=True)
class Stability:
    """`runs` is by the mask sets compared, the main comparison first. `problem` says why there is none."""

    runs: Mapping[str, Radiomics] = field(default_factory=dict)
    problem: str = ""
    failures: tuple[Failure, ...] = ()


def found_by_all(models: Sequence[Scored]) -> set[str]:
    """Return the outlined cases that are true positives for every model."""
    return set.intersection(
        *(
            {score.case.name for score in each.results.scores if score.is_outlined and score.has() and score.call()}
            for each in models
        )
    )


def measure_stability(
    design: Design, models: Sequence[Scored], folder: StudyFolder, on_progress: OnProgress
) -> Stability:
    if not design.radiomics.run:
        return Stability()
    scanned = {score.case.name for score in models[0].results.scores if score.case.channels}
    cases = found_by_all(models) & scanned
    if not scanned:
        return Stability(problem="Radiomics needs the scans, and the data set gives none.")
    if len(cases) < FEWEST_CASES:
        return Stability(
            problem=f"An ICC needs {FEWEST_CASES} cases that every model found, and there are {len(cases)}."
        )
    masks = {each.title: folder.processed(each.candidate.name) for each in models}
    comparisons: dict[str, Mapping[str, Path]] = {"models": masks} if len(masks) > 1 else {}
    for each in models:
        comparisons[f"{each.candidate.name}-{REFERENCE}"] = {
            REFERENCE: design.data.dataset,
            each.title: masks[each.title],
        }
    runs = {}
    for name, sets in comparisons.items():
        try:
            runs[" and ".join(sets)] = radiomics(
                design.data.dataset,
                sets,
                folder.radiomics(name),
                cases=cases,
                options=design.radiomics.features,
                icc_form=design.radiomics.icc_form,
                threshold=design.radiomics.threshold,
                reading=design.reading,
                on_progress=on_progress,
            )
        except NnsegError as error:  # The rest of the report is still worth having.
            problem = f"{error} In a study, such options are keys of [radiomics.features], as in bin_count = 32."
            return Stability(problem=problem, failures=(Failure("radiomics", problem),))
    return Stability(runs, failures=tuple(dict.fromkeys(failure for run in runs.values() for failure in run.failures)))
