import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

from nnseg.plans.planner import start_planner
from nnseg.workflows import plan as workflow

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=1_000)


def pytest_addoption(parser):
    parser.addoption("--every-fault", action="store_true", help="stop each command at every write, and fuzz for longer")


def pytest_configure(config):
    settings.load_profile("long" if config.getoption("--every-fault") else "seeded")


@pytest.fixture(scope="session")
def every_fault(request):
    return request.config.getoption("--every-fault")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data, which is not part of the repository."""
    folder = Path(os.environ.get("NNSEG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public test data is absent")
    return folder


@pytest.fixture(scope="session")
def planner():
    """One real planner for all tests, as each start imports torch."""
    with start_planner() as started:
        yield started


@pytest.fixture
def plan(planner, monkeypatch, tmp_path):
    monkeypatch.setattr(workflow, "start_planner", lambda: nullcontext(planner))
    return lambda dataset, output=tmp_path / "project", **options: workflow.plan(dataset, output, **options)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")
