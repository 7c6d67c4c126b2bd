"""A huge picture is tiled as a stack of its rows, so that only one strip of its logits is held at a time."""

import math
from collections.abc import Callable
from typing import Final

from torch import Tensor

from nnseg.imaging.grid import Box, Shape
from nnseg.imaging.orientation import AxisOrder
from nnseg.preprocessing.pipeline import Placement
from nnseg.preprocessing.resampling import Resampling

_MOST_WHOLE_PIXELS: Final = 2**24
_ROWS_FIRST: Final = (1, 0, 2)


def needs_strips(placement: Placement) -> bool:
    return placement.grid.is_picture and math.prod(placement.box.shape) > _MOST_WHOLE_PIXELS


def rows_first(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in _ROWS_FIRST)


def placed_by_rows(placement: Placement) -> Placement:
    def turned(each: Resampling) -> Resampling:
        coarse_axis = None if each.coarse_axis is None else _ROWS_FIRST[each.coarse_axis]
        return Resampling(rows_first(each.old_shape), rows_first(each.new_shape), coarse_axis)

    order, box = placement.order.then(AxisOrder(_ROWS_FIRST)), placement.box
    box = Box(rows_first(box.start), rows_first(box.stop))
    return Placement(placement.grid, order, box, turned(placement.forward), turned(placement.backward))


def predicting_by_rows(predict: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda tiles: predict(tiles.transpose(2, 3)).transpose(1, 2)
