"""Post-processing and tuning on synthetic masks, beside SciPy, scikit-image and nnU-Net."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label, regionprops
from skimage.morphology import convex_hull_object

from benchmarks.measuring import NNSEG, best_seconds, run_measured
from nnseg.imaging.components import find_components
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.imaging.io import write_mask
from nnseg.postprocessing.steps import Steps
from nnseg.workflows.tune import tune

SCAN = (300, 512, 512)
FILTER_AND_HULL = Steps(min_volume_mm3=50, per="lesion", convex_hull=True)


def as_mask(labels: NDArray) -> Mask:
    return Mask(labels, Grid.from_spacing(labels.shape, spacing_mm=(1, 0.75, 0.75)))


def blobs(shape: tuple[int, ...], radii: list[int], *, label_count: int = 1, seed: int = 0) -> NDArray:
    """Return balls with a bite taken out, at random places."""
    random, labels = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for number, radius in enumerate(radii):
        sizes = np.minimum(2 * radius + 1, shape)
        axes = np.ogrid[tuple(slice(-(size // 2), size - size // 2) for size in sizes)]
        squares = sum(axis.astype(np.float32) ** 2 for axis in axes)
        ball = (squares <= radius**2) & (squares - 2 * radius * axes[-1] > -0.75 * radius**2)
        start = random.integers(0, np.subtract(shape, sizes) + 1)
        labels[tuple(map(slice, start, start + sizes))][ball] = 1 + number % label_count
    return labels


def tumour() -> NDArray:
    return blobs(SCAN, [30, 10, 8, 6] + [1, 2] * 20)


def speckled() -> NDArray:
    labels = tumour()
    labels.reshape(-1)[np.random.default_rng(0).integers(0, labels.size, 100_000)] = 1
    return labels


def small_objects() -> NDArray:
    """Return 100,000 ragged objects within 5 voxels each way, most of which pass the filter."""
    random, labels = np.random.default_rng(0), np.zeros(SCAN, np.uint8)
    cells = labels[:, :510, :510].reshape(50, 6, 85, 6, 85, 6).transpose(0, 2, 4, 1, 3, 5)
    places = np.unravel_index(random.choice(50 * 85 * 85, 100_000, replace=False), (50, 85, 85))
    cells[*places, :5, :5, :5] = random.random((100_000, 5, 5, 5)) < 0.8
    return labels


SCANS: dict[str, Callable[[], NDArray]] = {
    "a tumour and 43 small objects": tumour,
    "the same and 100,000 specks": speckled,
    "100,000 small objects": small_objects,
    "one organ 281 voxels wide": lambda: blobs(SCAN, [140]),
    "100 labels": lambda: blobs(SCAN, list(range(60, 10, -1)) * 2, label_count=100),
}


def filter_and_hull_with_scikit_image(mask: Mask) -> NDArray:
    result = np.zeros_like(mask.labels)
    for region in regionprops(label(mask.labels)):
        if region.num_pixels * mask.grid.voxel_volume_mm3 >= FILTER_AND_HULL.min_volume_mm3:
            result[region.slice] |= region.image_convex
    return result


def volumes() -> None:
    steps = {
        "filter and hull": FILTER_AND_HULL,
        "hull by slice": Steps(convex_hull=True, hull_by_slice=True),
        "largest": Steps(keep_largest=True),
        "holes": Steps(fill_holes=True),
    }
    for name, make in SCANS.items():
        mask = as_mask(make())
        times = (f"{title} {best_seconds(lambda: step.apply(mask), 2):.2f} s" for title, step in steps.items())  # noqa: B023
        print(f"{name} ({len(find_components(mask.labels)):,} components): {', '.join(times)}")


def peers() -> None:
    from nnunetv2.postprocessing.remove_connected_components import remove_all_but_largest_component_from_segmentation

    mask = as_mask(tumour())
    largest = remove_all_but_largest_component_from_segmentation
    compare("filter and hull, scikit-image", FILTER_AND_HULL, mask, lambda: filter_and_hull_with_scikit_image(mask))
    compare("largest, nnU-Net", Steps(keep_largest=True), mask, lambda: largest(mask.labels, 1))
    compare("holes, SciPy", Steps(fill_holes=True), mask, lambda: ndimage.binary_fill_holes(mask.labels))


def pictures() -> None:
    for side, radii in ((256, [40]), (1024, [90, 70, 60]), (1024, [20] * 30)):
        mask = as_mask(blobs((1, side, side), radii))
        title = f"{side} x {side} with {len(find_components(mask.labels))} objects, convex_hull_object"
        compare(title, Steps(convex_hull=True), mask, lambda mask=mask: convex_hull_object(mask.labels[0])[None])


def compare(title: str, steps: Steps, mask: Mask, peer: Callable[[], NDArray]) -> None:
    start = time.perf_counter()
    expected = peer()
    theirs = time.perf_counter() - start
    theirs = best_seconds(peer) if theirs < 1 else theirs
    ours, same = best_seconds(lambda: steps.apply(mask)), np.array_equal(steps.apply(mask).labels, expected)
    print(f"{title}: {theirs * 1e3:.1f} ms, nnseg {ours * 1e3:.2f} ms, {theirs / ours:.0f} times; same voxels: {same}")


def commands() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = ("-o", folder / "out", "--min-volume", 50, "--per", "lesion", "--convex-hull")
        mask = as_mask(tumour())
        for number in range(20):
            write_mask(mask, folder / "scans" / f"{number}.nii.gz")
        one_scan = [*NNSEG, "postprocess", folder / "scans" / "0.nii.gz", *options]
        print("postprocess, 1 scan, first use:", run_measured(one_scan, {"NUMBA_CACHE_DIR": str(folder / "kernels")}))
        print("postprocess, 1 scan:", run_measured(one_scan))
        print("postprocess, 20 scans:", run_measured([*NNSEG, "postprocess", folder / "scans", *options]))
        write_mask(as_mask(blobs(SCAN, [30])), folder / "true" / "0.nii.gz")
        for number in range(1, 20):
            (folder / "true" / f"{number}.nii.gz").hardlink_to(folder / "true" / "0.nii.gz")
        print(
            "tune, 20 scans:",
            run_measured([*NNSEG, "tune", folder / "scans", folder / "true", "-o", folder / "a.json"]),
        )


def small_tuning() -> None:
    with tempfile.TemporaryDirectory() as name:
        arguments = [Path(name) / part for part in ("predicted", "true", "steps.json")]
        for seed in range(300):
            radii = [9, 7] if seed % 4 else []
            for folder, extra in zip(arguments, ([2, 1], []), strict=False):
                labels = blobs((40, 56, 40), radii + extra, label_count=2, seed=seed)
                write_mask(as_mask(labels), folder / f"{seed}.nii.gz")
        print(f"tune(), 300 small masks with 2 labels: {best_seconds(lambda: tune(*arguments), 2):.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pictures, volumes, peers, commands, small_tuning)}
    Steps(min_volume_mm3=1, per="lesion", convex_hull=True).apply(as_mask(blobs((9, 9, 9), [4])))  # Loads the kernels.
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
