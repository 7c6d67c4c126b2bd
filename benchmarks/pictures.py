"""Dice after a short run on pictures: synthetic `ultrasound`, and public `glomeruli`.

python -m benchmarks.pictures [JOB ...] [--budget 5m]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.measuring import DATA, NNSEG, run_measured
from benchmarks.synthetic import smooth_noise
from nnseg.imaging.formats.picture import encode
from nnseg.tasks.segmentation.records import ModelFolder, mean_dice
from nnseg.workflows.plan import plan

ULTRASOUND_COUNT, ULTRASOUND_SHAPE = 150, (540, 800)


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


def measure_training(name: str, folder: Path, budget: str) -> None:
    project = folder / "project"
    plan(write_ultrasound(folder / "data") if name == "ultrasound" else DATA / name, project)
    cost = run_measured([*NNSEG, "train", project, "--budget", budget, "--fold", 0])
    dice = ModelFolder(project / "models" / "2d-unet-default").summary().dice
    print(f"{name}: {cost}; Dice {mean_dice(dice):.4f} on the {len(dice)} pictures that fold 0 did not train on")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["ultrasound", "glomeruli"])
    parser.add_argument("--budget", default="5m")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            measure_training(job, Path(scratch), arguments.budget)
