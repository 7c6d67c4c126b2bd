"""`nnseg predict` with a classifier: from pictures to calibrated probabilities and heat maps."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nnseg.datasets.case import Found
from nnseg.datasets.class_folders import HEAT_MAPS
from nnseg.inference.batch.folder import OutputFolder
from nnseg.inference.batch.tables import with_table_columns
from nnseg.inference.classes.results import result_columns, result_row
from nnseg.inference.classes.running import Classified, Classifying
from nnseg.networks.team import joined_team
from nnseg.reports.class_prediction import write_class_prediction_page
from nnseg.runtime.errors import Failure, list_some
from nnseg.runtime.files import exclusive_folder, require_inputs_spared, set_aside
from nnseg.runtime.outputs import supersede
from nnseg.runtime.progress import OnProgress, Progress
from nnseg.runtime.tables import Row, write_csv
from nnseg.workflows.predicted import Predicted

logger = logging.getLogger(__name__)


def classify_into(
    folder: OutputFolder, job: Classifying, inputs: Path, found: Found, on_progress: OnProgress
) -> Predicted:
    """An earlier run's results move to `superseded/`."""
    earlier = [*folder.summaries, *(folder.path / HEAT_MAPS).rglob("*.png")]
    require_inputs_spared(earlier, [inputs, *(path for case in found.cases for path in case.files)])
    facts, classes = [*_describe(job), *found.notes], job.stored.card.classes
    with joined_team() as team, ExitStack() as held:
        if team.leads:
            held.enter_context(exclusive_folder(folder.path))
            _set_earlier_aside(folder)
            for fact in facts:
                logger.info("%s", fact)
        team.gather(None)  # No heat map is written before the earlier ones are gone.
        own: list[Classified | Failure] = []
        for outcome in job.run(share := team.share_of(found.cases)):
            own.append(outcome)
            if team.leads:
                on_progress(Progress("Classifying", len(own), len(share)))
        outcomes = [*found.failures, *(outcome for part in team.gather(own) for outcome in part)]
        failures = tuple(outcome for outcome in outcomes if isinstance(outcome, Failure))
        rows = _rows(outcomes, found, classes)
        if team.leads:
            write_csv(folder.results, rows, result_columns(classes))
            write_class_prediction_page(folder.page, rows, classes, facts, job.heat_folder)
    done = [each.case for each in outcomes if isinstance(each, Classified)]
    return Predicted(
        masks={},
        cases=tuple(rows),
        reused=0,
        failures=failures,
        table=folder.results,
        page=folder.page,
        heat_maps={case: job.heat_folder / f"{case}.png" for case in done} if job.heat_folder else {},
        leads=team.leads,
    )


def _rows(outcomes: Sequence[Classified | Failure], found: Found, classes: Sequence[str]) -> list[Row]:
    rows = {
        each.case: result_row(each.case, classes, each.probabilities, each.message)
        for each in outcomes
        if isinstance(each, Classified)
    }
    failures = [each for each in outcomes if isinstance(each, Failure)]
    return with_table_columns(rows, failures, found.cases, result_columns(classes))


def _set_earlier_aside(folder: OutputFolder) -> None:
    supersede(folder.path, folder.summaries, because="this run did not make them")
    if (folder.path / HEAT_MAPS).exists():
        set_aside(folder.path / HEAT_MAPS, folder.path / "superseded" / HEAT_MAPS)


def _describe(job: Classifying) -> list[str]:
    card, mirrored = job.stored.card, "averaged over mirror images" if job.mirror_axes else "not mirrored"
    return [
        f"Model: {job.stored.source} ({card.network}, {card.look.size_px} pixels, fold "
        f"{list_some(job.stored.networks)}), {mirrored}, on {job.compute}.",
        card.describe_calibration() if job.temperature == card.temperature else "Calibration is skipped on request.",
        f"Every picture is given one of the classes {list_some(card.classes)}, even if it shows something else.",
    ]
