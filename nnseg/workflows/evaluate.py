"""Scoring masks or predicted classes against references, files to files."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Final

from nnseg.datasets.case import Found
from nnseg.datasets.choosing import chosen_names
from nnseg.datasets.finding import find_masks
from nnseg.datasets.labels import Label
from nnseg.datasets.pairing import Pairing, pair_masks
from nnseg.datasets.references import References, gather_references, restricted
from nnseg.datasets.table import is_table
from nnseg.evaluation.caveats import find_caveats
from nnseg.evaluation.classes import saving as of_classes
from nnseg.evaluation.classes.predictions import find_predictions
from nnseg.evaluation.results import Results
from nnseg.evaluation.saving import SAVED_FILES, save_results
from nnseg.evaluation.scoring import Regions
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics
from nnseg.evaluation.summary import Summary, summarise
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import read_steps
from nnseg.reports import evaluation as page
from nnseg.reports.evaluation_cases import draw_worst_cases
from nnseg.reports.page import Picture, Section, write_page
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.outputs import Outputs
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.workflows.scoring import checked_regions, score_pairs

if TYPE_CHECKING:
    from nnseg.workflows.evaluate_classes import ClassEvaluation

logger = logging.getLogger(__name__)

_WRITTEN: Final = ("report.html", *SAVED_FILES, *page.SAVED_BESIDE, *of_classes.SAVED_FILES, *of_classes.SAVED_BESIDE)
_OUTPUTS: Final = Outputs("evaluate", tuple(dict.fromkeys(_WRITTEN)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """`summary` is None where no prediction could be scored; nothing is written then."""

    results: Results
    summary: Summary | None
    failures: tuple[Failure, ...]
    notes: tuple[str, ...] = ()
    worst_cases: tuple[Picture, ...] = ()

    @property
    def scored_count(self) -> int:
        return sum(not score.problem for score in self.results.scores)

    def headlines(self) -> list[str]:
        return page.headlines(self.results, self.summary) if self.summary else []

    def caveats(self) -> list[str]:
        return [*self.notes, *(find_caveats(self.results, self.summary) if self.summary else ())]

    def save(self, folder: Path) -> None:
        if self.summary:
            save_results(folder, self.results, self.summary, failures=self.failures, notes=self.notes)

    def sections(self, prefix: str = "") -> list[Section]:
        """Return the page's sections, with `prefix` before the names of their tables and figures."""
        sections = []
        if self.summary:
            builders = (page.segmentation_section, page.detection_section, page.lesion_section, page.agreement_section)
            sections.append(page.summary_section(self.results, self.summary, self.notes))
            sections += [build(self.results, self.summary, prefix) for build in builders]
            sections += [page.worst_section(self.worst_cases, self.results.units), page.methods_section(self.results)]
        return sections + [page.failure_section(self.failures, prefix)] * bool(self.failures)


