"""Random faults in the guide of a cascade."""

from typing import Final

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_RESHAPING_CHANCE: Final = 0.4
_DROPPING_CHANCE: Final = 0.1
_MOST_RADIUS: Final = 3


def spoil(guide: Tensor, random: np.random.Generator) -> Tensor:
    """Grow, shrink or drop labels of a (label, z, y, x) guide, lest the network only copy it."""
    if random.random() < _RESHAPING_CHANCE:
        radius, sign = int(random.integers(1, _MOST_RADIUS, endpoint=True)), float(random.choice([-1, 1]))
        for axis in torch.eye(3, dtype=torch.int64).tolist():
            reach = [radius * along for along in axis]
            guide = sign * functional.max_pool3d(sign * guide, [2 * each + 1 for each in reach], 1, reach)
    kept = torch.from_numpy(random.random(len(guide)) >= _DROPPING_CHANCE).to(guide.device)
    return guide * kept.view(-1, 1, 1, 1)
