"""`nnseg doctor`."""

from typing import Literal

from nnseg.cli.terminal import exit_status, say, showing_progress


def doctor(*, device: str = "auto", precision: Literal["auto", "fp32"] = "auto") -> int:
    """Say which device, kernels and extras will be used, and check the install.

    It imports each library and tests the norm and Mamba kernels. Paste its output into any report of a fault.

    Example: `nnseg doctor --device cpu`

    Parameters
    ----------
    device
        auto, cpu, cuda, cuda:N or mps.
    precision
        auto takes 16 bits where the device is fast with them.
    """
    from nnseg.workflows.doctor import doctor

    with showing_progress() as on_progress:
        checkup = doctor(device=device, precision=precision, on_progress=on_progress)
    width = max(map(len, checkup.facts), default=0)
    for name, fact in checkup.facts.items():
        say(f"{name:{width}}  {fact}")
    if not checkup.failures:
        say("No problem found.")
    return exit_status(done=len(checkup.facts), failures=checkup.failures)
