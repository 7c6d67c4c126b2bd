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
    """Return up to `count` folds, each with positive cases on both sides. That takes two patients with a label.

    Each kind of case is spread on its own, and sizes only break ties. Otherwise a patient who brings all the
    negatives would fill a fold and leave it no positives.
    """
    patients = defaultdict(list)
    for member in members:
        patients[member.patient].append(member)
    count = min(count, len({member.patient for member in members if member.labels}))
    if count < 2:
        return ()
    totals = _kinds(members)
    loads: list[Counter[Hashable]] = [Counter() for _ in range(count)]
    folds: list[set[str]] = [set() for _ in range(count)]

    def urgency(cases: list[Member]) -> tuple[float, str]:
        share = max(number / totals[kind] for kind, number in _kinds(cases).items())
        return -share, hash_text(str(seed), min(case.name for case in cases))

    for cases in sorted(patients.values(), key=urgency):
        kinds = _kinds(cases)
        # How much each fold's chi-square against an even spread would rise.
        rises = [sum(load[kind] * number / totals[kind] for kind, number in kinds.items()) for load in loads]
        waiting = [index for index in range(count) if kinds[True] and not loads[index][True]]
        chosen = min(waiting or range(count), key=lambda index: (rises[index], len(folds[index])))
        loads[chosen].update(kinds)
        folds[chosen].update(case.name for case in cases)
    names = {member.name for member in members}
    return tuple(Split(tuple(sorted(names - fold)), tuple(sorted(fold))) for fold in folds)


def _kinds(members: Sequence[Member]) -> Counter[Hashable]:
    kinds: Counter[Hashable] = Counter()
    for member in members:
        positive = bool(member.labels)
        kinds.update([positive, (member.site, positive)])
        kinds.update(f"label {value}" for value in member.labels)
    return kinds
