"""`nnseg doctor`: what this install will use, and what is wrong with it.

Every library is imported inside the check that needs it, so that a broken one stops no other check.
"""

import importlib
import os
import platform
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.progress import OnProgress, Progress, ignore_progress

if TYPE_CHECKING:
    from torch import Tensor

    from nnseg.networks.compute import Compute

# Where a package's module has another name, or its top level would import without the parts that can break.
_MODULES: Final = {
    "nnunetv2": "nnunetv2.experiment_planning.experiment_planners.default_experiment_planner",
    "pillow": "PIL.Image",
    "pyradiomics": "radiomics",
    "python-dateutil": "dateutil",
    "pywavelets": "pywt",
    "ruamel-yaml": "ruamel.yaml",
    "scikit-image": "skimage.measure",
    "scikit-learn": "sklearn",
    "simpleitk": "SimpleITK",
}
_EXTRAS: Final = {
    "mamba-ssm": "the Mamba scan on CUDA, in place of Triton",
    "pyradiomics": "parameter files that ask for more than nnseg's own features",
    "tensorboard": "train --tensorboard",
}
_REINSTALL: Final = "Install nnseg into a new virtual environment."


@dataclass(frozen=True, slots=True)
class Checkup:
    """`facts` holds what each sound check found, by the check's name. Each other check is a failure."""

    facts: dict[str, str]
    failures: list[Failure]


def doctor(
    *, device: str = "auto", precision: Literal["auto", "fp32"] = "auto", on_progress: OnProgress = ignore_progress
) -> Checkup:
    """Import each library, and run a network's kernels on the device. It uses no network and reads no scan."""

    checkup = Checkup({}, [])

    def run(stage: str, checks: Mapping[str, Callable[[], str]]) -> None:
        for done, (name, check) in enumerate(checks.items()):
            on_progress(Progress(stage, done, len(checks), name))
            try:
                checkup.facts[name] = check()
            except Exception as error:  # A broken library can raise anything.
                message = str(error) if isinstance(error, NnsegError) else f"{_cause(error)}. {_REINSTALL}"
                checkup.failures.append(Failure(name, message))
        on_progress(Progress(stage, len(checks), len(checks)))

    def compute() -> "Compute":
        from nnseg.networks.compute import choose_compute

        return choose_compute(device, precision)

    install: dict[str, Callable[[], str]] = {"nnseg": _install, "machine": _machine, "libraries": _libraries}
    install |= {name: partial(_extra, name) for name in _EXTRAS}
    install |= {"pretrained weights": _weights_cache, "kernel cache": _kernel_cache, "GPUs": _gpus}
    run("Checking the install", install | {"device": lambda: _device(compute())})
    if "device" in checkup.facts:
        kernels = {"convolution": _convolution, "norm kernel": _norm_kernel, "Mamba kernel": _scan_kernel}
        run("Running the kernels", {name: partial(check, compute()) for name, check in kernels.items()})
    return checkup


def _install() -> str:
    return f"{version('nnseg')} in {Path(__file__).parents[1]}, on Python {platform.python_version()}"


def _machine() -> str:
    from nnseg.runtime.memory import free_memory
    from nnseg.runtime.parallel import core_count

    memory_gb, disk_gb = free_memory() / 1e9, shutil.disk_usage(Path.cwd()).free / 1e9
    system = f"{platform.system()} on {platform.machine()}"
    return f"{system}, {core_count()} core(s), {memory_gb:.0f} GB of free memory, {disk_gb:.0f} GB free on this disk"


def _libraries() -> str:
    needed = [each for each in map(Requirement, requires("nnseg") or ()) if not each.marker]
    if faults := [fault for each in needed if (fault := _fault_of(each))]:
        raise NnsegError(f"{list_some(faults)}. {_REINSTALL}")
    main = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "numba", "nnunetv2"))
    return f"all {len(needed)} import; {main}"


def _fault_of(requirement: Requirement) -> str | None:
    name = requirement.name
    try:
        if not requirement.specifier.contains(version(name), prereleases=True):
            return f"{name} is {version(name)}, and nnseg needs {requirement.specifier}"
        with warnings.catch_warnings(action="ignore"):
            importlib.import_module(_MODULES.get(canonicalize_name(name), name.replace("-", "_")))
    except PackageNotFoundError:
        return f"{name} is not installed"
    except Exception as error:
        return f"{name} does not import ({_cause(error)})"
    return None


