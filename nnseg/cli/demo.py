"""`nnseg demo`."""

from nnseg.cli.arguments import Output
from nnseg.cli.study import show
from nnseg.cli.terminal import showing_progress


def demo(*, output: Output, steps: int | None = None, device: str = "auto") -> int:
    """Make a synthetic CT cohort, and take it through a whole study to a report.

    It trains a U-Net and a U-Mamba, tunes their volume filters, tests them, and compares them with synthetic readers.

    Example: `nnseg demo -o demo/`

    Parameters
    ----------
    output
        The folder for report.html, the synthetic data, the study's file and the models.
    steps
        The training steps of each model.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    from nnseg.studies.demo import demo as run

    with showing_progress() as on_progress:
        done = run(output, steps=steps, device=device, on_progress=on_progress)
    return show(done)
