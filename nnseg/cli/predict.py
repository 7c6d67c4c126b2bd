from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING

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
    check_intensities: bool = True,
    checkpoint: str | None = None,
    trust_trainer: Switch = False,
    device: str = "auto",
    precision: Literal["auto", "fp32"] = "auto",
    reading: Reading = DEFAULT_READING,
) -> int:
    """Segment scans with an nnseg or nnU-Net model.

    Writes a mask for each case, results.csv, lesions.csv and report.html. Run it again to resume.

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
        Skip the model's post-processing.
    fold
        The folds to average. By default every numbered fold, or else `all`.
    format
        Write NIfTI, or for DICOM scans a SEG or an RTSTRUCT.
    probabilities
        Also save each label's probabilities, in probabilities/.
    overlays
        Also save a picture of each mask on its scan, in overlays/.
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
    rows = [row for row in result.cases if row["case"] in result.masks]
    noted = [row for row in rows if row["message"]]
    for row in noted[:10]:
        say(f"note: {row['case']}: {row['message']}")
    if rows:
        positive = sum(row["call"] == "positive" for row in rows)
        reused = f", of which {result.reused} were already done" if result.reused else ""
        say(f"Masks: {len(rows)}{reused}. Positive: {positive}. With a note: {len(noted)}.")
        say(f"See {result.table} and {result.page}")
    return exit_status(done=len(rows), failures=result.failures)
