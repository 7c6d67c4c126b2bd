"""`nnseg plan`, audit and page included, beside nnU-Net's fingerprinting and planning: `NAME ...` picks data sets."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import nnunet_peer
from benchmarks.measuring import DATA, NNSEG, best_seconds, run_measured
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image, Mask
from nnseg.imaging.io import write_image, write_mask
from nnseg.runtime.parallel import core_count
from nnseg.workflows.plan import plan


def write_large_cts(folder: Path, count: int = 6, shape: tuple[int, ...] = (200, 512, 512)) -> Path:
    """Synthetic scans: a noisy body in air, and one large organ."""
    grid = Grid.from_spacing(shape, spacing_mm=(1.5, 0.8, 0.8))
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[tuple(slice(-1, 1, size * 1j) for size in shape)])
    body = np.where(y**2 + x**2 < 0.6, 40, -1000).astype(np.int16)
    organ = (z**2 + y**2 + x**2 < 0.14).view(np.uint8)
    for number in range(count):
        noise = np.random.default_rng(number).integers(-20, 20, shape, np.int16)
        write_image(Image((noise + body + 60 * organ)[None], grid), folder / "images" / f"ct{number}.nii.gz")
        write_mask(Mask(organ, grid), folder / "masks" / f"ct{number}.nii.gz")
    return folder


def compare(name: str, root: Path) -> None:
    dataset, channel = (DATA / name, "MRI") if name == "hippocampus" else (write_large_cts(root / "data"), "CT")
    nnunet_peer.lay_out(dataset, root, channel)
    ours = run_measured([*NNSEG, "plan", dataset, "-o", root / "project"])
    function_s = best_seconds(lambda: plan(dataset, root / "project"), repeats=1)
    theirs = run_measured([*nnunet_peer.planning_command(core_count()), "--no_pp"], nnunet_peer.environment(root))
    ratio = theirs.seconds / ours.seconds
    print(f"{name}: nnseg {ours} (function {function_s:.2f} s); nnU-Net {theirs}; {ratio:.1f} times as fast")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ("hippocampus", "large_ct"):
        with tempfile.TemporaryDirectory() as scratch:
            compare(chosen, Path(scratch))