def _gpus() -> str:
    import torch

    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    if torch.cuda.is_available():
        return ", ".join(f"cuda:{at} {card.name} ({card.total_memory / 1e9:.0f} GB)" for at, card in enumerate(cards))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"none: CUDA_VISIBLE_DEVICES='{visible}' hides them"
    if _has_nvidia_gpu():
        cause = f"cannot start CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        raise NnsegError(
            f"This machine has an NVIDIA GPU, but torch {torch.__version__} {cause}, so nnseg uses the CPU. "
            "Install torch and torchvision for a CUDA version no higher than `nvidia-smi` shows: see pytorch.org."
        )
    return "Apple's MPS" if torch.backends.mps.is_available() else "none"


def _has_nvidia_gpu() -> bool:
    """A cluster's nodes may all have nvidia-smi, with or without a GPU."""
    return bool(shutil.which("nvidia-smi")) if sys.platform == "win32" else any(Path("/dev").glob("nvidia[0-9]*"))


def _device(compute: "Compute") -> str:
    import torch

    return f"{compute}, with {torch.get_num_threads()} thread(s)"


def _kernel_cache() -> str:
    try:
        from nnseg.networks.norm_kernels import add_moments

        folder = Path(add_moments.stats.cache_path)
        tempfile.TemporaryFile(dir=folder).close()
    except (RuntimeError, PermissionError) as error:
        raise NnsegError(f"{_cause(error)}. Set NUMBA_CACHE_DIR to a folder that you can write to.") from None
    return f"numba keeps compiled kernels in folders such as {folder}"


def _convolution(compute: "Compute") -> str:
    import torch

    from nnseg.networks.winograd.convolution import has_instructions

    is_own = compute.device.type == "cpu" and compute.dtype == torch.bfloat16 and has_instructions()
    return "Winograd's, in numba, where a layer suits it; else torch" if is_own else "torch"


def _norm_kernel(compute: "Compute") -> str:
    import torch
    from torch.nn import functional

    from nnseg.networks.norm import norm_act

    random = torch.Generator().manual_seed(0)
    x, weight, gain, bias = (torch.randn(shape, generator=random) for shape in ((2, 4, 8, 8, 8), (8, 4, 3, 3, 3), 8, 8))
    expected = functional.leaky_relu(functional.instance_norm(torch.conv3d(x, weight), weight=gain, bias=bias))
    with compute.autocast():
        hidden = torch.conv3d(compute.put(x), compute.put(weight))
        found = norm_act(hidden, compute.put(gain), compute.put(bias), eps=1e-5, slope=0.01)
    _require_agreement(found, expected, compute)
    return f"{'numba' if compute.device.type == 'cpu' else 'torch'}; after a convolution, it agrees with plain torch"


def _scan_kernel(compute: "Compute") -> str:
    import torch

    from nnseg.networks.scan import cpu, cuda, portable
    from nnseg.networks.scan.operations import choose_scan

    names = {cpu.selective_scan: "numba", cuda.triton_scan: "Triton", cuda.mamba_ssm_scan: "mamba-ssm"}
    random, wide = torch.Generator().manual_seed(0), (1, 64, 16)
    inputs = [torch.randn(shape, generator=random) for shape in (wide, wide, (16, 16), wide, wide, 16, wide)]
    inputs[2] = -inputs[2].exp()
    scan = choose_scan(compute.device)
    _require_agreement(scan(*map(compute.put, inputs)), portable.selective_scan(*inputs), compute)
    return f"{names[scan]}; it agrees with plain torch" if scan in names else "plain torch, which is slow"


def _require_agreement(found: "Tensor", expected: "Tensor", compute: "Compute") -> None:
    error = float((found.float().cpu() - expected).abs().max() / expected.abs().max())
    if not error < 0.03:  # bfloat16 keeps 8 bits.
        raise NnsegError(
            f"On {compute}, its result is off by {error:.0%}. Try --precision fp32 or --device cpu, and report it."
        )


def _weights_cache() -> str:
    from huggingface_hub import constants

    fetching = "HF_HUB_OFFLINE forbids downloads" if constants.HF_HUB_OFFLINE else "downloaded on first use"
    return f"kept in {constants.HF_HUB_CACHE}; {fetching}"


def _extra(name: str) -> str:
    try:
        installed = version(name)
    except PackageNotFoundError:
        return f"not installed; needed only for {_EXTRAS[name]}"
    if fault := _fault_of(Requirement(name)):
        raise NnsegError(f"{fault}. Install it again, or remove it: it is needed only for {_EXTRAS[name]}.")
    return f"{installed}, for {_EXTRAS[name]}"


def _cause(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line.rstrip('.')}"
