"""nnU-Net results folders with random weights, and synthetic scans and pictures for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.synthetic import smooth_noise
from nnseg.imaging.formats.picture import encode
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.io import write_image
from nnseg.inference.card import ModelCard
from nnseg.inference.nnunet.exporting import write_results
from nnseg.inference.stored_model import StoredModel
from nnseg.networks.catalogue import build_network
from nnseg.networks.weights import weights_of
from nnseg.plans.plan import Architecture, Channel, Configuration, DataPlan, Intensities, Label, Pictures

SCAN_SPACING_MM = (1.0, 0.8, 0.8)


@dataclass(frozen=True)
class Job:
    labels: int
    spacing_mm: tuple[float, ...]
    patch: tuple[int, ...]
    features: tuple[int, ...] = (32, 64, 128, 256, 320)
    mirror_axes: tuple[int, ...] = ()


def write_scans(job: Job, count: int, shape: tuple[int, int, int], folder: Path) -> None:
    for number in range(count):
        write_image(body(shape, number), folder / "scans" / f"body{number}_0000.nii.gz")
    write_results(random_model(job), folder / "model")


def write_pictures(job: Job, count: int, side: int, folder: Path) -> None:
    (folder / "scans").mkdir(parents=True)
    for number in range(count):
        random = np.random.default_rng(number)
        colours = [
            (150 + 35 * smooth_noise(random, (side, side), side // 40)).clip(1, 255).astype(np.uint8) for _ in range(3)
        ]
        encode(np.dstack(colours), folder / "scans" / f"tile{number}_0000.png")
    known = Intensities(mean=150, median=150, std=35, min=1, max=255, percentile_00_5=60, percentile_99_5=240)
    data = DataPlan(
        channels=tuple(Channel(name=colour, normalisation="zscore", foreground=known) for colour in "RGB"),
        labels=tuple(Label(value=value, name=f"tissue {value}") for value in range(1, job.labels + 1)),
        orientation="stored",
        transpose=(0, 1, 2),
        pictures=Pictures(is_colour=True),
    )
    write_results(random_model(job, data), folder / "model")


def body(shape: tuple[int, int, int], seed: int) -> Image:
    """A noisy body in air, with smooth blobs for organs."""
    random, side = np.random.default_rng(seed), np.linspace(-1, 1, shape[1])
    coarse = torch.from_numpy(random.normal(40, 120, (1, 1, shape[0] // 25 + 2, 16, 16)).astype(np.float32))
    voxels = torch.nn.functional.interpolate(coarse, shape, mode="trilinear")[0].to(torch.int16).numpy()
    voxels[..., (side[:, None] / 0.7) ** 2 + (side / 0.9) ** 2 > 1] = -1000
    voxels += random.integers(-15, 16, voxels.shape, np.int16)
    return Image(voxels, Grid.from_spacing(shape, spacing_mm=SCAN_SPACING_MM))


def random_model(job: Job, data: DataPlan | None = None) -> StoredModel:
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
    card = ModelCard(
        data=data, configuration_name=name, configuration=configuration, network="unet", mirror_axes=job.mirror_axes
    )
    torch.manual_seed(0)
    network = build_network("unet", configuration, input_channels=len(data.channels), output_count=data.output_count)
    return StoredModel("random", card, {0: weights_of(network)})
