"""Checking a data set, and writing the project that `train` takes."""

import datetime
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nnseg.datasets.cells import DateOrder
from nnseg.datasets.cohorts import TRAIN, CohortRule, parse_cut_off
from nnseg.datasets.folds import Split
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.plans.audit import Finding
from nnseg.plans.inventory import CaseRecord, Hashes, Inventory, Origin, hash_cases, hash_declaration, relative_path
from nnseg.plans.modality import parse_modalities
from nnseg.plans.planner import start_planner
from nnseg.plans.planning import Examined, Folds, choose_folds, examine, given_folds, refusal
from nnseg.plans.presets import PresetName, choose_preset
from nnseg.plans.project import FINGERPRINT_FILE, INVENTORY_FILE, PLAN_FILE, REPORT_FILE, SPLITS_FILE, Project
from nnseg.plans.splits import checked_splits, hash_splits, read_splits, write_splits
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.progress import OnProgress, ignore_progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Planned:
    project: Project
    report: Path
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    failures: tuple[Failure, ...]


def plan(
    dataset: str | Path,
    output: str | Path,
    *,
    modality: str | Sequence[str] | None = None,
    folds: int = 5,
    test_sites: Sequence[str] = (),
    test_from: datetime.date | str | None = None,
    date_order: DateOrder | None = None,
    seed: int = 0,
    ignore_label: int | None = None,
    preset: PresetName = "default",
    gpu_memory_gb: float | None = None,
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Planned:
    """Audit `dataset`, and write its fingerprint, plan, folds and page into `output`.

    A case that cannot be used is left out and returned in `failures`. If the data set as a whole cannot be used,
    NnsegError lists all its problems and nothing is written.
    """
    path, folder, modalities = Path(dataset), Path(output), parse_modalities(modality)
    sizing = choose_preset(preset, gpu_memory_gb)
    if folds < 2:
        raise NnsegError(f"--folds is {folds}. Give 2 or more; `nnseg train --fold all` trains on every case.")
    if ignore_label is not None and ignore_label < 1:
        raise NnsegError(f"--ignore-label is {ignore_label}. Give a label above 0, which is the background.")
    sites = (test_sites,) if isinstance(test_sites, str) else tuple(test_sites)
    whole_path = path.parent.resolve() / path.name
    origin = Origin(
        relative_path=relative_path(whole_path, folder),
        absolute_path=str(whole_path),
        reading=options,
        cohorts=CohortRule(test_sites=sites, test_from=parse_cut_off(test_from, date_order)),
        date_order=date_order,
        ignore_label=ignore_label,
    )
    with start_planner() as planner:
        opened = origin.open(path)
        hashes = hash_cases(opened.found, on_progress)
        examined = examine(opened, modalities=modalities, on_progress=on_progress)
        own = choose_folds(examined, count=folds, seed=seed)
        inventory = _inventory(examined, origin, hashes, own.splits)
        from nnseg.reports.planning import data_sections, write_plan_page  # While the planner is still starting.

        sections = data_sections(examined)
        made = planner.make_plan(
            examined.fingerprint,
            examined.modalities,
            examined.labels,
            ignore_label=opened.ignore_label,
            preset=sizing,
            pictures=examined.pictures,
        )
    with exclusive_folder(folder):
        chosen = _checked_folds(examined, own, inventory, folder)
        # The plan goes first and comes last, so that a run that is killed leaves no project that looks whole.
        (folder / PLAN_FILE).unlink(missing_ok=True)
        _write_cases(folder, inventory, own.splits if chosen is own else None)
        examined.fingerprint.save(folder / FINGERPRINT_FILE)
        write_plan_page(folder / REPORT_FILE, examined, sections, chosen, made, gpu_memory_gb=sizing.gpu_memory_gb)
        made.save(folder / PLAN_FILE)
    _log(examined, chosen)
    project = Project(folder, made, examined.fingerprint, chosen.splits, inventory)
    return Planned(
        project, folder / REPORT_FILE, examined.findings, opened.found.notes + chosen.caveats, examined.failures
    )


def _write_cases(folder: Path, inventory: Inventory, splits: Sequence[Split] | None) -> None:
    """Older splits go before the inventory that knows them does, or they would pass for the user's."""
    if splits is not None:
        (folder / SPLITS_FILE).unlink(missing_ok=True)
    inventory.save(folder / INVENTORY_FILE)
    if splits is not None:
        write_splits(folder / SPLITS_FILE, splits)


def _inventory(examined: Examined, origin: Origin, hashes: dict[str, Hashes], splits: Sequence[Split]) -> Inventory:
    records = {
        survey.name: CaseRecord(
            cohort=survey.case.cohort or TRAIN,
            patient_number=examined.patients.numbers[survey.name],
            label_voxels=dict(survey.label_voxels),
            state=hashes[survey.name].state,
        )
        for survey in examined.surveys
    }
    return Inventory(
        origin=origin,
        declaration=hash_declaration(examined.dataset),
        cases=records,
        left_out={failure.case: hashes[failure.case].state for failure in examined.failures},
        own_splits=hash_splits(splits),
    )


def _checked_folds(examined: Examined, own: Folds, inventory: Inventory, folder: Path) -> Folds:
    """Return the user's folds if the project holds any that nnseg did not write, and otherwise `own`."""
    path = folder / SPLITS_FILE
    try:
        if path.exists():
            present = read_splits(path)
            if hash_splits(present) not in (inventory.own_splits, _earlier_splits(folder)):
                return given_folds(examined, checked_splits(present, inventory, path), path)
        checked_splits(own.splits, inventory, examined.dataset.path)
    except NnsegError as error:
        raise refusal(examined.dataset, [str(error)], examined.failures) from None
    return own


def _earlier_splits(folder: Path) -> str:
    try:
        return Inventory.load(folder / INVENTORY_FILE).own_splits
    except NnsegError:
        return ""


def _log(examined: Examined, folds: Folds) -> None:
    cohorts = Counter(survey.case.cohort for survey in examined.surveys)
    logger.info("Cohorts: %s.", list_some(f"{count} in '{cohort}'" for cohort, count in cohorts.items()))
    for kind, reason in dict.fromkeys((modality.kind, modality.reason) for modality in examined.modalities):
        logger.info("Modality: %s, because %s.", kind, reason)
    if examined.pictures and (colours := examined.pictures.palette.describe()):
        logger.info("%s", colours)
    logger.info("%s", folds.how)
    for note in examined.dataset.found.notes + folds.caveats:
        logger.warning("%s", note)
    by_kind = defaultdict(list)
    for finding in examined.findings:
        by_kind[finding.kind].append(finding)
    for kind, findings in by_kind.items():
        names = list_some(dict.fromkeys(name for finding in findings for name in finding.cases), most=5)
        detail = findings[0].detail if len(findings) == 1 else "See the report."
        logger.warning("%s: %s", kind, f"{names}. {detail}" if names else detail)
