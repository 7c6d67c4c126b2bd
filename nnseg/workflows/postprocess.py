"""From a folder of masks to the same masks, filtered and filled."""

import logging
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Final

from pydantic import ValidationError

from nnseg.datasets.case import Case
from nnseg.datasets.finding import find_masks
from nnseg.datasets.table import read_table
from nnseg.evaluation.lesions import Per
from nnseg.imaging.image import count_labels
from nnseg.imaging.io import is_picture, known_ending, write_mask
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.imaging.sources import MaskSource
from nnseg.imaging.units import Units
from nnseg.postprocessing.changes import Change, measure_change
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.storing import StepsFile, read_steps
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder, require_inputs_spared
from nnseg.runtime.kernels import expect_cases
from nnseg.runtime.limits import require_labels_within_limit
from nnseg.runtime.outputs import supersede
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.runtime.stored import describe_invalid
from nnseg.runtime.tables import write_csv

logger = logging.getLogger(__name__)

CHANGES_NAME: Final = "changes.csv"
APPLIED_NAME: Final = "applied_steps.json"
_COLUMNS: Final = ("case", "status", "message", *(field.name for field in fields(Change)), "file", "source")


@dataclass(frozen=True, slots=True)
class Postprocessed:
    steps: Steps
    changes: dict[str, Change]  # By case.
    failures: tuple[Failure, ...]
    table: Path
    units: Units


@dataclass(frozen=True, slots=True)
class _Job:
    name: str
    source: MaskSource
    target: Path

    def row(self, status: str, output: Path) -> dict[str, object]:
        file, source = self.target.relative_to(output).as_posix(), self.source.path
        return {"case": self.name, "status": status, "file": file, "source": str(source.parent.resolve() / source.name)}


def postprocess(
    masks: str | Path,
    output: str | Path,
    *,
    steps: Steps | str | Path | None = None,
    min_volume_mm3: float | None = None,
    per: Per | None = None,
    keep_largest: bool | None = None,
    fill_holes: bool | None = None,
    convex_hull: bool | None = None,
    hull_by_slice: bool | None = None,
    hull_min_solidity: float | None = None,
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Postprocessed:
    """Write each mask into the folder `output` under its own name, with a table of what changed.

    `steps` is a value or a file. Each further setting that is not None replaces that field of it.
    """
    masks, output = Path(masks), Path(output)
    chosen = _combined(
        steps,
        min_volume_mm3=min_volume_mm3,
        per=per,
        keep_largest=keep_largest,
        fill_holes=fill_holes,
        convex_hull=convex_hull,
        hull_by_slice=hull_by_slice,
        hull_min_solidity=hull_min_solidity,
    )
    if known_ending(output) or output.is_file():
        raise NnsegError(f"{output}: masks keep their names, so the output is a folder. Give one with -o.")
    found = find_masks(masks, options, skipped=[output])
    for note in found.notes:
        logger.info("%s", note)
    jobs = [_job(case, masks, output) for case in found.cases]
    require_inputs_spared([output, *(job.target for job in jobs)], [masks, *(f for c in found.cases for f in c.files)])
    expect_cases(len(jobs))
    with exclusive_folder(output):
        _clear_earlier_run(output, masks, jobs)
        units = Units(in_pixels=any(is_picture(job.target) for job in jobs))
        # Listed before they are written, so that the run after a killed one knows them for ours.
        unfinished = [job.row("unfinished", output) for job in jobs]
        write_csv(output / CHANGES_NAME, unfinished, units.columns(_COLUMNS))
        results, failures = run_cases(lambda job: _run(job, chosen), jobs, stage="Masks", on_progress=on_progress)
        result = Postprocessed(chosen, dict(results), (*found.failures, *failures), output / CHANGES_NAME, units)
        StepsFile(**dict(chosen)).save(output / APPLIED_NAME)
        _write_table(result, jobs, output)
    return result


def _combined(steps: Steps | str | Path | None, **settings: object) -> Steps:
    given = {name: value for name, value in settings.items() if value is not None}
    if steps is None and not given.keys() - {"per"}:
        raise NnsegError(
            "No step is chosen. Give --steps FILE.json from `nnseg tune`, or any of --min-volume, --keep-largest, "
            "--fill-holes and --convex-hull."
        )
    base = read_steps(Path(steps)) if isinstance(steps, str | Path) else steps or Steps()
    if (given.get("hull_by_slice") or "hull_min_solidity" in given) and not base.convex_hull:
        given.setdefault("convex_hull", True)
    try:
        return Steps.model_validate(dict(base) | given)
    except ValidationError as error:
        raise NnsegError(f"{describe_invalid(error)}. Correct that option.") from None


def _job(case: Case, masks: Path, output: Path) -> _Job:
    assert case.mask is not None
    path = case.mask.path
    if not known_ending(path):  # A SEG or an RTSTRUCT can be written only with its series at hand.
        return _Job(case.name, case.mask, output / f"{case.name}.nii.gz")
    target = output / (path.relative_to(masks) if masks.is_dir() else path.name)
    # JPEG would blur the labels again.
    return _Job(case.name, case.mask, target.with_suffix(".png") if known_ending(path) in (".jpg", ".jpeg") else target)


def _run(job: _Job, steps: Steps) -> tuple[str, Change]:
    before = job.source.read_mask()
    if before.labels.itemsize > 1:
        require_labels_within_limit(len(count_labels(before.labels)), job.source.path)
    for note in before.notes:
        logger.info("%s: %s", job.name, note)
    after = steps.apply(before)
    write_mask(after, job.target)
    return job.name, measure_change(before, after)


def _clear_earlier_run(output: Path, masks: Path, jobs: list[_Job]) -> None:
    """Remove what an earlier run made from these same masks, so that a case that now fails or is gone has no output."""
    table = output / CHANGES_NAME
    earlier = read_table(table, needed=["case", "file", "source"]).rows if table.exists() else ()
    kept = {path.resolve() for job in jobs for path in job.source.files}
    listed = {output / row["file"] for row in earlier}
    supersede(output, {job.target for job in jobs} - listed, because="no earlier run of postprocess lists them")
    stale, others = {job.target for job in jobs}, set[Path]()
    for row in earlier:
        path = output / row.get("file", "")
        if known_ending(path) and path.is_file() and path.resolve().is_relative_to(output.resolve()):
            (stale if Path(row["source"]).is_relative_to(masks.resolve()) else others).add(path)
    for path in (*stale, output / APPLIED_NAME):
        if path.is_file() and path.resolve() not in kept:
            path.unlink()
    if others := others - stale:
        names = list_some(sorted(path.name for path in others))
        logger.warning("%s also holds masks from an earlier run on other inputs: %s.", output, names)


def _write_table(result: Postprocessed, jobs: list[_Job], output: Path) -> None:
    rows = [
        job.row("ok", output) | result.units.row(asdict(result.changes[job.name]))
        for job in jobs
        if job.name in result.changes
    ]
    rows += [{"case": failure.case, "status": "failed", "message": failure.message} for failure in result.failures]
    write_csv(result.table, sorted(rows, key=lambda row: str(row["case"])), result.units.columns(_COLUMNS))
