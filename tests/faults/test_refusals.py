"""The system itself refuses to write, as it does on a full disk and in a read-only folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nnseg
from nnseg.cli.app import run
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_mask
from tests.faults.commands import COMMANDS, start_afresh

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and capabilities")

# Each format's writer has its own way to fail.
ENDINGS = (".nii", ".nii.gz", ".nrrd", ".mha", ".png", ".tif")
QUICK = ("convert", "postprocess")  # The others load large libraries.
LINES = {name.replace(" ", "_"): command for name, command in COMMANDS.items()}


def as_a_user(*arguments, **options):
    """Root may write anywhere, unless it gives that right up."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to meet a read-only folder")
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    done = subprocess.run([*launcher, sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def outcomes(inputs, every_fault):
    noise = np.random.default_rng(0).integers(0, 3, (1, 200, 200), np.uint8)
    jobs = {}
    for ending in ENDINGS:
        write_mask(Mask(noise, Grid.from_spacing(noise.shape, spacing_mm=(1, 1, 1))), Path(f"large{ending}"))
        line = f"postprocess large{ending} -o out --min-volume 1"
        assert run(line.replace("out", "whole").split()) == 0
        jobs[f"cut{ending}_"] = line, Path(f"whole/large{ending}").stat().st_size - 10
    for name in LINES if every_fault else QUICK:
        command = LINES[name]
        for folder, most_bytes in ((f"full_{name}", 100), (f"closed_{name}", None)):
            start_afresh(command, folder)
            jobs[folder] = command.line, most_bytes
    return json.loads(as_a_user(Path(__file__).with_name("starved.py"), input=json.dumps(jobs), timeout=300))


@pytest.mark.parametrize("folder", [f"{fault}_{name}" for name in LINES for fault in ("full", "closed")])
def test_a_command_that_cannot_write_stops_and_says_where(outcomes, folder):
    if folder not in outcomes:
        pytest.skip("needs --every-fault")
    status, said = outcomes[folder]
    assert status == 2 and f"error: {folder}" in said and "unexpected" not in said and ".partial" not in said
    assert not list(Path(folder).rglob(".partial-*"))


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_format_keeps_a_file_that_was_cut_short(outcomes, ending):
    status, said = outcomes[f"cut{ending}_"]
    assert status == 2 and f"error: cut{ending}_/large{ending}" in said
    assert not Path(f"cut{ending}_/large{ending}").exists()


def test_kernels_and_figures_need_no_writable_install_or_home(tmp_path):
    install, home = tmp_path / "install", tmp_path / "home"
    shutil.copytree(Path(nnseg.__file__).parent, install / "nnseg", ignore=shutil.ignore_patterns("__pycache__"))
    (install / "nnseg/probe.py").write_text(
        "import numba\n\n@numba.njit(cache=True)\ndef twice(x):\n    return 2 * x\n"
    )
    home.mkdir()
    for folder in (home, *install.rglob("*/")):
        folder.chmod(0o555)
    script = "from nnseg.probe import twice; import nnseg.reports.charts; print(twice(21))"
    variables = {"HOME": str(home), "TMPDIR": str(tmp_path), "PATH": os.environ["PATH"]}
    assert as_a_user("-c", script, cwd=install, env=variables) == "42\n"
    assert list(tmp_path.glob("nnseg-kernels-*/*/probe*.nbc"))
