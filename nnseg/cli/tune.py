from pathlib import Path
from typing import Literal

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING


def tune(
    predictions: Path,
    references: Path,
    /,
    *,
    output: Output,
    per: Literal["case", "lesion"] = "case",
    reading: Reading = DEFAULT_READING,
) -> int:
    """Choose post-processing on validation masks.

    A step is kept only where it gains. Youden's J judges the volume filter, which needs negative cases. Mean Dice
    judges the largest component, hole filling and the convex hull, and its gain must be more than noise.

    Example: `nnseg tune predictions/ cases.csv -o steps.json`

    Parameters
    ----------
    predictions
        A folder of raw masks from any tool, of cases that the model was not trained on.
    references
        A folder of masks, a data set, or a case table. Test cohorts are left out.
    output
        The JSON file to write, for `nnseg postprocess --steps`.
    per
        Filter on the total volume of a case, or on each lesion.
    """
    from nnseg.workflows.tune import tune

    with showing_progress() as on_progress:
        tuning = tune(predictions, references, output, per=per, options=reading, on_progress=on_progress)
    if tuning.done:
        say(f"Tuned on {tuning.positives} positive and {tuning.negatives} negative cases.")
        say("\n".join(tuning.notes))
        say(f"Steps: {tuning.units.say('; '.join(tuning.steps.describe())) or 'none'}.\nWrote {output}")
    return exit_status(done=tuning.done, failures=tuning.failures)
