"""`nnseg study`: what every kind of study goes through, from its file to its page."""

import time
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Literal

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import exclusive_folder, write_text
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.studies.folder import StudyFolder
from nnseg.studies.outcome import Prepared, Request, Study
from nnseg.studies.page import write_report
from nnseg.studies.reading import read_design


def study(
    file: str | Path,
    output: str | Path,
    *,
    budget: str | None = None,
    steps: int | None = None,
    dry_run: bool = False,
    device: str = "auto",
    on_progress: OnProgress = ignore_progress,
) -> Study:
    """Run the study that the TOML `file` describes, into the folder `output`. A second call reuses what is current.

    `budget`, such as "2h", or `steps` replaces the file's length of training. A dry run checks, and writes nothing.
    """
    begun_s, file, folder = time.monotonic(), Path(file), StudyFolder(Path(output))
    design = read_design(file, budget=budget, steps=steps)
    request = Request(design=design, folder=folder, device=device, on_progress=on_progress, begun_s=begun_s)
    # Only the kind that is asked for is imported, as most of them load torch.
    prepared: Prepared = import_module(f"nnseg.studies.{design.kind}.study").prepare(request)
    folder.require_free([file, *design.inputs, *(path for case in prepared.found.cases for path in case.files)])
    if dry_run:
        opening = f"{design.title}: the {design.protocol} protocol. This dry run reads no image and writes nothing."
        return Study(headlines=(opening, *prepared.intentions), failures=prepared.found.failures)
    with exclusive_folder(folder.path):
        folder.clear_results()
        return write_report(folder.report, design, prepared.run())


def example_text(name: str = "esophageal") -> str:
    return (files("nnseg.studies") / "examples" / f"{name}.toml").read_text(encoding="utf-8")


def write_example(path: str | Path, paper: Literal["esophageal", "glomeruli", "renal", "brain"] = "esophageal") -> None:
    """Write a paper's protocol, to be edited."""
    path = Path(path)
    if path.exists():
        raise NnsegError(f"{path}: it exists, and the example would replace it. Give a new name.")
    write_text(path, example_text(paper))
