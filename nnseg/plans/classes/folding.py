"""A classification project's folds, and what they cannot measure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nnseg.datasets.folds import Member, Split, make_folds
from nnseg.plans.classes.examining import ExaminedClasses
from nnseg.plans.splits import Folds, cohort_split
from nnseg.runtime.errors import list_some


def choose_class_folds(examined: ExaminedClasses, *, count: int, seed: int) -> Folds:
    cases, numbers = [survey.case for survey in examined.training], examined.groups.numbers
    if split := cohort_split(cases):
        return Folds((split,), "There is one split, as the cohorts give it.")
    sizes = groups_by_class(examined)
    lone = {name: groups for name, groups in sizes.items() if len(groups) == 1}
    kept = set().union(*lone.values())  # A class that is held out whole could never be called.
    members = [
        Member(
            name=case.name,
            patient=numbers[case.name],
            labels=(list(sizes).index(str(case.class_name)),),
            site=case.site,
        )
        for case in cases
        if numbers[case.name] not in kept
    ]
    always = tuple(case.name for case in cases if numbers[case.name] in kept)
    splits = tuple(
        Split(tuple(sorted(each.train + always)), each.val) for each in make_folds(members, count, seed=seed)
    )
    if not splits:
        caveat = "Each class has one patient or group, so there can be no validation score. Train with --fold all."
        return Folds((), "There are no folds.", (caveat,))
    caveats = [f"There are only {len(splits)} groups to hold out, so there are {len(splits)} folds."] * (
        len(splits) < count
    )
    caveats += [f"{list_some(lone)}: one patient or group only, which is always trained on and never scored."] * bool(
        lone
    )
    how = f"The {len(splits)} folds keep each group on one side, and are balanced for classes and sites."
    return Folds(splits, how, tuple(caveats))


def groups_by_class(examined: ExaminedClasses) -> dict[str, set[int]]:
    groups: dict[str, set[int]] = {name: set() for name in examined.classes}
    for survey in examined.training:
        groups[str(survey.case.class_name)].add(examined.groups.numbers[survey.name])
    return groups


def fold_caveats(examined: ExaminedClasses, splits: Sequence[Split]) -> Iterator[str]:
    numbers, classes = examined.groups.numbers, {case.name: case.class_name for case in examined.cases}
    unscored, leaking = defaultdict(list), 0
    for fold, split in enumerate(splits):
        for name in set(examined.classes) - {classes[name] for name in split.val}:
            unscored[name].append(fold)
        trained = {numbers[name] for name in split.train}
        leaking += sum(numbers[name] in trained for name in split.val)
    if rare := [f"{name} (fold {list_some(folds)})" for name, folds in sorted(unscored.items())]:
        yield f"Some folds validate on no picture of {list_some(rare)}. Scores for these classes say little."
    if leaking:
        yield (
            f"{leaking} of the {sum(len(split.val) for split in splits)} validation picture(s) look like neighbouring "
            "slices of training pictures, so scores will be too high. Without a split of your own, nnseg keeps such "
            "slices together."
        )
