"""Software prefetching. It changes no result.

In a large population, nearly every access to a user or an item is a cache miss, and each stage
knows its accesses in advance. Without prefetching, `step` takes 50% longer at 100,000 users, and 7%
longer at 1,000.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from feedgym.engine.lowlevel.jit import llvm_intrinsic

CACHE_LINE = 64  # bytes


@llvm_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch array[index], or the start of that row. An out-of-bounds index is harmless."""
    size = array.dtype.size if isinstance(array.dtype, types.Record) else 1

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        view, int32 = context.make_array(array)(context, builder, arguments[0]), cgutils.int32_t
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        fetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        start = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [offset])
        for byte in {*range(0, size, CACHE_LINE), size - 1}:
            builder.call(fetch, [builder.gep(start, [int32(byte)]), int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate
