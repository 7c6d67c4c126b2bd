import pytest

from nnseg.datasets.dataset_json import declared_labels
from nnseg.runtime.errors import NnsegError


@pytest.mark.parametrize("number", [2, 2.0, "2", [2]])
def test_a_labels_number_may_be_spelled_in_any_way(number):
    assert [label.value for label in declared_labels({"labels": {"background": 0, "liver": number}}, "")] == [2]


@pytest.mark.parametrize("number", [1.5, float("inf"), -1, 2**31, None])
def test_any_other_number_is_refused_and_never_cut_to_a_whole_one(number):
    with pytest.raises(NnsegError, match="whole numbers"):
        declared_labels({"labels": {"background": 0, "liver": number}}, "")
