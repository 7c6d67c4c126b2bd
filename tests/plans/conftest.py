from contextlib import nullcontext

import pytest

from nnseg.plans.planner import start_planner
from nnseg.workflows import plan as workflow


@pytest.fixture(scope="session")
def planner():
    """One real planner for all tests, as each start imports torch."""
    with start_planner() as started:
        yield started


@pytest.fixture
def plan(planner, monkeypatch, tmp_path):
    monkeypatch.setattr(workflow, "start_planner", lambda: nullcontext(planner))
    return lambda dataset, output=tmp_path / "project", **options: workflow.plan(dataset, output, **options)
