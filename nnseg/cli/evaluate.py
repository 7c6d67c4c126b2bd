"""`nnseg evaluate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics, parse_regions
from nnseg.imaging.options import DEFAULT_READING


def evaluate(
    predictions: Path,
    references: Path,
    /,
    *,
    output: Output,
    images: Path | None = None,
    steps: Path | None = None,
    cases: Path | None = None,
    cohort: list[str] | None = None,
    only_predicted: Annotated[bool, Parameter(negative=())] = False,
    region: list[str] | None = None,
    ignore_label: int | None = None,
    positive: str | None = None,
    metrics: Annotated[Metrics, Parameter(name="*", group="Metrics")] = DEFAULT_METRICS,
    options: Reading = DEFAULT_READING,
) -> int:
    """Score masks (segmentation, detection, lesion size) or predicted classes against references.

    Example: `nnseg evaluate predicted/ cases.csv --cohort external --steps steps.json -o scores/`

    Parameters
    ----------
    predictions
        A folder of masks from any tool, or one mask. For classes, the folder of `nnseg predict`, or a table.
    references
        A folder of masks, a data set folder, a case table, or one mask. For classes, class folders or a table.
    output
        The folder for cases.csv, detection.csv, summary.json, report.html and more.
    images
        The scans, for the overlays and for masks that are SEG or RTSTRUCT.
    steps
        Post-processing from `nnseg tune`, to apply first. Detection is scored before and after it.
    cases
        A table that adds status, patient, cohort and site to a folder of references.
    cohort
        Score only this cohort. May be repeated.
    only_predicted
        Leave out the cases that have no prediction, such as those of other folds. They are otherwise misses.
    region
        Also score a union of labels, as in tumour=2,3. May be repeated.
    ignore_label
        The label of reference voxels that count for neither mask.
    positive
        The class that sensitivity, specificity and precision speak of. Of two, the default is the one not named like
        health; of more, they are means over the classes.
    """
    from nnseg.workflows.evaluate import evaluate as run

    with showing_progress() as on_progress:
        evaluation = run(
            predictions,
            references,
            output,
            images=images,
            steps=steps,
            table=cases,
            cohorts=cohort or (),
            only_predicted=only_predicted,
            regions=parse_regions(region or ()),
            ignore_label=ignore_label,
            positive=positive,
            metrics=metrics,
            options=options,
            on_progress=on_progress,
        )
    for line in evaluation.headlines():
        say(line)
    if evaluation.summary:
        say(f"Report: {output / 'report.html'}")
    return exit_status(done=evaluation.scored_count, failures=evaluation.failures)
