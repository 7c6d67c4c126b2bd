"""The mean of several models' probabilities. Their spacings differ, so they meet on the scan's grid, plane by plane."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nnseg.preprocessing.pipeline import Placement
from nnseg.preprocessing.resampling import Resampling
from nnseg.preprocessing.restoring import resized_planes


def blend(members: Sequence[tuple[Iterable[Tensor], Placement]], regions: bool) -> tuple[Iterator[Tensor], Placement]:
    """Return planes of logits that give the mean probabilities, and where those planes lie."""

    def mean(planes: Sequence[Tensor]) -> Tensor:
        logits = torch.stack(list(planes))
        return logits.sigmoid().mean(0).logit(eps=1e-7) if regions else logits.log_softmax(-1).logsumexp(0)

    placement = members[0][1]
    unchanged = Resampling(placement.box.shape, placement.box.shape, None)
    together = zip(*(resized_planes(*member) for member in members), strict=True)
    return map(mean, together), replace(placement, forward=unchanged, backward=unchanged)
