from pathlib import Path

from nnseg.datasets.case import Case
from nnseg.datasets.grouping import group_patients
from nnseg.imaging.sources import VolumeFile


def grouped(*rows):
    """Each row is a patient in the table, a patient tag and a hash of the voxels."""
    cases = [
        Case(name=str(number), patient=patient, channels=(VolumeFile(Path(), patient_key=tag),))
        for number, (patient, tag, _) in enumerate(rows)
    ]
    return group_patients(cases, {case.name: row[2] for case, row in zip(cases, rows, strict=True)})


def test_evidence_of_every_kind_joins_in_chains():
    patients = grouped(("a", None, "1"), ("b", "x", "2"), (None, None, "3"), ("A", "x", "4"), (None, None, "2"))
    assert list(patients.numbers.values()) == [1, 1, 2, 1, 1]
    assert patients.identified == 3


def test_the_table_overrules_a_tag_that_an_anonymiser_gave_to_everyone():
    patients = grouped(("a", "x", "1"), ("b", "x", "2"), ("c", "x", "3"), ("c", "x", "4"))
    assert list(patients.numbers.values()) == [1, 2, 3, 3]
    assert len(patients.overruled) == 4
