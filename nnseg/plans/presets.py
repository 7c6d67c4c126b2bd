"""The planners of nnU-Net that a user can choose among."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final, Literal

from nnseg.runtime.errors import NnsegError, list_some

PresetName = Literal["default", "resenc-m", "resenc-l", "resenc-xl"]


@dataclass(frozen=True, slots=True)
class Preset:
    planner: str  # The name of nnunetv2's class.
    network: str
    gpu_memory_gb: float


PRESETS: Final[Mapping[str, Preset]] = {
    "default": Preset("ExperimentPlanner", "unet", 8),
    "resenc-m": Preset("nnUNetPlannerResEncM", "resenc", 8),
    "resenc-l": Preset("nnUNetPlannerResEncL", "resenc", 24),
    "resenc-xl": Preset("nnUNetPlannerResEncXL", "resenc", 40),
}


def choose_preset(name: str = "default", gpu_memory_gb: float | None = None) -> Preset:
    if name not in PRESETS:
        raise NnsegError(f"There is no preset '{name}'. Choose among {list_some(PRESETS)}.")
    if gpu_memory_gb is None:
        return PRESETS[name]
    if not 1 <= gpu_memory_gb <= 1000:
        raise NnsegError(f"--gpu-memory is {gpu_memory_gb:g}. Give it in GB, from 1 to 1000.")
    return replace(PRESETS[name], gpu_memory_gb=gpu_memory_gb)
