"""Label numbers as small consecutive indices."""

import numpy as np
from numpy.typing import NDArray

from nnseg.plans.plan import DataPlan


def as_indices(labels: NDArray, data: DataPlan) -> NDArray:
    """Return each voxel's place in `data.mask_values`. The ignore label follows those."""
    values = [*data.mask_values, *([data.ignore_label] if data.ignore_label else [])]
    if values == list(range(len(values))) and labels.dtype == np.uint8:
        return labels
    order = np.argsort(values).astype(np.uint8 if len(values) <= 256 else np.int16)
    ascending = np.sort(values)
    return np.stack([order[np.searchsorted(ascending, plane)] for plane in labels])
