from contextlib import nullcontext

import pytest
from matplotlib.figure import Figure

from nnseg.workflows import plan
from tests.faults.commands import make_inputs


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, planner):
    """The working folder. Figures are not rendered, which would take most of the time."""
    folder = tmp_path_factory.mktemp("faults")
    make_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(plan, "start_planner", lambda: nullcontext(planner))
        patch.setattr(Figure, "savefig", lambda _figure, file, **_options: file.write("<svg/>"))
        yield folder
