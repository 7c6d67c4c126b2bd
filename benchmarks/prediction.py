"""`nnseg predict` beside nnU-Net's own command, file to file, with the same weights and mirroring.

    python -m benchmarks.prediction [JOB ...] [--work FOLDER] [--no-peer]

`small` runs a trained model on public MR crops. The other jobs run random weights on a synthetic CT: their masks are
noise, which is the slowest case for nnseg, and near ties make their Dice in 16 bits lower than a trained model's.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import DATA, NNSEG, run_measured
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.io import read_mask, write_image
from nnseg.inference.card import ModelCard
from nnseg.inference.nnunet.exporting import write_results
from nnseg.inference.stored_model import StoredModel
from nnseg.networks.catalogue import build_network
from nnseg.networks.weights import weights_of
from nnseg.plans.plan import Architecture, Channel, Configuration, DataPlan, Intensities, Label

NNUNET = Path(sys.executable).with_name("nnUNetv2_predict_from_modelfolder")
SCAN_SPACING_MM = (1.0, 0.8, 0.8)
SMALL_SCANS = 30


@dataclass(frozen=True)
class Job:
    slices: int
    labels: int
    spacing_mm: tuple[float, ...]
    patch: tuple[int, ...]
    features: tuple[int, ...] = (32, 64, 128, 256, 320)
    has_peer: bool = True


JOBS = {
    "3mm": Job(275, 16, (3.0,) * 3, (96,) * 3),
    "1.5mm": Job(140, 16, (1.5,) * 3, (96,) * 3),
    "2d": Job(40, 16, (0.8,) * 2, (512,) * 2, (32, 64, 128, 256, 512, 512, 512, 512)),
    "long": Job(1000, 100, (3.0,) * 3, (96,) * 3, has_peer=False),  # nnU-Net's logits alone would take over 50 GB.
    "long-1.5mm": Job(1000, 100, (1.5,) * 3, (128,) * 3, (8, 16), has_peer=False),  # Narrow, to finish on a CPU.
}


def write_scan(path: Path, slices: int) -> None:
    """A noisy body in air, with smooth blobs for organs."""
    random, side = np.random.default_rng(0), np.linspace(-1, 1, 512)
    coarse = torch.from_numpy(random.normal(40, 120, (1, 1, slices // 25 + 2, 16, 16)).astype(np.float32))
    voxels = torch.nn.functional.interpolate(coarse, (slices, 512, 512), mode="trilinear")[0].to(torch.int16).numpy()
    voxels[..., (side[:, None] / 0.7) ** 2 + (side / 0.9) ** 2 > 1] = -1000
    voxels += random.integers(-15, 16, voxels.shape, np.int16)
    write_image(Image(voxels, Grid.from_spacing(voxels.shape[1:], spacing_mm=SCAN_SPACING_MM)), path)


def write_model(folder: Path, job: Job, data: DataPlan | None = None) -> None:
    axes, stages = len(job.patch), len(job.features)
    architecture = Architecture(
        features=job.features,
        kernels=((3,) * axes,) * stages,
        strides=((1,) * axes, *((2,) * axes,) * (stages - 1)),
        encoder_depths=(2,) * stages,
        decoder_depths=(2,) * (stages - 1),
    )
    configuration = Configuration(
        spacing_mm=job.spacing_mm,
        median_shape=job.patch,
        patch_size=job.patch,
        batch_size=2,
        batch_dice=True,
        architecture=architecture,
    )
    known = Intensities(mean=0, median=40, std=300, min=-1024, max=3000, percentile_00_5=-1000, percentile_99_5=900)
    data = data or DataPlan(
        channels=(Channel(name="CT", normalisation="ct", foreground=known),),
        labels=tuple(Label(value=value, name=f"organ {value}") for value in range(1, job.labels + 1)),
        orientation="stored",
        transpose=(0, 1, 2),
    )
    name = "3d_fullres" if axes == 3 else "2d"
    card = ModelCard(data=data, configuration_name=name, configuration=configuration, network="unet")
    torch.manual_seed(0)
    network = build_network("unet", configuration, input_channels=len(data.channels), output_count=data.output_count)
    write_results(StoredModel("random", card, {0: weights_of(network)}), folder)


def write_inputs(name: str, folder: Path) -> None:
    if name != "small":
        write_scan(folder / "scans" / "body_0000.nii.gz", JOBS[name].slices)
        write_model(folder / "model", JOBS[name])
        return
    (folder / "scans").mkdir(parents=True)
    for path in sorted((DATA / "hippocampus" / "imagesTr").glob("h*"))[:SMALL_SCANS]:
        shutil.copyfile(path, folder / "scans" / path.name.replace(".nii", "_0000.nii"))
    (folder / "model").symlink_to(DATA / "nnunet_model")


def lowest_dice(ours: Path, theirs: Path, pattern: str = "*.nii.gz") -> float:
    """Return the Dice, with the labels pooled, of the case that agrees least."""
    scores = []
    for path in theirs.glob(pattern):
        first, second = read_mask(ours / path.name).labels, read_mask(path).labels
        shared = np.count_nonzero((first == second) & (first > 0))
        scores.append(2 * shared / (np.count_nonzero(first) + np.count_nonzero(second)))
    return min(scores)


def compare(name: str, folder: Path, with_peer: bool, precisions: list[str]) -> None:
    if not (folder / "model").exists():
        write_inputs(name, folder)
    model, scans, theirs, peer = folder / "model", folder / "scans", folder / "nnunet", None
    if with_peer and (name == "small" or JOBS[name].has_peer):
        device = "cuda" if torch.cuda.is_available() else "cpu"
        peer = run_measured([NNUNET, "-m", model, "-i", scans, "-o", theirs, "-f", 0, "-device", device])
        print(f"{name}, nnU-Net: {peer}", flush=True)
    for precision in precisions:
        shutil.rmtree(folder / precision, ignore_errors=True)
        cost = run_measured([*NNSEG, "predict", model, scans, "-o", folder / precision, "--precision", precision])
        line = f"{name}, nnseg {precision}: {cost}"
        if peer:
            speed, memory = peer.seconds / cost.seconds, cost.peak_gb / peer.peak_gb
            line += f"; {speed:.1f} times the speed in {memory:.0%} of the memory"
        print(line + (f"; Dice {lowest_dice(folder / precision, theirs):.4f}" if theirs.exists() else ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["small", *JOBS])
    parser.add_argument("--work", type=Path, help="keep the inputs and masks in this folder")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--precision", nargs="*", default=["auto", "fp32"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.jobs:
            compare(name, (arguments.work or Path(scratch)) / name, not arguments.no_peer, arguments.precision)


if __name__ == "__main__":
    main()
