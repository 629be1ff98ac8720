"""The array type of tables in compiled code: negative indices do not wrap around.

With Numba's sign check on every index, `step` takes 11% longer.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from feedgym.engine.lowlevel.jit import llvm_intrinsic


class TableType(types.Array):
    def __init__(self, dtype: Any, ndim: int, layout: Any = "C") -> None:
        super().__init__(dtype, ndim, layout, name=f"table({dtype}, {ndim}d, {layout})")

    def copy(self, *arguments: Any, **options: Any) -> Any:
        """Rows and slices of a table are tables too."""
        array_type = super().copy(*arguments, **options)
        return TableType(array_type.dtype, array_type.ndim, array_type.layout)


register_model(TableType)(models.ArrayModel)


@llvm_intrinsic
def as_table(_: Any, array: Any) -> Any:
    """Return a view that does not keep `array` alive, so use it only on a function's argument.

    Numba's reference counting of array rows makes `evaluate` take up to 10% longer.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, arguments[0])
        view = cgutils.create_struct_proxy(array)(context, builder, ref=pointer)
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        return builder.load(pointer)

    return TableType(array.dtype, array.ndim, array.layout)(array), generate


def _register_unsigned_indexing(operation: Any, *assigned: Any) -> None:
    @lower_builtin(operation, TableType, types.Integer, *assigned)
    @lower_builtin(operation, TableType, types.BaseTuple, *assigned)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, index, *rest = signature.args
        array_type = types.Array(table.dtype, table.ndim, table.layout)
        function = context.get_function(
            operation, signature.return_type(array_type, _to_unsigned(index), *rest)
        )
        unsigned = context.cast(builder, values[1], index, _to_unsigned(index))
        return function(builder, (values[0], unsigned, *values[2:]))


def _to_unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_to_unsigned(part) for part in index])  # type: ignore[attr-defined]
    return types.uint64 if isinstance(index, types.Integer) else index


_register_unsigned_indexing(operator.getitem)
_register_unsigned_indexing(operator.setitem, types.Any)
