"""dcm2niix at its fastest compression."""

from pathlib import Path

import dcm2niix


def main(source: str, output: str) -> None:
    Path(output).mkdir()
    dcm2niix.main(["-1", "-z", "y", "-b", "n", "-o", output, source], check=True)
