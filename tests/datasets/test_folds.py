from hypothesis import given
from hypothesis import strategies as st

from nnseg.datasets.folds import Member, make_folds


def members_of(rows):
    return [
        Member(name=f"c{number}", patient=patient, labels=labels, site=site)
        for number, (patient, labels, site) in enumerate(rows)
    ]


def counts(members, splits, wanted):
    return [sum(member.name in split.val for member in members if wanted(member)) for split in splits]


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([(), (1,), (1, 2)]), st.sampled_from("AB")), min_size=4))
def test_each_case_is_validated_once_and_never_beside_its_patient(rows):
    members = members_of(rows)
    patient_of = {member.name: member.patient for member in members}
    labelled = len({member.patient for member in members if member.labels})
    splits = make_folds(members, 5, seed=0)
    assert len(splits) == (min(5, labelled) if labelled > 1 else 0)
    assert splits == make_folds(members[::-1], 5, seed=0)
    assert not splits or sorted(name for split in splits for name in split.val) == sorted(patient_of)
    assert all(counts(members, splits, lambda member: member.labels))
    for split in splits:
        assert sorted(split.train + split.val) == sorted(patient_of)
        assert {patient_of[name] for name in split.train}.isdisjoint(patient_of[name] for name in split.val)


def test_positives_sites_and_rare_labels_are_spread_evenly():
    kinds = [((1,), "A")] * 30 + [((), "A")] * 15 + [((1,), "B")] * 10 + [((), "B")] * 5 + [((1, 2), "A")] * 5
    members = members_of((number, *kind) for number, kind in enumerate(kinds))
    splits = make_folds(members, 5, seed=0)
    for kind in set(kinds):
        spread = counts(members, splits, lambda member, kind=kind: (member.labels, member.site) == kind)
        assert spread == [kinds.count(kind) // 5] * 5
    assert splits != make_folds(members, 5, seed=1)


def test_one_patient_with_all_the_negatives_starves_no_fold_of_positives():
    members = members_of([(0, (), None)] * 150 + [(number, (1,), None) for number in range(50)])
    assert counts(members, make_folds(members, 5, seed=0), lambda member: member.labels) == [10] * 5
