import signal
import time
from dataclasses import dataclass, field

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from nnseg.networks.compute import choose_compute
from nnseg.networks.team import Team
from nnseg.runtime.errors import NnsegError
from nnseg.trainers.learner import Learner
from nnseg.trainers.length import Steps, Timed
from nnseg.trainers.loop import Run, run_training
from nnseg.trainers.recipe import RECIPES
from nnseg.trainers.state import read_standing


@dataclass
class Numbered:
    step: int

    @property
    def cases(self):
        return [f"case{self.step}"]


@dataclass
class Copying:
    """The network learns to return its input."""

    bad_steps: range = field(default=range(0))

    def read(self, step):
        return Numbered(step)

    def loss(self, network, batch):
        x = torch.randn(2, 8, 4, 4, generator=torch.Generator().manual_seed(batch.step))
        return (network(x) - x).square().mean() * (torch.nan if batch.step in self.bad_steps else 1)

    def score(self, network):
        return {"score": 0.5}


def learn(checkpoint, length, task=None, recipe="default", on_step=lambda standing: None, patience=None):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1))
    learner = Learner(network, RECIPES[recipe], choose_compute("cpu", "fp32"), Team())
    return network, run_training(Run(learner, checkpoint, Team(), patience), task or Copying(), length, on_step)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("recipe", sorted(RECIPES))
def test_a_stopped_run_resumes_to_the_very_same_weights(tmp_path, recipe, number):
    whole, standing = learn(tmp_path / "whole", Steps(40), recipe=recipe)
    assert standing.step == 40 and standing.curve[-1].loss < 0.99 * standing.curve[0].loss
    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        learn(tmp_path / "cut", Steps(40), None, recipe, lambda now: now.step == 17 and signal.raise_signal(number))
    assert read_standing(tmp_path / "cut").step == 17 and signal.getsignal(number) is handler
    resumed, _ = learn(tmp_path / "cut", Steps(40), recipe=recipe)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_lone_bad_step_is_skipped(tmp_path):
    network, standing = learn(tmp_path / "run", Steps(10), Copying(range(4, 5)))
    assert standing.step == 10 and all(weight.isfinite().all() for weight in network.parameters())


def test_lasting_nan_names_the_cases_and_keeps_the_last_good_weights(tmp_path):
    with pytest.raises(NnsegError, match=r"NaN.*case5, case6"):
        learn(tmp_path / "run", Steps(100), Copying(range(5, 100)))
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "run").values())


def test_a_short_run_with_no_good_step_is_not_a_model(tmp_path):
    with pytest.raises(NnsegError, match="NaN"):
        learn(tmp_path / "run", Steps(3), Copying(range(3)))
    assert not (tmp_path / "run").exists()


def test_a_stalled_run_winds_down_early(tmp_path):
    _, standing = learn(tmp_path / "run", Steps(2000), patience=0.1)
    assert 300 < standing.step < 450 and standing.progress == 1


def test_a_timed_run_leaves_room_for_its_reserve(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 45)
    assert Timed(0, 100, first_step=10, done=0.5, reserved_steps=10).progress(55) == pytest.approx(0.75)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "run").write_bytes(b"\0" * 5)
    with pytest.raises(NnsegError, match="damaged"):
        read_standing(tmp_path / "run")
