"""What one `train` command asks for, before a task turns it into runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from nnseg.inference.card import Fold
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.hashing import hash_files
from nnseg.runtime.stored import describe_invalid
from nnseg.tasks.session import Session
from nnseg.trainers.recipe import Recipe
from nnseg.trainers.settings import Settings

TaskSettings = TypeVar("TaskSettings", bound=Settings)
Variant = tuple[str, str]  # A configuration and a network.


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """`session` holds the fields of a session that need no project, and `shared` those of every run's settings."""

    project: Path
    configs: Sequence[str]
    networks: Sequence[str]
    recipe: str | Recipe
    folds: Sequence[Fold] | None
    budget_s: float | None
    encoder_weights: Path | None
    session: Mapping[str, Any]
    shared: Mapping[str, Any]

    def settings(
        self, kind: type[TaskSettings], session: Session, variants: Sequence[Variant], **own: Any
    ) -> list[TaskSettings]:
        """Each variant gets an equal share of the budget, and its pretrained weights count among its settings."""
        share_s = self.budget_s and round(self.budget_s / len(variants) / len(session.choose_folds(self.folds)), 6)
        shared = {**self.shared, **own, "inputs": session.inputs, "fold_budget_s": share_s}
        starts = {network: {"start_from": hash_files([path])} for network, path in session.encoder_files.items()}
        try:
            return [
                kind.model_validate(
                    {"configuration": configuration, "network": network, **shared, **starts.get(network, {})}
                )
                for configuration, network in variants
            ]
        except ValidationError as error:
            raise NnsegError(f"An option is out of range: {describe_invalid(error)}.") from None
