"""`nnseg study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.runtime.errors import NnsegError

if TYPE_CHECKING:
    from nnseg.studies.outcome import Study

_Switch = Annotated[bool, Parameter(negative=())]


def study(
    file: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    budget: str | None = None,
    steps: int | None = None,
    dry_run: _Switch = False,
    example: _Switch = False,
    paper: Literal["esophageal", "glomeruli", "renal", "brain"] = "esophageal",
    device: str = "auto",
) -> int:
    """Run a paper's whole protocol from one file: cohorts, training, tuning, tests and a report.

    The same command resumes, and redoes only what has become outdated.

    Example: `nnseg study mine.toml --example`, edit it, then `nnseg study mine.toml -o study/ --budget 12h`

    Parameters
    ----------
    file
        The study's TOML file.
    output
        The folder for report.html, its tables and figures, the models and their masks.
    budget
        The wall time of the study, such as 20m or 12h. It replaces the file's length of training.
    steps
        The training steps of each fold, instead.
    dry_run
        Check the file and the cases, say what would be done, and write nothing.
    example
        Write a paper's protocol to FILE, and stop.
    paper
        The example to write: esophageal cancer in CT, the convex hull on pictures of glomeruli, or classifying
        slices of renal CT or of brain MR.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    from nnseg.studies.study import study as run
    from nnseg.studies.study import write_example

    if example:
        write_example(file, paper)
        say(f"Wrote {file}. Edit it, then check it with: nnseg study {file} -o study/ --dry-run")
        return 0
    if output is None:
        raise NnsegError("A study needs a folder for its results. Give one with -o.")
    with showing_progress() as on_progress:
        done = run(file, output, budget=budget, steps=steps, dry_run=dry_run, device=device, on_progress=on_progress)
    return show(done)


def show(done: "Study") -> int:
    for line in (*done.headlines, *(f"Caveat: {caveat}" for caveat in done.caveats)):
        say(line)
    if done.report:
        say(f"Report: {done.report}")
    return exit_status(done=1, failures=done.failures)
