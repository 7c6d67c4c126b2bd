"""Where a run stands, and the checkpoint that lets it go on from there. Reading one runs no code."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn
from torch.optim import Optimizer

from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import write_bytes
from nnseg.runtime.stored import Value

_FORMAT_VERSION = "1"


class Point(Value):
    """One point of the learning curve. `loss` is the mean since the last; `score` is from fixed validation samples."""

    step: int
    progress: float
    seconds: float
    loss: float
    score: float | None = None
    validation_loss: float | None = None
    training_score: float | None = None


class Standing(Value):
    step: int = 0
    progress: float = 0
    seconds: float = 0
    least_pace: float = 0  # The progress that each step makes at least, once a run winds down early.
    curve: tuple[Point, ...] = ()


def save_checkpoint(path: Path, standing: Standing, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
    tensors = {f"network/{key}": value for key, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    metadata = {"format_version": _FORMAT_VERSION, "standing": standing.model_dump_json()}
    write_bytes(path, save({key: value.cpu().contiguous() for key, value in tensors.items()}, metadata), durable=True)


def read_standing(path: Path) -> Standing:
    """Return where the run of this checkpoint stands: at its start, if there is none."""
    if not path.exists():
        return Standing()
    try:
        with safe_open(path, "pt") as file:
            return Standing.model_validate_json(file.metadata()["standing"])
    except (SafetensorError, ValueError) as error:
        raise NnsegError(f"{path}: this checkpoint is damaged ({error}). Delete it to start its fold again.") from None


def load_checkpoint(path: Path, network: nn.Module, optimisers: Sequence[Optimizer]) -> None:
    parts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in load_file(path).items():
        owner, name = key.split("/", 1)
        parts[owner][name] = value
    network.load_state_dict(parts["network"])
    for number, optimiser in enumerate(optimisers):
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        states: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        for key, value in parts[str(number)].items():
            index, name = key.split("/")
            like = parameters[int(index)]
            # Fused optimisers walk a weight and its state in memory order, so the two need one layout.
            states[int(index)][name] = like.detach().clone().copy_(value) if value.shape == like.shape else value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(states)})
