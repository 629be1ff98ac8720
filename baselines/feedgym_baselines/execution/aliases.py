"""Find the objects that a pickle separates from a second reference to the same data.

If a run then modifies such an object, its result differs from that of the original. Every copy
gives that same wrong result, so a replay cannot detect it.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_CONSTRUCTORS = ("__init__", "__post_init__")  # a copy never calls these


def find_aliases(
    objects: Mapping[int, Any], imported: Sequence[Any], buffers: Sequence[Any]
) -> dict[str, Any]:
    """Return the aliased `objects`, keyed by a description for an error message."""
    return dict(_find_global_aliases(objects, imported)) | dict(_find_shared_memory(buffers))


def _find_global_aliases(
    objects: Mapping[int, Any], imported: Sequence[Any]
) -> Iterator[tuple[str, Any]]:
    """Code that is pickled by name keeps reading the original through its module's globals."""
    pending, visited = list(imported), set(map(id, imported))
    while pending:
        definition = pending.pop()
        for function in map(inspect.unwrap, _get_functions(definition)):
            if not isinstance(function, FunctionType):
                continue
            for name in _get_names(function.__code__) & function.__globals__.keys():
                value = function.__globals__[name]
                if isinstance(value, type | FunctionType):
                    if value.__module__ == definition.__module__ and id(value) not in visited:
                        visited.add(id(value))
                        pending.append(value)
                elif id(value) in objects:
                    yield f"the global {function.__module__}.{name}", value


def _get_functions(definition: Any) -> list[FunctionType]:
    if isinstance(definition, FunctionType):
        return [definition]
    bases = [base for base in definition.__mro__ if base.__module__ == definition.__module__]
    members = (item for base in bases for item in vars(base).items())
    functions = (member for name, member in members if name not in _CONSTRUCTORS)
    return [function for function in functions if isinstance(function, FunctionType)]


def _get_names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_get_names, nested))


def _find_shared_memory(buffers: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yield overlapping buffers, such as a tensor and its slice, or an array and its tensor."""
    ranges = sorted((*_get_address_range(buffer), index) for index, buffer in enumerate(buffers))
    furthest_end, owner = 0, 0
    for start, end, index in ranges:
        if start < min(end, furthest_end):
            for alias in (owner, index):
                shape = tuple(buffers[alias].shape)
                yield (f"the array or tensor #{alias}, of shape {shape}", buffers[alias])
        if end > furthest_end:
            furthest_end, owner = end, index


def _get_address_range(buffer: Any) -> tuple[int, int]:
    if isinstance(buffer, np.ndarray):
        return np.lib.array_utils.byte_bounds(buffer)
    if "strided" not in str(buffer.layout):  # a sparse tensor has no single storage
        return 0, 0
    storage = buffer.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
