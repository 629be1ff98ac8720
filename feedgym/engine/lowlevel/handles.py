"""Access to many arrays through one address, and indirect calls, for compiled code.

The *descriptors* are an array with a row for each table: its address, then its shape. Compiled code
receives their address, and reads `state.users` as an ordinary array. Passing the arrays themselves
makes Numba count references to them, and `step` take 60% longer.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from feedgym.engine.lowlevel.indexing import TableType
from feedgym.engine.lowlevel.jit import llvm_intrinsic

DESCRIPTOR_LENGTH = 4  # an address and up to three dimensions
_WORD = ir.IntType(64)
# The dtype and dimension count of each table. With 0, its attribute is its one scalar or record.
TABLE_SPECS: dict[str, tuple[np.dtype[Any], int]] = {}


@functools.cache
def get_descriptor_index(name: str) -> int:
    """Sort by name, so that cached machine code does not depend on the import order."""
    return sorted(TABLE_SPECS).index(name)


class _Handle(types.Type):
    """The Numba type of the descriptors' address."""


HANDLE = _Handle("SimulationState")
register_model(_Handle)(models.OpaqueModel)


@infer_getattr
class _AttributeTypes(AttributeTemplate):
    key = HANDLE

    def generic_resolve(self, _handle: Any, name: str) -> Any:  # type: ignore[override]
        if name not in TABLE_SPECS:
            return None
        dtype, dimensions = TABLE_SPECS[name]
        element = numba.from_dtype(dtype)
        return TableType(element, dimensions) if dimensions else element


@lower_getattr_generic(HANDLE)
def _read_attribute(context: Any, builder: Any, _type: Any, handle: Any, name: str) -> Any:
    dtype, dimensions = TABLE_SPECS[name]
    words, row = builder.bitcast(handle, _WORD.as_pointer()), get_descriptor_index(name)

    def load_word(index: int) -> Any:
        value = builder.load(builder.gep(words, [_WORD(row * DESCRIPTOR_LENGTH + index)]))
        # The descriptors are constant during a call, so loops may hoist the load.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    element = numba.from_dtype(dtype)
    data = builder.inttoptr(load_word(0), context.get_data_type(element).as_pointer())
    if not dimensions:
        return context.unpack_value(builder, element, data)
    shape = [load_word(1 + axis) for axis in range(dimensions)]
    strides = [_WORD(dtype.itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    value_type = TableType(element, dimensions)
    pointer = cgutils.alloca_once(builder, context.get_value_type(value_type), zfill=True)
    array = cgutils.create_struct_proxy(value_type)(context, builder, ref=pointer)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return builder.load(pointer)


@llvm_intrinsic
def get_state(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(HANDLE))

    return HANDLE(types.int64), generate


def make_caller(signature: Any) -> Any:
    """Return the intrinsic `call(address, arguments)` for functions compiled with `signature`."""

    @llvm_intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value_type = ir.FunctionType(
                context.get_value_type(signature.return_type),
                [context.get_value_type(argument) for argument in signature.args],
            )
            function = builder.inttoptr(values[0], value_type.as_pointer())
            return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

        return signature.return_type(types.int64, types.Tuple(signature.args)), generate

    return call
