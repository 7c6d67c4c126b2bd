"""Each step on one synthetic mask in memory: `python -m benchmarks.postprocessing [pictures|volumes|peers]`."""

import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import convex_hull_object

from benchmarks.measuring import best_seconds
from benchmarks.synthetic import SCAN, as_mask, blobs
from nnseg.imaging.components import find_components
from nnseg.imaging.image import Mask
from nnseg.postprocessing.steps import Steps

FILTER_AND_HULL = Steps(min_volume_mm3=50, per="lesion", convex_hull=True)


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pictures, volumes, peers)}
    Steps(min_volume_mm3=1, per="lesion", convex_hull=True).apply(as_mask(blobs((9, 9, 9), [4])))  # Loads the kernels.
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
