"""`nnseg radiomics`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nnseg.cli.arguments import Output, Reading
from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.imaging.options import DEFAULT_READING
from nnseg.radiomics.options import DEFAULT_FEATURES, FeatureOptions

Features = Annotated[FeatureOptions, Parameter(name="*", group="Features", negative=(), consume_multiple=True)]


def radiomics(
    images: Path,
    /,
    *masks: Path,
    output: Output,
    icc_form: Annotated[str, Parameter(name=["--icc-form", "--icc"])] = "ICC(A,1)",
    threshold: float = 0.7,
    thin_mm: float = 2.0,
    perturb: Annotated[bool, Parameter(negative=())] = False,
    perturb_mm: float | None = None,
    options: Features = DEFAULT_FEATURES,
    reading: Reading = DEFAULT_READING,
) -> int:
    """Extract PyRadiomics' features, and report which survive a change of segmentation.

    Example: `nnseg radiomics scans/ radiologist/ model/ -o radiomics/`

    Parameters
    ----------
    images
        A folder of scans, one scan, or a case table.
    masks
        One or more mask sets, each a folder, one file or a case table. Two or more give ICCs and a report.
    output
        The folder for features.csv, icc.csv, stable_features.csv and report.html.
    icc_form
        A,1 or C,1 where the same raters outline every case; 1,1 where they differ. A,k, C,k and 1,k judge their mean.
    threshold
        A feature is stable if its ICC is above this.
    thin_mm
        Slices up to this far apart count as thin.
    perturb
        Compare one mask set with its copies grown, shrunk and shifted by one pixel.
    perturb_mm
        Perturb by this distance instead.
    """
    from nnseg.workflows.radiomics import radiomics as extract

    with showing_progress() as on_progress:
        result = extract(
            images,
            masks,
            output,
            options=options,
            icc_form=icc_form,
            threshold=threshold,
            thin_mm=thin_mm,
            perturb=perturb,
            perturb_mm=perturb_mm,
            reading=reading,
            on_progress=on_progress,
        )
    say(f"Regions measured: {len(result.features):,}. See {output / 'features.csv'}")
    if result.report:
        say(f"{result.headline} See {result.report}")
    return exit_status(done=len(result.features), failures=result.failures)
