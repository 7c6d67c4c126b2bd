import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba import njit
from scipy import special

from nnseg.networks import lanes
from nnseg.networks.scan import cuda, operations, portable
from nnseg.networks.scan.operations import causal_conv_silu, selective_scan
from tests.networks.scan.oracles import assert_all_close, loop_scan, scan_inputs, with_gradients


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("length", [1, 3, 4, 32, 33, 35, 36, 100])
def test_convolution_and_its_gradients_match_torchs(length, set_threads):
    set_threads(3)
    torch.manual_seed(length)
    inputs = torch.randn(2, length, 40), torch.randn(40, 4), torch.randn(40)
    assert_all_close(with_gradients(causal_conv_silu, inputs), with_gradients(portable.causal_conv_silu, inputs))


@pytest.mark.parametrize(("samples", "threads"), [(1, 2), (3, 2), (2, 7)])
def test_threads_repeat_exactly_and_agree_with_one_thread(samples, threads, set_threads):
    inputs = scan_inputs(samples, 200, 80)
    set_threads(1)
    alone = with_gradients(selective_scan, inputs)
    set_threads(threads)
    first, second = (with_gradients(selective_scan, inputs) for _ in range(2))
    assert all(map(torch.equal, first, second))
    assert torch.equal(first[0], alone[0])
    assert_all_close(first, alone)


def test_rounding_does_not_build_up_over_a_long_memory():
    u, step, a, b, c, d, gate = scan_inputs(1, 100_000, 2)
    inputs = [u.abs(), step * 0.1 - 7, a.clamp(max=-1.0), b.abs(), c, d, gate]
    expected = with_gradients(portable.selective_scan, [each.double() for each in inputs])
    assert_all_close(with_gradients(selective_scan, inputs), expected, tolerance=2e-5)


def test_plain_torch_passes_torchs_gradient_check():
    inputs = [each.double().requires_grad_() for each in scan_inputs(1, 5, 2, states=2)]
    assert torch.autograd.gradcheck(portable.selective_scan, inputs, fast_mode=True)


def test_vector_functions_match_scipy_over_the_whole_range():
    @njit
    def apply(x, out):
        for row in range(len(x)):
            value = lanes.load(x, (row,))
            lanes.store(out, (0, row), lanes.exp2(value))
            lanes.store(out, (1, row), lanes.softplus(value))
            lanes.store(out, (2, row), lanes.sigmoid(value))

    edges = [np.nan, np.inf, -np.inf, 0.0, 1e30, -1e30, 300.0, -300.0]
    x = np.append(np.linspace(-127, 127, 4088), edges).astype(np.float32).reshape(-1, lanes.LANES)
    found = np.empty((3, *x.shape), np.float32)
    apply(x, found)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found[0], np.exp2(x), rtol=3e-7, atol=2e-38)
        np.testing.assert_allclose(found[1:], [np.logaddexp(x, 0), special.expit(x)], rtol=1e-5, atol=2e-38)


@pytest.mark.parametrize("cut", range(7))
def test_a_wrong_shape_never_reaches_a_kernel(cut):
    inputs = scan_inputs(2, 5, 3)
    inputs[cut] = inputs[cut][..., 1:]
    with pytest.raises(ValueError, match="shapes"):
        selective_scan(*inputs)


def wrong_gradient(u, *others):
    return portable.selective_scan(2 * u - u.detach(), *others)


def does_not_load(*_):
    raise ImportError("undefined symbol")


@pytest.mark.parametrize("broken", [wrong_gradient, does_not_load])
def test_a_broken_gpu_kernel_is_passed_over_with_a_warning(broken, monkeypatch, caplog):
    choose, device = operations._first_sound_scan.__wrapped__, torch.device("cpu")
    monkeypatch.setattr(operations, "_CUDA_SCANS", {"not_installed": loop_scan, "torch": broken})
    assert choose(device) is portable.selective_scan
    assert "does not use torch" in caplog.text
    monkeypatch.setitem(operations._CUDA_SCANS, "numba", selective_scan)
    with torch.inference_mode():
        assert choose(device) is selective_scan


def test_mamba_ssm_is_given_its_channels_first_layout(monkeypatch):
    def stand_in(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False):
        assert delta_softplus and delta_bias is None and u.shape == (2, 3, 5) and B.shape == (2, 16, 5)
        return loop_scan(u.mT, delta.mT, A, B.mT, C.mT, D, z.mT).mT

    monkeypatch.setitem(
        sys.modules, "mamba_ssm.ops.selective_scan_interface", SimpleNamespace(selective_scan_fn=stand_in)
    )
    inputs = scan_inputs(2, 5, 3)
    assert_all_close([cuda.mamba_ssm_scan(*inputs)], [loop_scan(*inputs)])


@pytest.mark.parametrize("name", ["summarise", "summarise_back", "link", "forward", "backward"])
def test_triton_kernels_compile_for_a_gpu(name, monkeypatch, tmp_path):
    """The interpreter accepts much that the compiler refuses. Compiling needs no GPU."""
    triton = pytest.importorskip("triton")
    from nnseg.networks.scan import triton_kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(triton_kernels, name)
    constants = {"BLOCK": cuda._BLOCK, "CHUNK": cuda._CHUNK, "STATES": 16, "KEEP": True, "BACK": True}
    kinds = dict.fromkeys(("length", "channels", "span", "segments"), "i32") | dict.fromkeys(constants, "constexpr")
    signature = {argument: kinds.get(argument, "*fp32") for argument in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, {key: constants[key] for key in constants.keys() & signature})
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32), {"num_warps": 1})
    assert compiled.asm["cubin"]


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_gets_a_fused_kernel_that_agrees_with_the_cpu_on_a_long_scan():
    inputs = scan_inputs(2, 300_001, 64)
    on_gpu = [each.cuda() for each in inputs]
    assert operations._first_sound_scan(on_gpu[0].device) is not portable.selective_scan
    assert_all_close(with_gradients(selective_scan, on_gpu), with_gradients(selective_scan, inputs), tolerance=1e-3)
