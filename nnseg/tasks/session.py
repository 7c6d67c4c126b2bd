"""What the models of one `train` command share, whatever the task: the project, its cases and the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from nnseg.datasets.folds import Split
from nnseg.inference.card import Fold
from nnseg.networks.compute import Compute
from nnseg.networks.team import Team
from nnseg.plans.classes.plan import ClassProject
from nnseg.plans.project import PlannedCase, Project
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.hashing import hash_text
from nnseg.runtime.progress import OnProgress

TaskProject = TypeVar("TaskProject", Project, ClassProject)


@dataclass(frozen=True, kw_only=True)
class Session(Generic[TaskProject]):
    project: TaskProject
    cases: Mapping[str, PlannedCase]
    compute: Compute
    team: Team
    on_progress: OnProgress
    encoder_files: Mapping[str, Path] = field(default_factory=dict)  # By network, its pretrained weights.
    overwrite: bool = False
    tensorboard: bool = False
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

    def fold_number(self, fold: Fold) -> int:
        """Seeds the fold, so that no two start alike."""
        return len(self.project.splits) if fold == "all" else fold

    def run_folder(self, name: str) -> Path:
        """Unfinished work lies outside `models/`, so that it never touches finished weights."""
        return self.project.folder / "runs" / name
