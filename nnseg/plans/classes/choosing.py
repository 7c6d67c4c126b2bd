"""The fingerprint of a data set of classes, and the plan that follows from it."""

import re
import statistics
from collections import Counter
from typing import Final

import numpy as np

from nnseg.datasets.neighbours import signatures
from nnseg.plans.classes.examining import ExaminedClasses
from nnseg.plans.classes.folding import groups_by_class
from nnseg.plans.classes.plan import ClassFingerprint, ClassPlan, MirrorAxes
from nnseg.plans.classes.survey import USUAL_SIDE_PX

_GROUPS_FOR_LARGER_NETWORK: Final = 20_000
_PICTURES_TO_FINE_TUNE: Final = 20  # In the median class.
_UNBALANCED_RATIO: Final = 3
_SIDED_CORRELATION: Final = -0.25
_SIDE_NAMES: Final = (r"up|down|upper|lower|top|bottom", r"left|right")
_SAMPLED_IN_A_CLASS: Final = 500


def take_class_fingerprint(examined: ExaminedClasses) -> ClassFingerprint:
    surveys = examined.training
    counts = Counter(survey.case.class_name for survey in surveys)
    smallest, median, largest = np.percentile([each.size_px for each in surveys], [0, 50, 100], axis=0, method="lower")
    return ClassFingerprint(
        pictures_by_class={name: counts[name] for name in examined.classes},
        groups_by_class={name: len(groups) for name, groups in groups_by_class(examined).items()},
        smallest_px=smallest.tolist(),
        median_px=median.tolist(),
        largest_px=largest.tolist(),
        in_colour=sum(survey.is_colour for survey in surveys),
        deeper_than_8_bits=sum(survey.deep_range is not None for survey in surveys),
    )


def make_class_plan(examined: ExaminedClasses, fingerprint: ClassFingerprint) -> ClassPlan:
    counts = fingerprint.pictures_by_class.values()
    return ClassPlan(
        classes=examined.classes,
        look=examined.look,
        network="resnet50" if sum(fingerprint.groups_by_class.values()) >= _GROUPS_FOR_LARGER_NETWORK else "resnet18",
        method="fine-tune" if statistics.median(counts) >= _PICTURES_TO_FINE_TUNE else "frozen",
        mirror_axes=_mirror_axes(examined),
        balances=max(counts) >= _UNBALANCED_RATIO * min(counts),
    )


def explain_class_plan(plan: ClassPlan, fingerprint: ClassFingerprint) -> list[str]:
    look, counts = plan.look, fingerprint.pictures_by_class.values()
    depth = "each in its own range" if look.deep_range is None else "from {:.5g} to {:.5g}".format(*look.deep_range)
    method = {
        "fine-tune": "The whole network is fine-tuned: the median class has enough pictures",
        "frozen": "A linear classifier is fitted on frozen features, which are cached: the median class is small",
    }[plan.method]
    mirrored = " and ".join(("up-down", "left-right")[axis] for axis in plan.mirror_axes)
    return [
        f"Pictures, {' x '.join(map(str, fingerprint.median_px))} in the median, are resized to {look.size_px} x "
        f"{look.size_px}. The pretrained weights are for {USUAL_SIDE_PX}, and a short run takes less.",
        f"They are read {'in colour' if look.is_colour else 'as grey'}: "
        f"{fingerprint.in_colour} of {sum(counts)} show colour.",
        *[f"Those with more than 8 bits are shown {depth}."] * bool(fingerprint.deeper_than_8_bits),
        f"The backbone is {plan.network}, with ImageNet's weights. resnet50 takes over from resnet18 at "
        f"{_GROUPS_FOR_LARGER_NETWORK:,} groups.",
        f"{method} ({statistics.median(counts):g}; the line is at {_PICTURES_TO_FINE_TUNE}).",
        f"The classes have {min(counts)} to {max(counts)} pictures, so "
        + (
            "rare ones are drawn more often, and the loss corrects for it." if plan.balances else "all are drawn alike."
        ),
        f"Training mirrors pictures {mirrored}." if mirrored else "Pictures are never mirrored: a class has a side.",
    ]


def _mirror_axes(examined: ExaminedClasses) -> MirrorAxes:
    """Scans have an up and a down, but stained tissue and skin, which are in colour, have none."""
    members = [
        [each.thumbnail for each in examined.training if each.case.class_name == name] for name in examined.classes
    ]
    samples = [np.stack(each[:: 1 + len(each) // _SAMPLED_IN_A_CLASS]) for each in members]
    parts = np.split(signatures(np.concatenate(samples)), np.cumsum([len(each) for each in samples])[:-1])
    means = np.stack([part.mean(axis=0) for part in parts])
    wanted: MirrorAxes = (0, 1) if examined.look.is_colour else (1,)
    words = set(re.findall(r"[a-z]+", " ".join(examined.classes).lower()))
    named = [any(re.fullmatch(sides, word) for word in words) for sides in _SIDE_NAMES]
    return tuple(axis for axis in wanted if not named[axis] and not _is_sided(means, axis))


def _is_sided(means: np.ndarray, axis: int) -> bool:
    """Whether a mirror turns the difference between some two classes into its opposite."""
    side = round(means.shape[1] ** 0.5)
    mirrored = np.flip(means.reshape(-1, side, side), axis + 1).reshape(means.shape)
    plain, turned = (
        np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram for gram in (means @ means.T, means @ mirrored.T)
    )
    return bool((turned < _SIDED_CORRELATION * plain - 1e-6).any())
