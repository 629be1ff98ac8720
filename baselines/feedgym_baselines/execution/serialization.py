"""Serialization of user objects: cloudpickle, corrected so that a copy behaves as its original.

As in any pickle, code in an importable module is referenced by name, so its globals and class
attributes are not copied. `evaluation.jobs` detects runs that depend on them.
"""

import io
import pickle
import pkgutil
import random
import sys
from collections.abc import Mapping
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from feedgym.api.utils import Array
from feedgym_baselines.execution.aliases import find_aliases

# `from random import random` must keep drawing from the generator that each run seeds.
_GLOBAL_RNG_NAMES = {
    id(pkgutil.resolve_name(name)): name
    for name in (f"{module.__name__}:random.__self__" for module in (random, np.random))
}


class Snapshot(NamedTuple):
    """A serialized value."""

    payload: bytes
    shared: Mapping[int, Any]  # objects that all copies share, such as an open file, by id
    packages: frozenset[str]  # the packages that define its classes and functions

    def load(self) -> Any:
        return self.load_with_aliases()[0]

    def load_with_aliases(self) -> tuple[Any, dict[str, Any]]:
        """Return a new copy, and its parts that `find_aliases` reported."""
        unpickler = _Unpickler(io.BytesIO(self.payload), self.shared)
        try:
            return unpickler.load(), unpickler.load()
        except ModuleNotFoundError as error:
            raise ValueError(
                f"a worker cannot import {error.name!r}: install it there, or serialize it with "
                "cloudpickle.register_pickle_by_value(module), or pass workers=1"
            ) from error


def serialize(value: Any, shared_with: Any = None) -> Snapshot:
    """Serialize `value`. Unpicklable objects, and those in `shared_with`, are shared by copies."""
    shared = {} if shared_with is None else find_objects(shared_with)
    pickler = _Pickler(file := io.BytesIO(), shared)
    pickler.dump(value)
    pickler.dump(find_aliases(pickler.get_objects(), pickler.imported, pickler.buffers))
    return Snapshot(file.getvalue(), shared, frozenset(pickler.packages))


def find_objects(value: Any) -> dict[int, Any]:
    """Return every object that is pickled with `value`, by id."""
    pickler = _Pickler(io.BytesIO(), {})
    pickler.dump(value)
    return pickler.get_objects()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, Any]) -> None:
        super().__init__(file)
        self.shared = shared
        self.packages: set[str] = set()
        self.imported: list[Any] = []  # classes and functions that are pickled by name
        self.buffers: list[Any] = []  # arrays and tensors that are pickled with their own data

    def get_objects(self) -> dict[int, Any]:
        return {key: value for key, (_, value) in self.memo.copy().items()}

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if id(value) in self.shared else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            return self._reduce_definition(value)
        if id(value) in _GLOBAL_RNG_NAMES:
            return pkgutil.resolve_name, (_GLOBAL_RNG_NAMES[id(value)],)
        if _is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data
            return np.ndarray, (value.shape, value.dtype, value.base, offset, value.strides)
        pandas, torch = sys.modules.get("pandas"), sys.modules.get("torch")
        if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
            value = value.copy()  # its copy-on-write views must not become writable views
        if isinstance(value, np.ndarray) or (torch and type(value) is torch.Tensor):
            self.buffers.append(value)
        if isinstance(value, ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
        if isinstance(value, GeneratorType):
            raise ValueError(
                f"the generator {value.__name__!r} cannot be copied for each run: "
                "create it in the policy's reset"
            )
        try:
            reduce = self.dispatch_table.get(type(value))
            return reduce(value) if reduce else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:  # each library raises its own type for an unpicklable object
            self.shared[id(value)] = value
            return _get_argument, (value,)

    def _reduce_definition(self, definition: Any) -> Any:
        reduced = super().reducer_override(definition)
        if reduced is NotImplemented:
            self.imported.append(definition)
            self.packages.add(str(definition.__module__).partition(".")[0])
        elif len(reduced) > 2:  # pickled by value, unlike a built-in type such as NoneType
            self.packages.add("__main__")
            # Given a tracking id, cloudpickle loads a class into the original and overwrites its
            # methods. Exception classes keep their id, so that the caller can catch them.
            if isinstance(definition, type) and not issubclass(definition, BaseException):
                constructor, (*arguments, _tracking_id, extra), *state = reduced
                return constructor, (*arguments, None, extra), *state
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[int, Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, key: int) -> Any:
        return self._shared[key]


def _is_view(array: Array) -> bool:
    """A plain pickle would give a view its own data, which writes to the base no longer reach."""
    return (
        type(array) is np.ndarray
        and type(array.base) is np.ndarray
        and array.base.flags.forc
        and array.size > 0
        and not array.dtype.hasobject
    )


def _get_argument(value: Any) -> Any:
    return value
