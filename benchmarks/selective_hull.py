"""The plain and the selective hull, judged on cases that they were not tuned on.

The real masks are a third party's U-Net outputs on kidney tiles of AIDPATH (Bueno et al. 2020). The others are
synthetic: discs with bites taken out of the prediction, some of which touch.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from skimage.draw import disk

from benchmarks.measuring import DATA
from nnseg.datasets.finding import find_masks
from nnseg.datasets.pairing import pair_masks
from nnseg.evaluation.intervals import bootstrap_mean
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Mask
from nnseg.postprocessing.choosing import SOLIDITIES
from nnseg.postprocessing.steps import Steps
from nnseg.postprocessing.trials import MaskPair, dice_after, read_trials
from nnseg.postprocessing.tuning import tune_steps
from nnseg.runtime.progress import ignore_progress

FOLDS = 6


@dataclass(frozen=True)
class HeldPair:
    name: str
    masks: tuple[Mask, Mask]

    def read(self) -> tuple[Mask, Mask]:
        return self.masks


def glomeruli() -> list[HeldPair]:
    folder = DATA / "glomeruli_predictions"
    pairs = pair_masks(find_masks(folder / "predictions"), find_masks(folder / "references")).pairs
    return [HeldPair(pair.name, pair.read()) for pair in pairs]


def bitten_discs(seed: int) -> HeldPair:
    random, shape = np.random.default_rng(seed), (256, 256)
    reference, bites = np.zeros((2, 1, *shape), np.uint8)
    for _ in range(6):
        centre, radius, angle = random.uniform(30, 226, 2), random.uniform(16, 28), random.uniform(0, 2 * np.pi)
        reference[0][disk(centre, radius, shape=shape)] = 1
        bites[0][disk(centre + 0.8 * radius * np.array([np.cos(angle), np.sin(angle)]), radius / 3, shape=shape)] = 1
    grid = Grid.of_picture(*shape)
    return HeldPair(str(seed), (Mask(reference * (1 - bites), grid), Mask(reference, grid)))


def dice_of(pairs: Sequence[MaskPair], candidates: Sequence[Steps]) -> np.ndarray:
    """Return (candidate, case) scores."""
    trials, _ = read_trials(pairs, "case", ignore_progress)
    return np.array([[case[1] for case in cases] for cases in dice_after(trials, candidates)])


def judge(title: str, pairs: Sequence[MaskPair]) -> None:
    selective = [Steps(convex_hull=True, hull_min_solidity=solidity) for solidity in SOLIDITIES]
    raw, plain, *by_solidity = dice_of(pairs, [Steps(), Steps(convex_hull=True), *selective])
    forced, tuned, folds, choices = np.zeros(len(pairs)), np.zeros(len(pairs)), np.arange(len(pairs)) % FOLDS, []
    for fold in range(FOLDS):
        held = folds == fold
        forced[held] = max(by_solidity, key=lambda scores, held=held: scores[~held].mean())[held]
        steps = tune_steps([pairs[index] for index in np.flatnonzero(~held)]).steps
        tuned[held] = dice_of([pairs[index] for index in np.flatnonzero(held)], [steps])[0]
        choices.append("; ".join(steps.describe()) or "nothing")
    print(f"{title}: {len(pairs)} cases in {FOLDS} folds, mean Dice {raw.mean():.4f} raw")
    for name, scores in {"plain hull": plain, "selective hull, always on": forced, "what tune chooses": tuned}.items():
        change = astuple(bootstrap_mean(scores - raw, [pair.name for pair in pairs]))
        print(f"  {name}: {scores.mean():.4f}, a change of {{:+.4f}} ({{:+.4f}} to {{:+.4f}})".format(*change))
    for choice in dict.fromkeys(choices):
        print(f"  in {choices.count(choice)} folds, tune chooses: {choice}")


if __name__ == "__main__":
    if (DATA / "glomeruli_predictions").is_dir():
        judge("Glomeruli", glomeruli())
    judge("Synthetic discs", [bitten_discs(seed) for seed in range(24)])
