"""`nnseg convert`."""

from pathlib import Path

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING


def convert(source: Path, /, *, output: Output, images: Path | None = None, reading: Reading = DEFAULT_READING) -> int:
    """Turn DICOM series, SEG and RTSTRUCT into NIfTI.

    Example: `nnseg convert pacs_export/ -o nifti/ --series CT`

    Parameters
    ----------
    source
        A DICOM file, or a folder tree of them.
    output
        The folder for the NIfTI files and for converted.csv, which lists them.
    images
        Where the series that the masks were drawn on are, if they are not in SOURCE.
    """
    from nnseg.workflows.convert import convert

    with showing_progress() as on_progress:
        converted = convert(source, output, images=images, options=reading, on_progress=on_progress)
    say(f"Wrote {len(converted.files)} NIfTI file{'' if len(converted.files) == 1 else 's'}; see {converted.table}.")
    return exit_status(done=len(converted.files), failures=converted.failures)
