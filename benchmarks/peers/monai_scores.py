"""MONAI's Dice and HD95, one label at a time, so that its masks fit in memory."""

from functools import partial

import torch
from monai.metrics import compute_dice, compute_hausdorff_distance

from benchmarks.peers.scoring import score_folders


def score(prediction, reference, spacing_mm):
    for label in range(1, int(reference.max()) + 1):
        pair = [torch.from_numpy(labels == label)[None, None] for labels in (prediction, reference)]
        if pair[1].any():
            hd95 = compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing_mm)
            yield label, compute_dice(*pair).item(), hd95.item()


main = partial(score_folders, score)
