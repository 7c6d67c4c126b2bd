"""The `nnseg` command. Each subcommand is imported only when it runs, so that help comes at once."""

import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Final

from cyclopts import App, CycloptsError, Parameter

from nnseg.cli.terminal import run_command

COMMANDS: Final = {
    "demo": "Take a synthetic CT cohort through everything.",
    "plan": "Check a data set, and plan its training.",
    "train": "Train a planned project.",
    "predict": "Segment scans with an nnseg or nnU-Net model, or classify pictures.",
    "evaluate": "Score masks or predicted classes against references.",
    "tune": "Choose post-processing on validation masks.",
    "postprocess": "Filter and fill masks.",
    "compare": "Compare models and readers with the truth and each other.",
    "radiomics": "Extract radiomic features, and report their agreement.",
    "study": "Run a paper's whole protocol from one file.",
    "convert": "Turn DICOM series, SEG and RTSTRUCT into NIfTI.",
    "export": "Write a model as an nnU-Net results folder.",
    "doctor": "Say which device, kernels and extras will be used, and check the install.",
}


def build_app(chosen: str | None = None) -> App:
    app = App(
        name="nnseg",
        help="Segment, detect and classify in CT and MR scans. For research, not diagnosis.",
        help_epilogue="Add --verbose for details. Exit status: 0 all done, 1 some cases failed, 2 nothing done.",
        version=lambda: version("nnseg"),
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_value",
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        # A summary spares importing the command, but would hide its own help.
        app.command(f"nnseg.cli.{name}:{name}", name=name, help=None if name == chosen else summary, sort_key=position)
    app.register_install_completion_command(help="Complete commands and options with Tab, in your shell.")
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    words = [word for word in arguments if word != "--verbose"]
    app = build_app(next(iter(words), None))
    try:
        return run_command(lambda: app(words), "--verbose" in arguments)
    except CycloptsError:
        return 2


def _run_process(arguments: Sequence[str]) -> int:
    # Importing torch makes very many objects. Searching them for cycles, then and at exit, takes a second.
    gc.set_threshold(50_000)
    status = run(arguments)
    if "triton" not in sys.modules:  # At exit, Triton 3.9 prints each frozen object of its own as a leak.
        gc.freeze()
    return status


def main() -> int:
    return _run_process(sys.argv[1:])


def plan() -> int:
    return _run_process(["plan", *sys.argv[1:]])


def train() -> int:
    return _run_process(["train", *sys.argv[1:]])


def predict() -> int:
    return _run_process(["predict", *sys.argv[1:]])
