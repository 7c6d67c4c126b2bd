"""What `predict` returns, for either task."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nnseg.runtime.errors import Failure
from nnseg.runtime.tables import Row


@dataclass(frozen=True, slots=True, kw_only=True)
class Predicted:
    masks: Mapping[str, Path]  # By case, for the cases of this run.
    cases: tuple[Row, ...]  # The rows of `table`.
    reused: int  # How many of the masks an earlier run had already made.
    failures: tuple[Failure, ...]
    table: Path
    page: Path
    heat_maps: Mapping[str, Path] = field(default_factory=dict)  # By case. A classifier has these, and no masks.
    leads: bool  # Under torchrun every process gets the whole result, and this is True in one of them.
