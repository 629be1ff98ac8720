"""Portable SIMD vectors of 16 lanes.

Numba vectorizes only long, simple loops, so the engine uses these operations explicitly. With
scalar loops in ranking.py, `step` takes 29% longer.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from feedgym.engine.lowlevel.jit import llvm_intrinsic

LANES = 16
_INT, _WORD = ir.IntType(32), ir.IntType(64)
_KEYS, _FLOATS = ir.VectorType(_WORD, LANES), ir.VectorType(ir.DoubleType(), LANES)
# Keys from -1 to 2**62 plus this bias keep their order as floats, and none is subnormal or NaN.
_BIAS = _KEYS([2**53] * LANES)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _make_intrinsic(signature: Any, build: Callable[..., Any]) -> Any:
    """Return an intrinsic's (signature, codegen), given `build(builder, *arguments)`."""
    return signature, lambda _context, builder, _signature, arguments: build(builder, *arguments)


def _shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    """Select `indices` from the concatenation of `first` and `second`."""
    order = list(indices)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _splat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return _shuffle(builder, one, one, [0] * LANES)


def _is_greater(builder: Any, left: Any, right: Any) -> Any:
    is_integer = isinstance(left.type.element, ir.IntType)
    return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(">", left, right)


@llvm_intrinsic
def broadcast(_: Any, value: Any) -> Any:
    return _make_intrinsic(Lanes(value)(value), _splat)


@llvm_intrinsic
def get_lane(_: Any, lanes: Any, index: Any) -> Any:
    return _make_intrinsic(lanes.dtype(lanes, index), ir.IRBuilder.extract_element)


@llvm_intrinsic
def select_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, return `then` if left > right, else `otherwise`."""

    def build(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(_is_greater(builder, a, b), *choices)

    return _make_intrinsic(then(left, left, then, then), build)


@llvm_intrinsic
def shift_lanes(_: Any, lanes: Any, first: Any) -> Any:
    """Shift every value up one lane, and insert `first` in lane 0."""

    def build(builder: Any, lanes: Any, first: Any) -> Any:
        return _shuffle(builder, lanes, _splat(builder, first), [LANES, *range(LANES - 1)])

    return _make_intrinsic(lanes(lanes, lanes.dtype), build)


@llvm_intrinsic
def count_greater(_: Any, lanes: Any, limit: Any) -> Any:
    def build(builder: Any, lanes: Any, limit: Any) -> Any:
        bits = builder.bitcast(
            _is_greater(builder, lanes, _splat(builder, limit)), ir.IntType(LANES)
        )
        return builder.ctpop(builder.zext(bits, _WORD))

    return _make_intrinsic(types.int64(lanes, lanes.dtype), build)


def _sort_network(builder: Any, high: Any, low: Any, length: int, distances: Iterable[int]) -> Any:
    """For each distance, compare and swap positions i and i ^ distance into descending order.

    The values are the first `length` of `high` and `low`, and are returned as vectors. They are
    compared as floats: AVX2 has no maximum of 64-bit integers, and `step` gains 3%.
    """
    high, low = (builder.bitcast(builder.add(keys, _BIAS), _FLOATS) for keys in (high, low))
    order = list(range(length))  # each value's position; permuted back only at the end
    for distance in distances:
        firsts = [i for i in range(length) if i < i ^ distance]
        seconds = [i ^ distance for i in firsts]
        a, b = (_shuffle(builder, high, low, map(order.index, side)) for side in (firsts, seconds))
        high = builder.select(_is_greater(builder, a, b), a, b)
        low = builder.select(_is_greater(builder, b, a), a, b)
        order = firsts + seconds
    indices = [order.index(i) for i in range(length)]
    parts = [
        _shuffle(builder, high, low, indices[at : at + LANES]) for at in range(0, length, LANES)
    ]
    return [builder.sub(builder.bitcast(part, _KEYS), _BIAS) for part in parts]


@llvm_intrinsic
def sort_lanes(_: Any, lanes: Any) -> Any:
    """Sort ranking keys in descending order, by Batcher's bitonic network."""

    def build(builder: Any, lanes: Any) -> Any:
        distances = 1, 3, 1, 7, 2, 1, 15, 4, 2, 1
        return _sort_network(builder, lanes, lanes, LANES, distances)[0]

    return _make_intrinsic(lanes(lanes), build)


@llvm_intrinsic
def merge_lanes(_: Any, left: Any, right: Any) -> Any:
    """Merge two sorted vectors. Return the higher half and the lower half."""

    def build(builder: Any, left: Any, right: Any) -> Any:
        halves = _sort_network(builder, left, right, 2 * LANES, (31, 8, 4, 2, 1))
        return cgutils.pack_array(builder, halves)

    return _make_intrinsic(types.UniTuple(left, 2)(left, left), build)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [start])
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


@llvm_intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Load array[start : start + LANES], which must be contiguous. Bounds are never checked."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *arguments), align=1)

    return Lanes(array.dtype)(array, types.intp), generate


@llvm_intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_pointer(context, builder, array, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, Lanes(array.dtype)), generate
