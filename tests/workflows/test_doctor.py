import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from nnseg.cli.app import run
from nnseg.networks import norm
from nnseg.workflows import doctor as module
from nnseg.workflows.doctor import doctor


def problems(**options):
    return {failure.case: failure.message for failure in doctor(**options).failures}


def test_a_sound_install_has_no_problem_and_names_what_will_be_used(capsys):
    assert run(["doctor", "--device", "cpu", "--precision", "fp32"]) == 0
    said = capsys.readouterr().out
    assert "CPU in float32" in said and f"torch {torch.__version__.partition('+')[0]}" in said
    assert "No problem found" in said


def test_missing_outdated_and_broken_libraries_are_each_named(monkeypatch, tmp_path):
    (tmp_path / "damaged.py").write_text("raise RuntimeError('operator torchvision::nms does not exist')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(module._MODULES, "rich", "damaged")
    monkeypatch.setattr(module, "requires", lambda _: ["absent>=1", "numpy<1", "rich", "other; extra == 'test'"])
    message = problems(device="cpu")["libraries"]
    assert "absent is not installed" in message and "nnseg needs <1" in message
    assert "rich does not import (RuntimeError: operator torchvision::nms" in message and "other" not in message


def test_a_kernel_that_is_wrong_is_a_problem(monkeypatch):
    monkeypatch.setattr(norm, "norm_act", lambda x, *_, **__: x * torch.nan)
    assert list(problems(device="cpu")) == ["norm kernel"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's GPU")
def test_a_gpu_that_torch_cannot_use_is_a_problem_unless_it_is_hidden_on_purpose(monkeypatch):
    monkeypatch.setattr(module, "_has_nvidia_gpu", lambda: True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch, "version", SimpleNamespace(**vars(torch.version) | {"cuda": None}))
    assert "built without CUDA" in problems()["GPUs"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not problems()


def test_a_device_that_is_absent_is_said_once(capsys):
    assert run(["doctor", "--device", "cuda:99"]) == 1
    assert capsys.readouterr().err.count("no device 'cuda:99'") == 1


def test_without_numpy_and_torch_the_doctor_still_reports_and_other_commands_point_to_it():
    script = """
import sys
sys.modules.update(numpy=None, torch=None)
from nnseg.cli.app import run
print(run(["doctor"]), run(["evaluate", "a", "b", "-o", "c"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("1 2\n")
    assert "does not import" in done.stderr and "Run `nnseg doctor`" in done.stderr and "Traceback" not in done.stderr
