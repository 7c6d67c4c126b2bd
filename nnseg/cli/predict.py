from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING
from nnseg.runtime.errors import list_some

Switch = Annotated[bool, Parameter(negative=())]
Folds = Annotated[list[int | Literal["all"]] | None, Parameter(consume_multiple=True)]


def predict(
    model: Path,
    input: Path,
    /,
    *,
    output: Output,
    mirror: bool | None = None,
    raw: Switch = False,
    fold: Folds = None,
    format: Literal["nifti", "seg", "rtstruct"] = "nifti",
    probabilities: Switch = False,
    overlays: Switch = False,
    heat_maps: Switch = False,
    check_intensities: bool = True,
    checkpoint: str | None = None,
    trust_trainer: Switch = False,
    device: str = "auto",
    precision: Literal["auto", "fp32"] = "auto",
    reading: Reading = DEFAULT_READING,
) -> int:
    """Segment scans with an nnseg or nnU-Net model, or classify pictures.

    Writes a mask for each case, results.csv, lesions.csv and report.html. Run it again to resume.
    A classifier writes each picture's class and calibrated probabilities to results.csv.

    Example: `nnseg predict project/ scans/ -o predictions/`

    Parameters
    ----------
    model
        A project, for its best model; one model's folder; or an nnU-Net results folder or zip.
    input
        A scan, a folder tree of DICOM and volume files, or a case table.
    output
        The folder to write to.
    mirror
        Average over mirror images, up to 8 times slower. By default, done if a long run trained with them.
    raw
        Skip the model's post-processing, or a classifier's calibration.
    fold
        The folds to average. By default every numbered fold, or else `all`.
    format
        Write NIfTI, or for DICOM scans a SEG or an RTSTRUCT.
    probabilities
        Also save each label's probabilities, in probabilities/.
    overlays
        Also save a picture of each mask on its scan, in overlays/.
    heat_maps
        With a classifier, also save where the evidence for each call lies, in heat_maps/.
    check_intensities
        Fail a scan that a CT model would misread, such as one in 8 bits.
    checkpoint
        Which of nnU-Net's checkpoints to use: final, which is the default, best or latest.
    trust_trainer
        Run a model from a custom nnU-Net trainer that leaves the network as it is.
    device
        auto, cpu, cuda, cuda:N or mps.
    precision
        auto takes 16 bits where they are faster.
    """
    from nnseg.workflows.predict import predict

    with showing_progress() as on_progress:
        result = predict(
            model,
            input,
            output,
            mirror=mirror,
            raw=raw,
            folds=fold,
            format=format,
            probabilities=probabilities,
            overlays=overlays,
            heat_maps=heat_maps,
            check_intensities=check_intensities,
            checkpoint=checkpoint,
            trust_trainer=trust_trainer,
            device=device,
            precision=precision,
            options=reading,
            on_progress=on_progress,
        )
    if not result.leads:
        return 0
    rows = [
        row
        for row in result.cases
        if row["case"] in result.masks or (not result.masks and "predicted" in row and row["status"] == "ok")
    ]
    noted = [row for row in rows if row["message"]]
    for row in noted[:10]:
        say(f"note: {row['case']}: {row['message']}")
    if result.masks:
        positive = sum(row["call"] == "positive" for row in rows)
        reused = f", of which {result.reused} were already done" if result.reused else ""
        say(f"Masks: {len(rows)}{reused}. Positive: {positive}. With a note: {len(noted)}.")
    elif rows:
        calls = Counter(row["predicted"] for row in rows).most_common()
        say(f"Classified: {len(rows)}, as {list_some(f'{name} ({count})' for name, count in calls)}.")
    if rows:
        say(f"See {result.table} and {result.page}")
    return exit_status(done=len(rows), failures=result.failures)
