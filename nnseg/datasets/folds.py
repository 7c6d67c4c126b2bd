"""Cross-validation folds that keep each patient on one side."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from nnseg.runtime.hashing import hash_text


@dataclass(frozen=True, slots=True)
class Split:
    train: tuple[str, ...]
    val: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """What the folds are balanced for. A case with no `labels` is negative."""

    name: str
    patient: int
    labels: tuple[int, ...]
    site: str | None = None


def make_folds(members: Sequence[Member], count: int, *, seed: int) -> tuple[Split, ...]:
    """Return up to `count` folds, each with positive cases on both sides. That takes two patients with a label."""
    count = min(count, len({member.patient for member in members if member.labels}))
    if count < 2:
        return ()
    names, folds = {member.name for member in members}, split_by_shares(members, [1] * count, seed=seed)
    return tuple(Split(tuple(sorted(names.difference(fold))), fold) for fold in folds)


def split_by_shares(members: Sequence[Member], shares: Sequence[float], *, seed: int) -> tuple[tuple[str, ...], ...]:
    """Deal whole patients into parts of these relative sizes.

    Each kind of case is spread on its own, and sizes only break ties. Otherwise a patient who brings all the
    negatives would fill a part and leave it no positives.
    """
    patients = defaultdict(list)
    for member in members:
        patients[member.patient].append(member)
    totals, weights = _kinds(members), [max(shares) / share for share in shares]
    to_come = Counter(kind for cases in patients.values() for kind in _kinds(cases))
    loads: list[Counter[Hashable]] = [Counter() for _ in shares]
    parts: list[set[str]] = [set() for _ in shares]

    def urgency(cases: list[Member]) -> tuple[float, str]:
        share = max(number / totals[kind] for kind, number in _kinds(cases).items())
        return -share, hash_text(str(seed), min(case.name for case in cases))

    def rise(index: int, kinds: Counter[Hashable]) -> tuple[float, int]:
        """How much the part's chi-square against its share would rise, less what is equal for all parts."""
        load, weight = loads[index], weights[index]
        terms = ((load[kind] * weight + n / 2 * (weight - 1)) * n / totals[kind] for kind, n in kinds.items())
        return sum(terms), len(parts[index])

    def waiting(cases: list[Member]) -> list[int]:
        """Return the parts that must have this patient first, or be left without positives or without a label."""
        labels = {f"label {value}" for case in cases for value in case.labels}
        if min(weights) == max(weights):  # Equal parts fill evenly by themselves.
            return [index for index, load in enumerate(loads) if labels and not load[True]]
        lacking = {label: [index for index, load in enumerate(loads) if not load[label]] for label in sorted(labels)}
        return next((indices for label, indices in lacking.items() if len(indices) >= to_come[label]), [])

    for cases in sorted(patients.values(), key=urgency):
        kinds = _kinds(cases)
        chosen = min(waiting(cases) or range(len(shares)), key=lambda index: rise(index, kinds))
        loads[chosen].update(kinds)
        to_come.subtract(kinds.keys())
        parts[chosen].update(case.name for case in cases)
    return tuple(tuple(sorted(part)) for part in parts)


def _kinds(members: Sequence[Member]) -> Counter[Hashable]:
    kinds: Counter[Hashable] = Counter()
    for member in members:
        positive = bool(member.labels)
        kinds.update([positive, (member.site, positive)])
        kinds.update(f"label {value}" for value in member.labels)
    return kinds
