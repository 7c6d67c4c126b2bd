"""`nnseg demo`: a small study on a synthetic cohort."""

import logging
from pathlib import Path
from typing import Final

from nnseg.datasets.phantoms import write_cohort
from nnseg.runtime.files import exclusive_folder, write_text
from nnseg.runtime.outputs import Outputs
from nnseg.runtime.progress import OnProgress, ignore_progress
from nnseg.studies.folder import StudyFolder
from nnseg.studies.outcome import Study
from nnseg.studies.study import example_text, study

logger = logging.getLogger(__name__)

_PATIENTS: Final = 80
_OUTPUTS: Final = Outputs("demo", ("synthetic_data", "demo.toml"))


def demo(
    output: str | Path, *, steps: int | None = None, device: str = "auto", on_progress: OnProgress = ignore_progress
) -> Study:
    """Write a synthetic CT cohort and a study's file into `output`, and run that study to `report.html`."""
    output = Path(output)
    _OUTPUTS.require_free(output, [])
    StudyFolder(output).require_free([])
    with exclusive_folder(output):
        _OUTPUTS.clear(output)
        logger.info("Making %d synthetic patients. No scan, outline or reader's call here is real.", _PATIENTS)
        write_cohort(output / "synthetic_data", count=_PATIENTS, seed=0)
        write_text(output / "demo.toml", example_text("demo"))
    return study(output / "demo.toml", output, steps=steps, device=device, on_progress=on_progress)
