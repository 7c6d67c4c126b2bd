"""Tuples of vector registers for numba: moving them, mixing them, and multiplying bfloat16 matrices into them.

Arrays are flat and unchecked. They hold float32, or bfloat16 seen as uint16; a register holds `LANES` float32 values.
Numba's cache does not notice edits to this file: delete the `__pycache__` beside it after one.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Final

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from nnseg.networks.lanes import FLOATS, INTEGERS, LANES, LANES_TYPE


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


_word: Final = ir.IntType(32)
_number: Final = ir.IntType(64)
_HALVES: Final = ir.VectorType(_BFloat(), LANES)
_PAIRS: Final = ir.VectorType(_BFloat(), 2 * LANES)
_INTERLEAVED: Final = ir.VectorType(_word, 2 * LANES)([i // 2 + i % 2 * LANES for i in range(2 * LANES)])
_READ_DATA_INTO_L2: Final = (_word(0), _word(2), _word(1))


def _operation(count: int, emit: Callable[..., Any]) -> Any:
    """Return a numba function that gives the `count` registers of `emit(builder, ...)`.

    `emit` gets each array as a pointer, each number as 64 bits, and each tuple of registers as a list.
    """

    def unpack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.BaseTuple):
            return cgutils.unpack_tuple(builder, value)
        return context.cast(builder, value, kind, types.int64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        registers = emit(builder, *(unpack(context, builder, *each) for each in arguments))
        return context.make_tuple(builder, signature.return_type, registers) if count else None

    result = types.UniTuple(LANES_TYPE, count) if count else types.void
    return intrinsic(lambda _, *arguments: (result(types.StarArgTuple.from_types(arguments)), generate))


def _at(builder: Any, array: Any, start: Any, kind: Any, step: Any = None, steps: int = 0) -> Any:
    index = builder.add(start, builder.mul(step or _number(1), _number(steps)))
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


def _voxel(builder: Any, where: Sequence[Any], corner: int, spare: Any = None) -> Any:
    """Return the address of the voxel `places[first + corner]`, or `spare` where that is negative."""
    array, start, channels, places, first = where
    place = builder.sext(builder.load(_at(builder, places, first, _word, steps=corner)), _number)
    inside = _at(builder, array, builder.add(start, builder.mul(place, channels)), _HALVES)
    return inside if spare is None else builder.select(builder.icmp_signed("<", place, _number(0)), spare, inside)


def gathering(corners: Sequence[int]) -> Any:
    """Return `gather(voxels, start, channels, places, first)`, which gives 0 for the corners that lie outside."""

    def emit(builder: Any, *where: Any) -> list[Any]:
        nothing = cgutils.global_constant(builder, builder.module.get_unique_name("nothing"), _HALVES(None))
        addresses = (_voxel(builder, where, corner, nothing) for corner in corners)
        return [builder.fpext(builder.load(address, align=2), FLOATS) for address in addresses]

    return _operation(len(corners), emit)


def scattering(corners: Sequence[int]) -> Any:
    """Return `scatter(registers, voxels, start, channels, places, first)`, which skips corners that lie outside."""

    def emit(builder: Any, registers: Any, *where: Any) -> None:
        nowhere = cgutils.alloca_once(builder, _HALVES)
        for corner, register in zip(corners, registers, strict=True):
            builder.store(builder.fptrunc(register, _HALVES), _voxel(builder, where, corner, nowhere), align=2)

    return _operation(0, emit)


def prefetching(corners: Sequence[int]) -> Any:
    """Return `prefetch(voxels, start, channels, places, first)`. A prefetch may name any address."""

    def emit(builder: Any, *where: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_HALVES.as_pointer(), _word, _word, _word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for corner in corners:
            builder.call(prefetch, [_voxel(builder, where, corner), *_READ_DATA_INTO_L2])

    return _operation(0, emit)


def mixing(matrix: NDArray) -> Any:
    """Return `mix(registers)`: the registers as a square X, in rows, become matrix @ X @ matrix.T."""

    def combine(builder: Any, row: Sequence[float], values: Sequence[Any]) -> Any:
        pairs = zip(row, values, strict=True)
        terms = [builder.fmul(FLOATS([float(factor)] * LANES), value) for factor, value in pairs if factor]
        return functools.reduce(builder.fadd, terms)

    def emit(builder: Any, registers: Any) -> list[Any]:
        side = len(matrix[0])
        for _ in range(2):
            lines = [registers[start : start + side] for start in range(0, len(registers), side)]
            registers = [combine(builder, row, line) for row in matrix for line in lines]
        return registers

    return _operation(len(matrix) ** 2, emit)


def loading(count: int) -> Any:
    """Return `load(floats, start, step)`."""

    def emit(builder: Any, array: Any, start: Any, step: Any) -> list[Any]:
        return [builder.load(_at(builder, array, start, FLOATS, step, index), align=4) for index in range(count)]

    return _operation(count, emit)


def multiplying(*, row_step: int, unrolled: int) -> Any:
    """Return `multiply(sums, left, left_start, right, right_start, count)`, which adds a product to `LANES` rows.

    Both factors hold pairs of bfloat16. `right` has one pair for each lane and term of the sum. `left` has one for each
    row and term: in each of `count` blocks of `unrolled` terms, its rows lie `row_step` pairs apart.
    """

    def emit(builder: Any, sums: Any, left: Any, left_start: Any, right: Any, right_start: Any, count: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS, _PAIRS, _PAIRS])
        dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
        slots = [cgutils.alloca_once_value(builder, value) for value in sums]
        with cgutils.for_range(builder, count) as loop:
            passed = builder.mul(loop.index, _number(2 * LANES * unrolled))
            lefts, rights = builder.add(left_start, passed), builder.add(right_start, passed)
            for term in range(unrolled):
                column = builder.load(_at(builder, right, rights, _PAIRS, steps=2 * LANES * term), align=2)
                for row, slot in enumerate(slots):
                    pair = builder.load(_at(builder, left, lefts, _word, steps=2 * (row * row_step + term)))
                    spread = builder.insert_element(INTEGERS(None), pair, _word(0))
                    spread = builder.bitcast(builder.shuffle_vector(spread, spread, INTEGERS(None)), _PAIRS)
                    builder.store(builder.call(dot, [builder.load(slot), column, spread]), slot)
        return [builder.load(slot) for slot in slots]

    return _operation(LANES, emit)


def _store(builder: Any, registers: Any, array: Any, start: Any, step: Any) -> None:
    for index, register in enumerate(registers):
        builder.store(register, _at(builder, array, start, register.type, step, index), align=2)


def _store_rounded(builder: Any, registers: Any, *where: Any) -> None:
    _store(builder, [builder.fptrunc(register, _HALVES) for register in registers], *where)


def _store_paired(builder: Any, firsts: Any, seconds: Any, *where: Any) -> None:
    rounded = ([builder.fptrunc(register, _HALVES) for register in pair] for pair in zip(firsts, seconds, strict=True))
    _store(builder, [builder.shuffle_vector(*pair, _INTERLEAVED) for pair in rounded], *where)


zeros: Final = _operation(LANES, lambda builder: [FLOATS(None)] * LANES)
store: Final = _operation(0, _store)  # (registers, floats, start, step)
store_rounded: Final = _operation(0, _store_rounded)  # (registers, halves, start, step)
store_paired: Final = _operation(0, _store_paired)  # (registers, registers, halves, start, step)
