"""What a study is asked, what it answers before any work, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nnseg.datasets.case import Found
from nnseg.runtime.errors import Failure
from nnseg.runtime.progress import OnProgress
from nnseg.studies.design import Design
from nnseg.studies.folder import StudyFolder

if TYPE_CHECKING:
    from nnseg.studies.detection.findings import Findings
    from nnseg.studies.page import Report


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """`begun_s` is the study's start on the monotonic clock."""

    design: Design
    folder: StudyFolder
    device: str
    on_progress: OnProgress
    begun_s: float


@dataclass(frozen=True, slots=True)
class Prepared:
    """A study whose file and cases have been checked. No pixel has been read, and nothing written."""

    found: Found
    intentions: Sequence[str]
    run: Callable[[], "Report"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    """After a dry run, `headlines` says what would be done, and there is no report and no findings.

    Only a detection study has `findings`. The numbers of the others are in the folder's `scores/`.
    """

    headlines: tuple[str, ...]
    failures: tuple[Failure, ...]
    caveats: tuple[str, ...] = ()
    report: Path | None = None
    findings: "Findings | None" = None