def evaluate(
    predictions: str | Path,
    references: str | Path,
    output: str | Path,
    *,
    images: str | Path | None = None,
    steps: str | Path | Steps | None = None,
    table: str | Path | None = None,
    cohorts: Sequence[str] = (),
    cases: Collection[str] | None = None,
    only_predicted: bool = False,
    regions: Regions | None = None,
    ignore_label: int | None = None,
    positive: str | None = None,
    metrics: Metrics = DEFAULT_METRICS,
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> "Evaluation | ClassEvaluation":
    """Score masks or classes, and write the tables, `summary.json` and `report.html` to `output`.

    Parameters
    ----------
    predictions
        Masks; or for classes the folder of `predict`, or a table with `case` and `predicted`.
    references
        A folder of masks, a data set folder or a case table; or class folders, or a table with `class`.
    images
        The scans, for the overlays and for masks that are SEG or RTSTRUCT.
    steps
        Post-processing to apply to the predictions. Detection is then scored before and after it.
    table
        A case table that adds status, patient, cohort and site to the references.
    cohorts, cases, only_predicted
        Score only these cohorts, these cases, or the cases that have a prediction.
    regions
        Unions of labels to score too, by name.
    ignore_label
        The label of reference voxels that count for neither mask.
    positive
        The class that sensitivity, specificity and precision speak of.
    """
    predictions, references, output = Path(predictions), Path(references), Path(output)
    table = Path(table) if table else None
    inputs = [Path(path) for path in (references, table, images, steps) if isinstance(path, str | Path)]
    title = f"Evaluation of {predictions.resolve().name} against {references.resolve().name}"
    if called := find_predictions(predictions):
        from nnseg.workflows.evaluate_classes import evaluate_classes  # It brings matplotlib, which is slow to import.

        _refuse(called, "classes", {"images": images, "steps": steps, "region": regions, "ignore-label": ignore_label})
        classified = evaluate_classes(
            called,
            references,
            table=table,
            cohorts=cohorts,
            cases=cases,
            only_predicted=only_predicted,
            positive=positive,
            intervals=metrics.intervals,
            options=options,
        )
        return _written(lambda: classified, output, title, [called, *inputs])
    _refuse(predictions, "masks", {"positive": positive})
    regions = checked_regions(regions or {})
    if ignore_label is not None and ignore_label < 1:
        raise NnsegError(f"--ignore-label is {ignore_label}. Give a label above 0, which is the background.")
    steps = read_steps(Path(steps)) if isinstance(steps, str | Path) else steps
    gathered = gather_references(
        references, options, table=table, images=Path(images) if images else None, skipped=[output]
    )
    chosen = chosen_names(gathered.found, cases, cohorts, table or (references if is_table(references) else None))
    predicted = _renamed_if_single(
        find_masks(predictions, options, skipped=[output]), predictions, gathered.found, references
    )
    pairing = _paired(
        predicted, replace(gathered, ignore_label=ignore_label or gathered.ignore_label), chosen, only_predicted
    )
    score = partial(
        evaluate_pairs, steps=steps, labels=gathered.labels, regions=regions, metrics=metrics, on_progress=on_progress
    )
    return _written(lambda: score(pairing), output, title, inputs)


def evaluate_pairs(
    pairing: Pairing,
    *,
    steps: Steps | None = None,
    labels: Sequence[Label] = (),
    regions: Regions | None = None,
    metrics: Metrics = DEFAULT_METRICS,
    on_progress: OnProgress = ignore_progress,
) -> Evaluation:
    """Do all that `evaluate` does with the pairs from `pair_masks`, and write nothing."""
    results, failures = score_pairs(
        pairing, steps=steps, labels=labels, regions=regions, metrics=metrics, on_progress=on_progress
    )
    if all(score.problem for score in results.scores):
        return Evaluation(results=results, summary=None, failures=tuple(failures))
    notes = list(dict.fromkeys(pairing.notes))
    if noted := [f"{score.case.name}: {note}" for score in results.scores for note in score.notes]:
        notes.append(
            f"{noted[0]} The message column of cases.csv holds all {len(noted)} such notes." if noted[1:] else noted[0]
        )
    scored = {score.case.name for score in results.scores}
    if left_out := [failure.case for failure in failures if failure.case not in scored]:
        notes.append(f"These cases have no usable reference, and are in no figure: {list_some(left_out)}.")
    pairs = {pair.name: pair for pair in pairing.pairs}
    pictures, undrawn = draw_worst_cases(results, pairs, (steps or Steps()).apply, on_progress=on_progress)
    return Evaluation(
        results=results,
        summary=summarise(results),
        failures=(*failures, *undrawn),
        notes=tuple(notes),
        worst_cases=tuple(pictures),
    )


def _refuse(predictions: Path, kind: str, options: Mapping[str, object]) -> None:
    if given := [f"--{name}" for name, value in options.items() if value]:
        raise NnsegError(f"{predictions}: it is scored as {kind}, which take no {list_some(given)}. Leave that out.")


def _written(
    score: Callable[[], "Evaluation | ClassEvaluation"], output: Path, title: str, inputs: Sequence[Path]
) -> "Evaluation | ClassEvaluation":
    _OUTPUTS.require_free(output, inputs)
    with exclusive_folder(output):
        _OUTPUTS.clear(output)
        evaluation = score()
        if evaluation.summary:
            evaluation.save(output)
            write_page(output / "report.html", title, evaluation.sections())
            for caveat in evaluation.caveats():
                logger.info(caveat)
    return evaluation


def _renamed_if_single(predicted: Found, path: Path, references: Found, reference_path: Path) -> Found:
    """Two files given by name are a pair, whatever they are called."""
    if path.is_file() and reference_path.is_file() and len(predicted.cases) == len(references.cases) == 1:
        return replace(predicted, cases=(replace(predicted.cases[0], name=references.cases[0].name),))
    return predicted


def _paired(predicted: Found, references: References, chosen: set[str] | None, only_predicted: bool) -> Pairing:
    found = references.found if chosen is None else restricted(references.found, chosen)
    notes = []
    if only_predicted:
        names = {case.name for case in predicted.cases} | {failure.case for failure in predicted.failures}
        if skipped := [case.name for case in found.cases if case.name not in names]:
            notes.append(f"On request, {len(skipped)} cases with no prediction are left out: {list_some(skipped)}.")
        found = restricted(found, names) if len(skipped) < len(found.cases) else found
    pairing = pair_masks(predicted, found, ignore_label=references.ignore_label)
    failures = list(pairing.failures)
    if chosen is None and references.is_listed and pairing.unreferenced:
        notes.append(
            f"The table does not list these predictions, so they are left out: {list_some(pairing.unreferenced)}."
        )
    elif chosen is None:
        # They may be negatives whose empty masks were never saved, and dropping them would hide false positives.
        cure = "it has a prediction but no reference. Add one, or list it as negative in a table given with --cases."
        failures += [Failure(name, cure) for name in pairing.unreferenced]
    return replace(pairing, failures=tuple(failures), notes=(*pairing.notes, *notes))
