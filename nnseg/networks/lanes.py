"""Sixteen float32 values as one number, for numba kernels.

Numba vectorises a loop only where it can prove that arrays do not overlap, and never across a call of `exp`. This type
is LLVM's own vector, which becomes one AVX-512 register, two of AVX2 or four of NEON. Every function passes NaN on.
Numba's cache does not notice edits to this file: delete every `__pycache__` below this folder after one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Final

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES: Final = 16
LOG2_E: Final = 1 / math.log(2)

kernel: Any = njit(cache=True, nogil=True, error_model="numpy")
# Where numba has OpenMP, these share torch's own threads, which would otherwise spin beside ours.
parallel_kernel: Any = njit(cache=True, nogil=True, parallel=True)
inlined: Any = njit(forceinline=True, error_model="numpy")
_intrinsic: Any = intrinsic  # Its own annotation counts the typing context as an argument of each call.

FLOATS: Final = ir.VectorType(ir.FloatType(), LANES)
INTEGERS: Final = ir.VectorType(ir.IntType(32), LANES)
# Adding this rounds a float32 to a whole number, and leaves it in the last bits with the exponent's bias added.
_ROUNDER: Final = 1.5 * 2**23 + 127


class _Lanes(types.Type):
    pass


LANES_TYPE: Final = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES_TYPE:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INTEGERS(None))


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that calls `emit(builder, *vectors)`, with any scalar spread over all lanes."""
    return lambda context, builder, signature, values: emit(
        builder, *(_spread(context, builder, *each) for each in zip(values, signature.args, strict=True))
    )


def _define(symbols: tuple[Any, ...], instruction: str) -> None:
    generate = _elementwise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",)))
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda x, y: LANES_TYPE if LANES_TYPE in (x, y) else None)
        for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(symbol, *kinds)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    index = cgutils.unpack_tuple(builder, values[1])
    index = [context.cast(builder, *each, types.intp) for each in zip(index, signature.args[1], strict=True)]
    array = context.make_array(kind)(context, builder, values[0])
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:-1], context.get_constant(types.intp, LANES)]
    strides = cgutils.unpack_tuple(builder, array.strides)
    first = context.get_constant(types.intp, 0)
    pointer = cgutils.get_item_pointer2(context, builder, array.data, shape, strides, kind.layout, [*index, first])
    return builder.bitcast(pointer, FLOATS.as_pointer())


def _holds_lanes(array: Any, index: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C" and array.ndim == len(index) + 1


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, where the one axis left has `LANES` values. Nothing is checked against the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=FLOATS)

    return (LANES_TYPE(array, index), generate) if _holds_lanes(array, index) else None


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, index, LANES_TYPE), generate) if _holds_lanes(array, index) else None


@_intrinsic
def zeros(_: Any) -> Any:
    return LANES_TYPE(), lambda *_: FLOATS(None)


@_intrinsic
def total(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for distance in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
            partners = INTEGERS([lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(LANES_TYPE), generate


@_intrinsic
def _if_below(_: Any, x: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    generate = _elementwise(lambda builder, x, y, *either: builder.select(builder.fcmp_ordered("<", x, y), *either))
    return LANES_TYPE(x, bound, then, otherwise), generate


@_intrinsic
def _last_bits_as_exponent(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(x, INTEGERS), INTEGERS([23] * LANES)), FLOATS)

    return LANES_TYPE(x), _elementwise(emit)


@inlined
def add_to(array: Any, index: Any, value: Any) -> None:
    store(array, index, load(array, index) + value)


@inlined
def exp2(x: Any) -> Any:
    """Return 2**x within 2e-7 of its size: exactly 1 at 0, exactly 0 below -126.5, and infinity above 127.5."""
    x = _if_below(x, -127.0, -127.0, x)
    x = _if_below(128.0, x, 128.0, x)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    # The minimax polynomial for 2**f, from -1/2 to 1/2.
    power = 1.0 + f * (0.69314698 + f * (0.24022242 + f * (0.055507338 + f * (0.0096715175 + f * 0.0013264735))))
    return power * _last_bits_as_exponent(rounded)


@inlined
def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + exp2(x * -LOG2_E))


@inlined
def silu_slope(x: Any, sigmoid_of_x: Any) -> Any:
    return sigmoid_of_x * (1.0 + x * (1.0 - sigmoid_of_x))


@inlined
def softplus(x: Any) -> Any:
    # log(1 + e) is 2 atanh(e / (2 + e)), whose series stays accurate for the tiny steps that Mamba starts with.
    e = exp2(_if_below(x, 0.0, x, 0.0 - x) * LOG2_E)
    s = e / (2.0 + e)
    t = s * s
    series = 2.0 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9 + t * (2 / 11 + t * (2 / 13))))))
    return _if_below(x, 0.0, 0.0, x) + s * series
