import pytest

from nnseg.inference.batch.folder import OutputFolder
from nnseg.runtime.errors import NnsegError


def test_cases_that_differ_only_in_capitals_are_refused_where_the_disk_joins_them(tmp_path):
    if not (tmp_path.parent / tmp_path.name.upper()).exists():
        assert OutputFolder(tmp_path).start({"a", "A"}, settings_hash="", batch_hash="") == {}
        (tmp_path / ".RECEIPTS").mkdir()  # As such a disk shows it.
    with pytest.raises(NnsegError, match="takes the cases A, a as one"):
        OutputFolder(tmp_path).start({"a", "A"}, settings_hash="", batch_hash="")
