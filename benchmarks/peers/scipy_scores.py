"""Dice and HD95 with SciPy alone: each label in its own box, and a k-d tree. It is faster than MONAI."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from benchmarks.peers.scoring import score_folders


def score(prediction, reference, spacing_mm):
    if not reference.any():
        return
    for label, boxes in enumerate(zip(*map(ndimage.find_objects, (prediction, reference)), strict=False), start=1):
        if all(boxes):
            parts = [labels[box] == label for labels, box in zip((prediction, reference), boxes, strict=True)]
            shared = np.count_nonzero(parts[1] & (prediction[boxes[1]] == label))
            points = [_boundary(part, box) * spacing_mm for part, box in zip(parts, boxes, strict=True)]
            distances = (KDTree(one).query(other)[0] for one, other in (points, points[::-1]))
            yield label, 2 * shared / sum(map(np.count_nonzero, parts)), max(np.percentile(d, 95) for d in distances)


def _boundary(part, box):
    return np.argwhere(part & ~ndimage.binary_erosion(part)) + np.array([side.start for side in box])


main = partial(score_folders, score)
