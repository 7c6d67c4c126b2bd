import pytest

from tests.studies.bars import make_finished


@pytest.fixture
def finished(tmp_path):
    return make_finished(tmp_path)
