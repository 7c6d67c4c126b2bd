"""The scores of a set of cases, with what is needed to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nnseg.evaluation.lesions import Per
from nnseg.evaluation.scoring import ANY, CaseScore, Regions, Stage, Structure
from nnseg.evaluation.settings import DEFAULT_METRICS, Metrics
from nnseg.imaging.units import MILLIMETRES, Units


@dataclass(frozen=True, slots=True, kw_only=True)
class Results:
    """`steps` describes the post-processing, and is None where none was given. `per` says what scores a case."""

    scores: Sequence[CaseScore]
    names: Mapping[int, str] = field(default_factory=dict)  # Every label, with "" for one that has no name.
    regions: Regions = field(default_factory=dict)
    metrics: Metrics = DEFAULT_METRICS
    steps: Sequence[str] | None = None
    min_volume_mm3: float | None = None
    per: Per = "case"
    units: Units = MILLIMETRES

    @property
    def structures(self) -> list[Structure]:
        return [*sorted(self.names), *self.regions]

    @property
    def targets(self) -> list[Structure]:
        """What is detected: anything at all, then each structure if there are several."""
        return [ANY, *self.structures] if len(self.structures) > 1 else [ANY]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return ("raw",) if self.steps is None else ("raw", "processed")

    def name_of(self, structure: Structure) -> str:
        return self.names.get(structure, "") if isinstance(structure, int) else ""

    def title_of(self, structure: Structure) -> str:
        name = self.name_of(structure)
        return f"{structure} ({name})" if name else str(structure)
