from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.datasets.cells import DateOrder
from nnseg.imaging.options import DEFAULT_READING
from nnseg.plans.presets import PresetName


def plan(
    dataset: Path,
    *,
    output: Output,
    task: Literal["segmentation", "classification"] | None = None,
    modality: tuple[str, ...] = (),
    folds: int = 5,
    test_sites: Annotated[tuple[str, ...], Parameter(name=["--test-site", "--test-sites"])] = (),
    test_from: str | None = None,
    date_order: DateOrder | None = None,
    seed: int = 0,
    ignore_label: int | None = None,
    preset: PresetName = "default",
    gpu_memory: float | None = None,
    group_by: Literal["auto", "patients", "none"] = "auto",
    size: int | None = None,
    options: Reading = DEFAULT_READING,
) -> int:
    """Check a data set, and plan its training.

    Example: `nnseg plan cases.csv -o project --test-site "Hospital 3" --test-from 2019-06-01`

    Parameters
    ----------
    dataset
        A folder with images/ and masks/, an nnU-Net or Decathlon folder, a folder with a sub-folder of pictures for
        each class, or a case table (CSV or XLSX).
    output
        The project's folder. A splits.json of your own in it is checked and kept.
    task
        By default the data set's layout decides. A table with both masks and classes is for segmentation.
    modality
        CT, MR, PET or other: one for all channels, or one for each, as in CT,PET. Detected if left out.
    folds
        The number of cross-validation folds.
    test_sites
        Keep this site's cases as the test cohort "external". Repeat it for more sites.
    test_from
        Keep the cases from this date on as the test cohort "internal".
    date_order
        How to read dates such as 01/02/2019.
    seed
        Another seed gives other folds.
    ignore_label
        The number that marks voxels that nobody labelled. They count in no loss or score.
    preset
        nnU-Net's default planner (for 8 GB), or a residual encoder for 8, 24 or 40 GB.
    gpu_memory
        The memory, in GB, that patch and batch are sized for. By default the preset's.
    group_by
        For classes, what must share a fold. auto: patients, copies, and neighbouring slices found from the pixels.
        patients: only the first two. none: nothing, which leaks.
    size
        For classes, the side in pixels that pictures are resized to. By default 224, or less for small pictures.
    """
    from nnseg.datasets.cohorts import is_test
    from nnseg.plans.audit import format_sizes
    from nnseg.plans.held_out import TEST_TABLE
    from nnseg.plans.project import Project
    from nnseg.workflows.plan import plan as plan_dataset

    with showing_progress() as on_progress:
        planned = plan_dataset(
            dataset,
            output,
            task=task,
            modality=modality,
            folds=folds,
            test_sites=test_sites,
            test_from=test_from,
            date_order=date_order,
            seed=seed,
            ignore_label=ignore_label,
            preset=preset,
            gpu_memory_gb=gpu_memory,
            group_by=group_by,
            size_px=size,
            options=options,
            on_progress=on_progress,
        )
    project = planned.project
    if isinstance(project, Project):
        for name, each in project.plan.configurations.items():
            patch, spacing = format_sizes(each.patch_size), format_sizes(each.spacing_mm)
            at = "pixels" if project.plan.data.pictures else f"at {spacing} mm"
            say(f"{name}: patch {patch} {at}, batch {each.batch_size}")
    else:
        say(f"2d: {project.plan.network} ({project.plan.method}), at {project.plan.look.size_px} pixels")
    count = sum(not is_test(record.cohort) for record in project.inventory.cases.values())
    held_out, left_out = len(project.inventory.cases) - count, len(planned.failures)
    say(f"Planned for {count} case(s), with {held_out} kept for testing and {left_out} left out. See {planned.report}")
    if held_out:
        say(f"To test, give `nnseg predict` and `nnseg evaluate` the table {project.folder / TEST_TABLE}")
    return exit_status(done=count, failures=planned.failures)
