from pathlib import Path
from typing import Literal

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING


def postprocess(
    masks: Path,
    /,
    *,
    output: Output,
    steps: Path | None = None,
    min_volume: float | None = None,
    per: Literal["case", "lesion"] | None = None,
    keep_largest: bool | None = None,
    fill_holes: bool | None = None,
    convex_hull: bool | None = None,
    hull_by_slice: bool | None = None,
    hull_min_solidity: float | None = None,
    reading: Reading = DEFAULT_READING,
) -> int:
    """Filter and fill masks.

    The steps run in this order: volume filter, largest component, hole filling, convex hull. An option replaces the
    same setting in the file of steps.

    Example: `nnseg postprocess predictions/ -o filtered/ --min-volume 500 --per lesion --convex-hull`

    Parameters
    ----------
    masks
        A mask or a folder of masks, from any tool.
    output
        The folder for the masks, under their own names, and for changes.csv.
    steps
        A file from `nnseg tune`, one written by hand, or a model's model.json.
    min_volume
        Remove volumes below this many mm³, or in pictures this many pixels. An equal volume stays.
    per
        Filter on the total volume of a case, which is the default, or on each lesion.
    keep_largest
        Keep only the largest component of each label.
    fill_holes
        Fill the background that a label encloses.
    convex_hull
        Fill each component out to its convex hull, in 3D.
    hull_by_slice
        Fill the convex hulls in each acquired slice instead.
    hull_min_solidity
        Fill only the components that take up at least this share of their hull, such as 0.9.
    """
    from nnseg.workflows.postprocess import postprocess

    with showing_progress() as on_progress:
        result = postprocess(
            masks,
            output,
            steps=steps,
            min_volume_mm3=min_volume,
            per=per,
            keep_largest=keep_largest,
            fill_holes=fill_holes,
            convex_hull=convex_hull,
            hull_by_slice=hull_by_slice,
            hull_min_solidity=hull_min_solidity,
            options=reading,
            on_progress=on_progress,
        )
    changes = result.changes.values()
    if changes:
        changed, empty = sum(each.changed for each in changes), sum(each.call == "negative" for each in changes)
        say(result.units.say(f"Steps: {'; '.join(result.steps.describe()) or 'none'}."))
        say(f"Masks written: {len(changes)}, of which {changed} changed and {empty} hold nothing. See {result.table}")
    return exit_status(done=len(changes), failures=result.failures)
