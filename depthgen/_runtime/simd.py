"""A vector of 16 floats for numba kernels, with ordinary operators.

Everything lowers to plain LLVM vector instructions, with no target intrinsic and no fused
multiply-add, so any CPU compiles it and rounds alike. A comparison gives an integer with one bit a
lane. Offsets count elements of a contiguous array, and nothing checks them.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
# Whether a vector is one of 32 registers. It decides how much work to interleave, never a result.
IS_ONE_REGISTER = "+avx512f" in (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_UNITS = {1: ir.FloatType(), 2: ir.DoubleType()}  # what loads that many floats at once


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """An array of 4-byte elements that starts on a cache line, so that no vector straddles two."""
    count = math.prod(shape)
    spare = np.empty(count + LANES, dtype)
    start = -spare.ctypes.data // 4 % LANES
    return spare[start : start + count].reshape(shape)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector()


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _binary(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Define `function` on two vectors, or on a vector and a number."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    type_callable(function)(lambda _: lambda a, b: result if _VECTOR in (a, b) else None)
    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *kinds)(lower)


def _compare(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.bitcast(
        builder.fcmp_ordered(symbol, a, b), ir.IntType(LANES)
    )


def _pick(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def minimum(a: Any, b: Any) -> Any:
    """In each lane, `a if a < b else b`."""


def maximum(a: Any, b: Any) -> Any:
    """In each lane, `a if a > b else b`."""


_binary(operator.add, _VECTOR, ir.IRBuilder.fadd)
_binary(operator.sub, _VECTOR, ir.IRBuilder.fsub)
_binary(operator.mul, _VECTOR, ir.IRBuilder.fmul)
_binary(operator.truediv, _VECTOR, ir.IRBuilder.fdiv)
_binary(operator.gt, types.uint16, _compare(">"))
_binary(operator.lt, types.uint16, _compare("<"))
_binary(operator.ge, types.uint16, _compare(">="))
_binary(operator.le, types.uint16, _compare("<="))
_binary(minimum, _VECTOR, _pick("<"))
_binary(maximum, _VECTOR, _pick(">"))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """Where `array[offset]` lies, for an intrinsic whose first arguments are those two."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), pointee.as_pointer())


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VECTOR(number), lambda context, builder, _, args: _spread(
        context, builder, args[0], number
    )


def _unary(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32")
        return builder.call(function, args)

    return intrinsic(lambda _, vector: (_VECTOR(vector), emit))


absolute, ceil, floor, rint, sqrt = map(_unary, ("fabs", "ceil", "floor", "rint", "sqrt"))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, added by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for half in 8, 4, 2, 1:
            order = _INTEGERS([(lane + half) % LANES for lane in range(LANES)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, order))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), LANES))
        first = _spread(context, builder, args[1], chosen)
        return builder.select(lanes, first, _spread(context, builder, args[2], other))

    return _VECTOR(types.uint16, chosen, other), emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return _VECTOR(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing `array[offset]` into the cache. The offset may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place, number = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, number(0), number(3), number(1)])  # data to read, and keep

    return types.void(array, types.intp), emit


def _gathered(
    count: int, shifts: list[Any], context: Any, builder: Any, signature: Any, args: Any
) -> list[Any]:
    """For each shift, `count` neighbours from each lane's offset on, as that many vectors."""
    lanes = builder.bitcast(args[2], ir.VectorType(ir.IntType(1), LANES))
    # Reading the offsets back from memory is quicker than taking them out of a register.
    spilled = cgutils.alloca_once(builder, _INTEGERS)
    builder.store(builder.fptosi(builder.select(lanes, args[1], _FLOATS(None)), _INTEGERS), spilled)
    offsets = builder.bitcast(spilled, _INTEGERS.element.as_pointer())
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    rows, unit = [builder.gep(start, [shift]) for shift in shifts], _UNITS[count]
    found = [ir.VectorType(unit, LANES)(None) for _ in rows]
    # One load a lane, which compiles everywhere and is no slower than AMD's gather instruction.
    for lane in map(ir.IntType(32), range(LANES)):
        offset = builder.load_atomic(builder.gep(offsets, [lane]), "monotonic", 4)
        for number, row in enumerate(rows):
            place = builder.gep(row, [builder.zext(offset, ir.IntType(64))])
            value = builder.load(builder.bitcast(place, unit.as_pointer()), align=4)
            found[number] = builder.insert_element(found[number], value, lane)
    mixed = [builder.bitcast(one, ir.VectorType(ir.FloatType(), count * LANES)) for one in found]
    orders = [_INTEGERS(list(range(first, count * LANES, count))) for first in range(count)]
    return [builder.shuffle_vector(one, one, order) for one in mixed for order in orders]


@intrinsic
def gather(_: Any, array: Any, offsets: Any, mask: Any) -> Any:
    """`array[offsets]` in the lanes of the mask, and `array[0]` in the others."""
    shifts = [ir.IntType(64)(0)]
    return _VECTOR(array, _VECTOR, types.uint16), lambda *given: _gathered(1, shifts, *given)[0]


@intrinsic
def gather_squares(_: Any, image: Any, offsets: Any, mask: Any, width: Any) -> Any:
    """Like `gather`, for each offset's pixel, the next, and the two below them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = _gathered(2, [ir.IntType(64)(0), args[3]], context, builder, signature, args)
        return context.make_tuple(builder, signature.return_type, four)

    return types.UniTuple(_VECTOR, 4)(image, _VECTOR, types.uint16, types.int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write 16 elements. For an integer array the lanes are truncated, and must be in range."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2]
        if isinstance(array.dtype, types.Integer):
            narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
            value = builder.trunc(builder.fptosi(value, _INTEGERS), narrow)
        builder.store(value, _address(context, builder, signature, args, value.type), align=1)

    return types.void(array, types.intp, _VECTOR), emit


@intrinsic
def load_word(_: Any, array: Any, offset: Any) -> Any:
    """Eight bytes, little-endian, from `array[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, ir.IntType(64)), align=1)

    return types.uint64(array, types.intp), emit


@intrinsic
def store_word(_: Any, array: Any, offset: Any, word: Any) -> Any:
    """Write eight bytes, little-endian, from `array[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, types.intp, types.uint64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])
