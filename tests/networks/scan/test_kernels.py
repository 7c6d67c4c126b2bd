"""One contract for every kernel of the scan. Triton's interpreter takes it in a process of its own."""

import os
import subprocess
import sys

import pytest
import torch

from nnseg.networks.scan import cpu, cuda, portable
from tests.networks.scan.oracles import assert_all_close, loop_scan, scan_inputs, with_gradients

INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
ON_GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]
KERNELS = [
    pytest.param((cpu.selective_scan, "cpu"), id="numba"),
    pytest.param((portable.selective_scan, "cpu"), id="torch"),
    pytest.param((cuda.triton_scan, "cuda"), id="triton", marks=ON_GPU),
    pytest.param((cuda.mamba_ssm_scan, "cuda"), id="mamba-ssm", marks=ON_GPU),
]


@pytest.fixture(params=[(cuda.triton_scan, "cpu")] if INTERPRETING else KERNELS)
def scan(request, monkeypatch):
    kernel, device = request.param
    if kernel is cuda.mamba_ssm_scan:
        pytest.importorskip("mamba_ssm")
    monkeypatch.setattr(portable, "_STATES_AT_ONCE", 0)  # So that short inputs have several chunks.
    if INTERPRETING:
        monkeypatch.setattr(cuda, "_CHUNK", 2)
        monkeypatch.setattr(cuda, "_LEAST_CHUNKS", 2)
    return lambda *inputs: kernel(*(each.to(device) for each in inputs)).cpu()


def tokens(count):
    """The interpreter is slow, and has chunks of 2 tokens and segments of 4."""
    return min(count, 11) if INTERPRETING else count


def assert_matches_loop(scan, inputs):
    assert_all_close(with_gradients(scan, inputs), with_gradients(loop_scan, [each.double() for each in inputs]))


@pytest.mark.parametrize(("samples", "length", "channels", "states"), [(1, 1, 1, 16), (2, 601, 35, 16), (1, 64, 32, 4)])
def test_result_and_gradients_match_a_loop_over_tokens(scan, samples, length, channels, states):
    assert_matches_loop(scan, scan_inputs(samples, tokens(length), channels, states))


@pytest.mark.skipif(INTERPRETING, reason="slow there, and the loop checks the same gradients")
def test_gradients_match_finite_differences(scan):
    inputs, directions = (scan_inputs(1, 40, 3, seed=seed) for seed in (0, 1))
    directions[2] = inputs[2]  # Moves A without changing its sign.
    _, *gradients = with_gradients(scan, inputs)
    weights = torch.randn(inputs[0].shape, generator=torch.Generator().manual_seed(1))
    for index, (gradient, direction) in enumerate(zip(gradients, directions, strict=True)):
        up, down = (scan(*inputs[:index], inputs[index] + h * direction, *inputs[index + 1 :]) for h in (2e-3, -2e-3))
        slope = ((up - down) * weights).sum() / 4e-3
        assert (gradient * direction).sum().item() == pytest.approx(slope.item(), rel=5e-3)


@pytest.mark.parametrize(("step", "rate"), [(5.0, 30.0), (1e4, 1e6), (-12.0, 1.0), (-200.0, 1.0)])
def test_extreme_exponents_stay_accurate(scan, step, rate):
    inputs = scan_inputs(1, tokens(40), 4)
    inputs[1] += step
    inputs[2] *= rate
    inputs[5] *= 0  # Or D would hide the states' tiny share.
    assert_matches_loop(scan, inputs)


@pytest.mark.parametrize("poisoned", range(7))
def test_nan_reaches_exactly_the_outputs_that_depend_on_it(scan, poisoned):
    inputs = scan_inputs(1, tokens(70), 3)
    inputs[poisoned].view(-1)[inputs[poisoned].numel() // 2] = torch.nan
    with torch.no_grad():
        assert torch.equal(scan(*inputs).isnan(), loop_scan(*inputs).isnan())


def test_strided_inputs_give_the_same_result(scan):
    inputs = scan_inputs(2, tokens(5), 16)
    strided = [torch.stack([each, each], dim=-1)[..., 0] for each in inputs]
    assert_all_close([scan(*strided)], [loop_scan(*inputs)])


@pytest.mark.skipif(INTERPRETING, reason="its chunks are tiny here")
def test_the_backward_pass_is_not_given_every_state(scan):
    inputs, kept = [each.requires_grad_() for each in scan_inputs(1, 1024, 32)], {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        scan(*inputs)
    assert 0 < sum(kept.values()) < inputs[0].nbytes * 16 / 2


@pytest.mark.skipif(INTERPRETING, reason="this is that process")
def test_triton_keeps_the_contract_in_its_interpreter():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
