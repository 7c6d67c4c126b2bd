"""Pictures: prediction beside nnU-Net's 2D predictor, the memory for a huge picture, and Dice after a short run.

    python -m benchmarks.pictures [JOB ...] [--work FOLDER] [--budget 5m] [--prepare-only]

`speed` and `huge` run random weights. `ultrasound` trains fold 0 on synthetic pictures, and `glomeruli` on public ones.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from benchmarks.measuring import DATA, NNSEG, run_measured
from benchmarks.prediction import NNUNET, Job, lowest_dice, write_model
from nnseg.imaging.formats.picture import encode
from nnseg.plans.plan import Channel, DataPlan, Intensities, Label, Pictures
from nnseg.tasks.segmentation.records import ModelFolder
from nnseg.tasks.segmentation.validation import mean_dice
from nnseg.workflows.plan import plan

ULTRASOUND_COUNT, ULTRASOUND_SHAPE = 150, (540, 800)
# Each has its pictures' count and side, and the model. The second network is narrow, to finish on a CPU.
PREDICTIONS = {
    "speed": (4, 1024, Job(1, 1, (1.0, 1.0), (512, 512), (32, 64, 128, 256, 512, 512, 512, 512))),
    "huge": (1, 10_000, Job(1, 2, (1.0, 1.0), (512, 512), (8, 16), has_peer=False)),
}


def smooth_noise(random: np.random.Generator, shape: tuple[int, ...], grain: int) -> np.ndarray:
    coarse = torch.from_numpy(random.normal(size=(1, 1, *(size // grain + 2 for size in shape))).astype(np.float32))
    return torch.nn.functional.interpolate(coarse, shape, mode="bicubic")[0, 0].numpy()


def ultrasound(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Speckle in a fan. The object's inside is like its outside: only arcs of its outline show, among stray arcs."""
    rows, columns = np.indices(ULTRASOUND_SHAPE, np.float32)

    def ellipse(centre: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turn = (columns - centre[1] + 1j * (rows - centre[0])) * np.complex64(np.exp(1j * random.uniform(-0.6, 0.6)))
        places = turn.real / np.float32(radii[1]) + 1j * turn.imag / np.float32(radii[0])
        return (np.abs(places) - 1) * radii.mean(), np.angle(places)

    def arcs(distances: np.ndarray, angles: np.ndarray, count: int, widths: tuple[float, float]) -> np.ndarray:
        """Return how far each pixel lies in one of `count` random stretches of angles."""
        middles, halves = random.uniform(-np.pi, np.pi, count), random.uniform(*widths, count)
        inside = [
            np.cos(angles - np.float32(middle)) > np.cos(half) for middle, half in zip(middles, halves, strict=True)
        ]
        return np.any(inside, axis=0) * np.exp(-0.5 * (distances / 4) ** 2)

    head = ellipse(
        random.uniform((240, 330), (310, 470)), random.uniform(110, 190) * np.array([1, random.uniform(1.1, 1.4)])
    )
    outline = np.exp(-0.5 * (head[0] / 4) ** 2) - arcs(*head, 5, (0.15, 0.4))
    strays = sum(
        arcs(*ellipse(random.uniform(0, ULTRASOUND_SHAPE), random.uniform(80, 300, 2)), 1, (0.15, 0.4))
        for _ in range(4)
    )
    echo = np.exp(0.2 * smooth_noise(random, ULTRASOUND_SHAPE, 60)) * (1 + 0.6 * (outline + strays))
    speckle = np.hypot(*ndimage.gaussian_filter(random.normal(size=(2, *ULTRASOUND_SHAPE)), (0, 0.8, 1.6)))
    fan = (np.abs(columns - 400) < 0.75 * (rows + 260)) & (np.hypot(columns - 400, rows + 260) < 800)
    grey = (random.uniform(50, 80) * echo * speckle / speckle.mean() * fan).clip(0, 255)
    return grey.astype(np.uint8), np.uint8(255) * (head[0] < 0)


def write_ultrasound(folder: Path) -> Path:
    for number in range(ULTRASOUND_COUNT):
        for kind, pixels in zip(("images", "masks"), ultrasound(np.random.default_rng(number)), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            encode(pixels, folder / kind / f"head{number:03}.png")
    return folder


def write_prediction_inputs(name: str, folder: Path) -> None:
    count, side, job = PREDICTIONS[name]
    (folder / "pictures").mkdir(parents=True)
    for number in range(count):
        random = np.random.default_rng(number)
        colours = [
            (150 + 35 * smooth_noise(random, (side, side), side // 40)).clip(1, 255).astype(np.uint8) for _ in range(3)
        ]
        encode(np.dstack(colours), folder / "pictures" / f"tile{number}_0000.png")
    known = Intensities(mean=150, median=150, std=35, min=1, max=255, percentile_00_5=60, percentile_99_5=240)
    data = DataPlan(
        channels=tuple(Channel(name=colour, normalisation="zscore", foreground=known) for colour in "RGB"),
        labels=tuple(Label(value=value, name=f"tissue {value}") for value in range(1, job.labels + 1)),
        orientation="stored",
        transpose=(0, 1, 2),
        pictures=Pictures(is_colour=True),
    )
    write_model(folder / "model", job, data)


def measure_prediction(name: str, folder: Path) -> None:
    model, pictures, ours, theirs = (folder / part for part in ("model", "pictures", "ours", "nnunet"))
    shutil.rmtree(ours, ignore_errors=True)
    cost = run_measured([*NNSEG, "predict", model, pictures, "-o", ours])
    print(f"{name}, nnseg: {cost}", flush=True)
    if PREDICTIONS[name][2].has_peer:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        peer = run_measured([NNUNET, "-m", model, "-i", pictures, "-o", theirs, "-f", 0, "-device", device])
        dice = lowest_dice(ours, theirs, "*.png")
        print(f"{name}, nnU-Net: {peer}; nnseg has {peer.seconds / cost.seconds:.1f} times the speed; Dice {dice:.4f}")


def measure_training(name: str, project: Path, budget: str) -> None:
    shutil.rmtree(project / "models", ignore_errors=True)
    cost = run_measured([*NNSEG, "train", project, "--budget", budget, "--fold", 0])
    dice = ModelFolder(project / "models" / "2d-unet-default").summary().dice
    print(f"{name}: {cost}; Dice {mean_dice(dice):.4f} on the {len(dice)} pictures that fold 0 did not train on")


def prepare(name: str, folder: Path) -> None:
    if name in PREDICTIONS:
        write_prediction_inputs(name, folder)
    else:
        plan(write_ultrasound(folder / "data") if name == "ultrasound" else DATA / name, folder / "project")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*PREDICTIONS, "ultrasound", "glomeruli"])
    parser.add_argument("--work", type=Path, help="keep the inputs and results in this folder")
    parser.add_argument("--budget", default="5m")
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.jobs:
            folder = (arguments.work or Path(scratch)) / name
            if not folder.exists():
                prepare(name, folder)
            if arguments.prepare_only:
                continue
            if name in PREDICTIONS:
                measure_prediction(name, folder)
            else:
                measure_training(name, folder / "project", arguments.budget)


if __name__ == "__main__":
    main()
