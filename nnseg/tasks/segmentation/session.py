"""What the models of one `train` command share: the project, its cases, the device and the cache."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nnseg.datasets.folds import Split
from nnseg.evaluation.lesions import Per
from nnseg.inference.card import Fold
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.plans.plan import Configuration
from nnseg.plans.project import PlannedCase, Project
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.parallel import run_cases
from nnseg.runtime.progress import OnProgress
from nnseg.tasks.segmentation.cache import CachedCase, cache_case, cache_key
from nnseg.tasks.segmentation.starting import StartingModel


@dataclass(frozen=True, kw_only=True)
class Session:
    project: Project
    cases: Mapping[str, PlannedCase]
    compute: Compute
    team: Team
    on_progress: OnProgress
    start: StartingModel | None = None
    encoder_files: Mapping[str, Path] = field(default_factory=dict)  # By network, its pretrained encoder.
    overwrite: bool = False
    tensorboard: bool = False
    per: Per = "case"
    failures: list[Failure] = field(default_factory=list)

    @cached_property
    def inputs(self) -> str:
        """A hash of everything in the project that decides the weights, but for the split."""
        cases = (part for case in self.cases.values() for part in (case.name, case.content_hash))
        return hash_text(self.project.plan.model_dump_json(exclude_defaults=True), *cases)[:32]

    def scan_key(self, name: str) -> str:
        return self.cases[name].content_hash[:16]

    def split(self, fold: Fold) -> Split:
        return Split(train=tuple(self.cases), val=()) if fold == "all" else self.project.splits[fold]

    def split_hash(self, fold: Fold) -> str | None:
        """Return None for a fold that the project no longer has."""
        if fold != "all" and fold >= len(self.project.splits):
            return None
        return hash_text(*sorted(self.split(fold).train), "", *sorted(self.split(fold).val))[:32]

    def choose_folds(self, wanted: Sequence[Fold] | None) -> list[Fold]:
        numbers: list[Fold] = [*range(len(self.project.splits))]
        if not numbers and set(wanted or [0]) != {"all"}:
            raise NnsegError(
                f"{self.project.folder}: too few patients have a label to validate on any. "
                "Pass --fold all to train on every case, with no validation score."
            )
        if unknown := [fold for fold in wanted or () if fold not in (*numbers, "all")]:
            raise NnsegError(
                f"{self.project.folder}: it has no fold {list_some(unknown)}. Choose among {list_some(numbers)} or all."
            )
        return list(dict.fromkeys(wanted or numbers))

    def cache(self, names: Sequence[str], configuration: Configuration) -> dict[str, CachedCase]:
        """Prepare the cases that are not cached yet, and delete what an earlier plan left."""
        data, root = self.project.plan.data, self.project.folder / "cache"
        folder = root / cache_key(data, configuration)
        for other in root.glob("*"):
            if other != folder.parent and other.is_dir():
                shutil.rmtree(other, ignore_errors=True)

        def prepare(case: PlannedCase) -> CachedCase:
            return cache_case(case.case, folder / case.content_hash[:32], data, configuration)

        wanted = [self.cases[name] for name in names]
        with exclusive_folder(folder, wait=True):
            cached, failures = run_cases(prepare, wanted, stage="Preparing", on_progress=self.on_progress)
        self.failures.extend(failures)
        return {case.name: case for case in cached}

    def run_folder(self, name: str) -> Path:
        """Unfinished work lies outside `models/`, so that it never touches finished weights."""
        return self.project.folder / "runs" / name
