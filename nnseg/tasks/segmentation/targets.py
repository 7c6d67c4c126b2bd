"""What the network should give for each label that a mask can hold."""

from typing import Final

import torch
from torch import Tensor

from nnseg.plans.plan import DataPlan

IGNORED: Final = -1


def stored_labels(data: DataPlan) -> list[int]:
    """Return the label behind each index of a cached mask: the background first, and IGNORED last if there is one."""
    covered = (value for label in data.labels for value in label.covered)
    return [*dict.fromkeys([0, *covered]), *([IGNORED] if data.ignore_label else [])]


def target_table(data: DataPlan) -> Tensor:
    """Return (output, index) targets. The ignore label's are all 0."""
    outputs = [label.covered for label in data.labels]
    outputs = outputs if data.has_regions else [(0,), *outputs]
    return torch.tensor([[value in output for value in stored_labels(data)] for output in outputs])
