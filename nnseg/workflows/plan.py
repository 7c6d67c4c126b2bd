"""Checking a data set, and writing the project that `train` takes."""

import datetime
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nnseg.datasets.cells import DateOrder
from nnseg.datasets.classes import holds_classes
from nnseg.datasets.cohorts import TRAIN, CohortRule, parse_cut_off
from nnseg.datasets.layouts import Dataset
from nnseg.datasets.squares import LEAST_SIDE_PX, MOST_SIDE_PX
from nnseg.imaging.grouping import grouped
from nnseg.imaging.options import DEFAULT_READING, ReadOptions
from nnseg.plans import planning
from nnseg.plans.audit import Finding
from nnseg.plans.classes import folding
from nnseg.plans.classes.audit import audit_classes
from nnseg.plans.classes.choosing import make_class_plan, take_class_fingerprint
from nnseg.plans.classes.examining import examine_classes
from nnseg.plans.classes.grouping import GroupBy
from nnseg.plans.classes.plan import ClassProject
from nnseg.plans.inventory import (
    CaseRecord,
    Hashes,
    Inventory,
    Origin,
    TaskName,
    hash_cases,
    hash_declaration,
    relative_path,
)
from nnseg.plans.modality import parse_modalities
from nnseg.plans.planner import start_planner
from nnseg.plans.presets import Preset, PresetName, choose_preset
from nnseg.plans.project import REPORT_FILE, Project
from nnseg.plans.splits import Folds, hash_splits
from nnseg.plans.writing import write_project
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.workflows.options import refuse_options

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Planned:
    project: Project | ClassProject
    report: Path
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    failures: tuple[Failure, ...]


def plan(
    dataset: str | Path,
    output: str | Path,
    *,
    task: TaskName | None = None,
    modality: str | Sequence[str] | None = None,
    folds: int = 5,
    test_sites: Sequence[str] = (),
    test_from: datetime.date | str | None = None,
    date_order: DateOrder | None = None,
    seed: int = 0,
    ignore_label: int | None = None,
    preset: PresetName = "default",
    gpu_memory_gb: float | None = None,
    group_by: GroupBy = "auto",
    size_px: int | None = None,
    options: ReadOptions = DEFAULT_READING,
    on_progress: OnProgress = ignore_progress,
) -> Planned:
    """Audit `dataset`, and write its fingerprint, plan, folds and page into `output`.

    A case that cannot be used is left out and returned in `failures`. If the data set as a whole cannot be used,
    NnsegError lists all its problems and nothing is written. Without a `task`, the data set's layout decides it.
    """
    path, folder, modalities = Path(dataset), Path(output), parse_modalities(modality)
    sizing = choose_preset(preset, gpu_memory_gb)
    if folds < 2:
        raise NnsegError(f"--folds is {folds}. Give 2 or more; `nnseg train --fold all` trains on every case.")
    if ignore_label is not None and ignore_label < 1:
        raise NnsegError(f"--ignore-label is {ignore_label}. Give a label above 0, which is the background.")
    if size_px is not None and not LEAST_SIDE_PX <= size_px <= MOST_SIDE_PX:
        raise NnsegError(f"--size is {size_px}. Give a number of pixels from {LEAST_SIDE_PX} to {MOST_SIDE_PX}.")
    task = task or ("classification" if holds_classes(path, options) else "segmentation")
    given: dict[str, dict[str, object]] = {
        "classification": {"--modality": modality, "--ignore-label": ignore_label, "--gpu-memory": gpu_memory_gb}
        | {"--preset": preset != "default"},
        "segmentation": {"--group-by": group_by != "auto", "--size": size_px},
    }
    refuse_options(f"{path}: it is planned for {task}", given[task])
    sites = (test_sites,) if isinstance(test_sites, str) else tuple(test_sites)
    whole_path = path.parent.resolve() / path.name
    origin = Origin(
        relative_path=relative_path(whole_path, folder),
        absolute_path=str(whole_path),
        reading=options,
        cohorts=CohortRule(test_sites=sites, test_from=parse_cut_off(test_from, date_order)),
        date_order=date_order,
        ignore_label=ignore_label,
        task=task,
    )
    request = _Request(path, folder, origin, folds, seed, on_progress)
    if task == "classification":
        return _plan_classification(request, group_by, size_px)
    return _plan_segmentation(request, modalities, sizing)


