"""The selective scan beside its peers, and U-Mamba's training step beside its twin's, on CUDA where there is one.

Run as `python -m benchmarks.umamba [scan] [step]`. All inputs are random.
"""

import importlib.util
import statistics
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate

import torch
from mambapy.mamba import MambaBlock
from torch import Tensor
from torch.nn import functional

from benchmarks.measuring import best_seconds
from nnseg.networks.compute import Compute, choose_compute
from nnseg.networks.scan import cuda, portable
from nnseg.networks.scan.operations import Scan, selective_scan
from nnseg.networks.umamba import UMamba
from tests.networks.scan.oracles import loop_scan, scan_inputs
from tests.networks.test_umamba import configure

HIPPOCAMPUS_PATCH = (40, 56, 40)


def mambapy_scan(u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor, gate: Tensor) -> Tensor:
    return MambaBlock.selective_scan(None, u, functional.softplus(step), a, b, c, d) * functional.silu(gate)


def median_seconds(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Time the works in turns, so that all meet the same noise. A first round warms them up and is not counted."""

    def finish(work: Callable[[], object]) -> None:
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    times = [[best_seconds(partial(finish, work), 1) for work in works.values()] for _ in range(rounds + 1)]
    return dict(zip(works, map(statistics.median, zip(*times[1:], strict=True)), strict=True))


def peak_megabytes(work: Callable[[], object]) -> float:
    """Return the most tensor memory that `work` holds at once, its inputs aside."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The profiler sees only this thread's allocations.
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    torch.set_num_threads(threads)
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns()))) / 1e6


def compare_scans(scans: Mapping[str, Scan], shape: tuple[int, int, int], device: torch.device) -> None:
    inputs = [each.to(device).requires_grad_() for each in scan_inputs(*shape)]
    d_out = torch.randn(shape, device=device)

    def both_ways(scan: Scan) -> object:
        return torch.autograd.grad(scan(*inputs), inputs, d_out)

    with torch.no_grad():
        forward = median_seconds({name: partial(scan, *inputs) for name, scan in scans.items()}, rounds=5)
    trained = {name: partial(both_ways, scan) for name, scan in scans.items() if scan is not loop_scan}
    both = median_seconds(trained, rounds=5)
    print(f"Scan of {shape[0]} x {shape[1]:,} tokens x {shape[2]} channels x 16 states")
    for name in scans:
        line = f"  {name:16} forward {forward[name] * 1e3:7.1f} ms ({forward[name] / forward['nnseg']:5.1f}x)"
        if name in both:
            line += f", with backward {both[name] * 1e3:7.1f} ms ({both[name] / both['nnseg']:5.1f}x)"
            line += f" in {peak_megabytes(trained[name]):.0f} MB"
        print(line)


def time_scans(compute: Compute) -> None:
    scans = {"nnseg": selective_scan, "chunked torch": portable.selective_scan}
    if compute.device.type == "cuda":
        scans["nnseg's Triton"] = cuda.triton_scan
        if importlib.util.find_spec("mamba_ssm"):
            scans["mamba-ssm"] = cuda.mamba_ssm_scan
        compare_scans(scans, (2, 128**3, 64), compute.device)  # Enc's first stage on a patch of 128³.
    compare_scans(scans | {"mambapy": mambapy_scan, "loop over tokens": loop_scan}, (1, 32_768, 64), compute.device)


def training_step(mamba: str, width: int, compute: Compute) -> Callable[[], None]:
    network = UMamba(configure(HIPPOCAMPUS_PATCH, 4, width, 320), input_channels=1, output_count=3, mamba=mamba)
    compute.place(network).decoder.deep_supervision = True
    optimiser = torch.optim.SGD(network.parameters(), 0.001, momentum=0.99, nesterov=True)
    images = compute.put(torch.randn(2, 1, *HIPPOCAMPUS_PATCH))
    labels = [(images[:, 0, ::stride, ::stride, ::stride] > 0).long() for stride in (1, 2, 4)]

    def step() -> None:
        optimiser.zero_grad()
        with compute.autocast():
            loss = sum(map(functional.cross_entropy, network(images), labels))
        loss.backward()
        optimiser.step()

    return step


def time_steps(compute: Compute) -> None:
    for width in (32, 16):
        seconds = median_seconds({kind: training_step(kind, width, compute) for kind in ("none", "bot", "enc")}, 5)
        ratios = (f"{kind} {seconds[kind]:.3f} s ({seconds[kind] / seconds['none']:.2f}x)" for kind in ("bot", "enc"))
        print(f"Training step at width {width}: twin {seconds['none']:.3f} s, {', '.join(ratios)}")


if __name__ == "__main__":
    chosen = choose_compute()
    print(f"{chosen}, {torch.get_num_threads()} threads")
    for part in sys.argv[1:] or ("scan", "step"):
        {"scan": time_scans, "step": time_steps}[part](chosen)
