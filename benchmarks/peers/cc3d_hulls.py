"""The volume filter with cc3d, and the hulls with scikit-image, for masks of one label."""

from pathlib import Path

import cc3d
import nibabel
import numpy as np
from skimage.morphology import convex_hull_image


def filter_and_fill(labels: np.ndarray, least_voxels: float) -> np.ndarray:
    numbered, result = cc3d.connected_components(labels), np.zeros_like(labels)
    found = cc3d.statistics(numbered)
    for number, (count, box) in enumerate(zip(found["voxel_counts"], found["bounding_boxes"], strict=True)):
        if number and count >= least_voxels:
            result[box] |= convex_hull_image(numbered[box] == number)
    return result


def main(source: str, output: str, least_mm3: float) -> None:
    Path(output).mkdir()
    for path in Path(source).iterdir():
        file = nibabel.load(path)
        labels = filter_and_fill(np.asarray(file.dataobj), least_mm3 / np.prod(file.header.get_zooms()))
        nibabel.save(nibabel.Nifti1Image(labels, file.affine), Path(output, path.name))