@dataclass(frozen=True, slots=True)
class _Request:
    path: Path
    folder: Path
    origin: Origin
    fold_count: int
    seed: int
    on_progress: OnProgress

    def inventory(
        self, dataset: Dataset, hashes: Mapping[str, Hashes], records: dict[str, CaseRecord], own: Folds
    ) -> Inventory:
        return Inventory(
            origin=self.origin,
            declaration=hash_declaration(dataset),
            cases=records,
            left_out={name: hashes[name].state for name in sorted(hashes.keys() - records.keys())},
            own_splits=hash_splits(own.splits),
        )


def _plan_segmentation(request: _Request, modalities: Sequence[str], sizing: Preset) -> Planned:
    with start_planner() as planner:
        opened = request.origin.open(request.path)
        hashes = hash_cases(opened.found, request.on_progress)
        examined = planning.examine(opened, modalities=modalities, on_progress=request.on_progress)
        own = planning.choose_folds(examined, count=request.fold_count, seed=request.seed)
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
    records = {
        survey.name: CaseRecord(
            cohort=survey.case.cohort or TRAIN,
            patient_number=examined.patients.numbers[survey.name],
            label_voxels=dict(survey.label_voxels),
            state=hashes[survey.name].state,
        )
        for survey in examined.surveys
    }
    inventory, memory_gb = request.inventory(opened, hashes, records, own), sizing.gpu_memory_gb
    folds = write_project(
        request.folder,
        opened,
        inventory,
        examined.fingerprint,
        made,
        own=own,
        caveats=partial(planning.fold_caveats, examined),
        write_page=lambda page, folds: write_plan_page(page, examined, sections, folds, made, gpu_memory_gb=memory_gb),
        failures=examined.failures,
    )
    facts = dict.fromkeys(f"Modality: {each.kind}, because {each.reason}." for each in examined.modalities)
    colours = examined.pictures.palette.describe() if examined.pictures else ""
    project = Project(request.folder, made, examined.fingerprint, folds.splits, inventory)
    notes = opened.found.notes + folds.caveats
    planned = Planned(project, request.folder / REPORT_FILE, examined.findings, notes, examined.failures)
    return _logged(planned, [*facts, colours, folds.how])


def _plan_classification(request: _Request, group_by: GroupBy, size_px: int | None) -> Planned:
    from nnseg.reports.class_planning import write_class_plan_page

    opened = request.origin.open(request.path)
    hashes = hash_cases(opened.found, request.on_progress)
    examined = examine_classes(opened, group_by=group_by, size_px=size_px, on_progress=request.on_progress)
    own = folding.choose_class_folds(examined, count=request.fold_count, seed=request.seed)
    fingerprint, findings = take_class_fingerprint(examined), audit_classes(examined.training)
    made = make_class_plan(examined, fingerprint)
    records = {
        case.name: CaseRecord(
            cohort=case.cohort or TRAIN,
            patient_number=examined.groups.patients.numbers[case.name],
            state=hashes[case.name].state,
            class_name=case.class_name,
            group_number=examined.groups.numbers[case.name],
        )
        for case in examined.cases
    }
    inventory = request.inventory(opened, hashes, records, own)
    folds = write_project(
        request.folder,
        opened,
        inventory,
        fingerprint,
        made,
        own=own,
        caveats=partial(folding.fold_caveats, examined),
        write_page=lambda page, folds: write_class_plan_page(page, examined, findings, folds, made, fingerprint),
        failures=examined.failures,
    )
    classes = list_some(f"{name} ({count})" for name, count in fingerprint.pictures_by_class.items())
    project = ClassProject(request.folder, made, fingerprint, folds.splits, inventory)
    planned = Planned(
        project, request.folder / REPORT_FILE, findings, examined.notes + folds.caveats, examined.failures
    )
    return _logged(planned, [f"Classes: {classes}.", examined.grouping, folds.how])


def _logged(planned: Planned, facts: Sequence[str]) -> Planned:
    cohorts = Counter(record.cohort for record in planned.project.inventory.cases.values())
    logger.info("Cohorts: %s.", list_some(f"{count} in '{cohort}'" for cohort, count in cohorts.items()))
    for fact in filter(None, facts):
        logger.info("%s", fact)
    for note in planned.notes:
        logger.warning("%s", note)
    for kind, findings in grouped(planned.findings, lambda finding: finding.kind).items():
        names = list_some(dict.fromkeys(name for finding in findings for name in finding.cases), most=5)
        detail = findings[0].detail if len(findings) == 1 else "See the report."
        logger.warning("%s: %s", kind, f"{names}. {detail}" if names else detail)
    return planned
