"""What a study returns."""

from dataclasses import dataclass
from pathlib import Path

from nnseg.runtime.errors import Failure
from nnseg.studies.findings import Findings


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    """After a dry run, `headlines` says what would be done, and there is no report and no findings.

    The convex-hull study has no `findings`: its numbers are in the folder's `scores/`.
    """

    headlines: tuple[str, ...]
    failures: tuple[Failure, ...]
    caveats: tuple[str, ...] = ()
    report: Path | None = None
    findings: Findings | None = None
